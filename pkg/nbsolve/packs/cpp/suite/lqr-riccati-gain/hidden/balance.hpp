#pragma once

#include <algorithm>
#include <array>
#include <cmath>

// An inverted pendulum: its angle from upright and its speed, 20 ms later.
template <class T>
std::array<T, 2> step(const std::array<T, 2>& x, const T& torque) {
  using std::sin;
  constexpr double dt = 0.02;
  const T speed = x[1] + dt * (9.81 * sin(x[0]) - 0.1 * x[1] + 4.0 * torque);
  return {x[0] + dt * speed, speed};
}
