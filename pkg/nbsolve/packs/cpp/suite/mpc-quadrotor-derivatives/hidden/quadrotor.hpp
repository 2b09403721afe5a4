#pragma once

#include <array>
#include <cmath>

using State = std::array<double, 6>;  // x, height and pitch, and then their rates
using Thrust = std::array<double, 2>;
using Sensitivity = std::array<std::array<double, 8>, 6>;  // to the state, and then the thrust

constexpr int substeps = 50;
constexpr double h = 0.05 / substeps, mass = 1.0, arm = 0.2, inertia = 0.02, drag = 0.3;

// A planar quadrotor, 50 ms later.
inline State step(const State& from, const Thrust& thrust) {
  State x = from;
  const double lift = (thrust[0] + thrust[1]) / mass;
  for (int substep = 0; substep < substeps; ++substep) {
    x[3] += h * (-lift * std::sin(x[2]) - drag * x[3]);
    x[4] += h * (lift * std::cos(x[2]) - 9.81 - drag * x[4]);
    x[5] += h * arm * (thrust[0] - thrust[1]) / inertia;
    for (int i = 0; i < 3; ++i) x[i] += h * x[i + 3];
  }
  return x;
}
