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
