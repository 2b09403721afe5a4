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

inline Sensitivity step_jacobian(const State& x, const Thrust& thrust) {
  Sensitivity d{};
  for (int i = 0; i < 6; ++i) d[i][i] = 1;
  double pitch = x[2], rate = x[5];
  const double lift = (thrust[0] + thrust[1]) / mass;
  for (int substep = 0; substep < substeps; ++substep) {
    const double s = std::sin(pitch), c = std::cos(pitch);
    for (int j = 0; j < 8; ++j) {
      const double by_lift = j < 6 ? 0 : 1 / mass;
      d[3][j] += h * (-by_lift * s - lift * c * d[2][j] - drag * d[3][j]);
      d[4][j] += h * (by_lift * c - lift * s * d[2][j] - drag * d[4][j]);
    }
    d[5][6] += h * arm / inertia;
    d[5][7] -= h * arm / inertia;
    rate += h * arm * (thrust[0] - thrust[1]) / inertia;
    pitch += h * rate;
    for (int i = 0; i < 3; ++i)
      for (int j = 0; j < 8; ++j) d[i][j] += h * d[i + 3][j];
  }
  return d;
}
