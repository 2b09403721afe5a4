#pragma once

#include <cmath>
#include <vector>

constexpr double dt = 0.05, gravity = 9.81, damping = 0.2;

struct Entry {
  int row, column;
  double value;
};

// Trapezoidal collocation of a pendulum. `z` has the angle, speed and torque of each knot in turn.
template <class T>
std::vector<T> defects(const std::vector<T>& z) {
  using std::sin;
  const auto acceleration = [&](int at) -> T { return z[at + 2] - gravity * sin(z[at]) - damping * z[at + 1]; };
  std::vector<T> gaps;
  for (int here = 0, next = 3; next < int(z.size()); here += 3, next += 3) {
    gaps.push_back(z[next] - z[here] - dt / 2 * (z[here + 1] + z[next + 1]));
    gaps.push_back(z[next + 1] - z[here + 1] - dt / 2 * (acceleration(here) + acceleration(next)));
  }
  return gaps;
}
