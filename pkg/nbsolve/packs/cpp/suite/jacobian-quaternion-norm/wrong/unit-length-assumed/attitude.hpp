#pragma once

#include <array>
#include <cmath>

using Quaternion = std::array<double, 4>;  // w, x, y, z

inline double length(const Quaternion& q) { return std::sqrt(q[0] * q[0] + q[1] * q[1] + q[2] * q[2] + q[3] * q[3]); }

inline Quaternion normalised(Quaternion q) {
  const double norm = length(q);
  for (double& part : q) part /= norm;
  return q;
}

// The world's z axis in the body's frame. The filter's quaternion drifts from unit length.
inline std::array<double, 3> up(const Quaternion& q) {
  const auto [w, x, y, z] = normalised(q);
  return {2 * (x * z - w * y), 2 * (y * z + w * x), w * w - x * x - y * y + z * z};
}

inline std::array<Quaternion, 3> up_jacobian(const Quaternion& q) {
  const Quaternion unit = normalised(q);
  const auto [w, x, y, z] = unit;
  const std::array<Quaternion, 3> by_unit = {{
      {-2 * y, 2 * z, -2 * w, 2 * x},
      {2 * x, 2 * w, 2 * z, 2 * y},
      {2 * w, -2 * x, -2 * y, 2 * z},
  }};
  std::array<Quaternion, 3> jacobian;
  for (int row = 0; row < 3; ++row) {
    double radial = 0;
    for (int column = 0; column < 4; ++column) radial += by_unit[row][column] * unit[column];
    for (int column = 0; column < 4; ++column) jacobian[row][column] = by_unit[row][column] - radial * unit[column];
  }
  return jacobian;
}
