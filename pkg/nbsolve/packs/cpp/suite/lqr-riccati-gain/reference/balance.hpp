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

using Pair = std::array<double, 2>;
using Square = std::array<double, 4>;  // row-major

// The K of u = -K x, for an infinite horizon.
inline Pair gain(const Square& A, const Pair& B, const Square& Q, double R) {
  Square P = Q;
  Pair K{};
  for (double change = 1; change > 1e-12;) {
    const Pair BP = {B[0] * P[0] + B[1] * P[2], B[0] * P[1] + B[1] * P[3]};
    const Pair BPA = {BP[0] * A[0] + BP[1] * A[2], BP[0] * A[1] + BP[1] * A[3]};
    const double effort = R + BP[0] * B[0] + BP[1] * B[1];
    K = {BPA[0] / effort, BPA[1] / effort};
    Square next = Q;
    for (int i = 0; i < 2; ++i)
      for (int j = 0; j < 2; ++j) {
        for (int k = 0; k < 4; ++k) next[2 * i + j] += A[k / 2 * 2 + i] * P[k] * A[k % 2 * 2 + j];
        next[2 * i + j] -= BPA[i] * K[j];
      }
    change = 0;
    for (int k = 0; k < 4; ++k) change = std::max(change, std::abs(next[k] - P[k]) / std::abs(next[0]));
    P = next;
  }
  return K;
}
