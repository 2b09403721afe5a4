#pragma once

#include <algorithm>

#include <cppad/cppad.hpp>

// What a PD servo delivers, given its target, its angle and its speed.
template <class T>
T torque(const T* state) {
  const T limit(8), wanted = 30.0 * (state[0] - state[1]) - 2.0 * state[2];
  return std::clamp(wanted, -limit, limit);
}
