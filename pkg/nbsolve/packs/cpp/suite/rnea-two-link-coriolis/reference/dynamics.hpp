#pragma once

#include <array>
#include <cmath>

template <class T>
using Pair = std::array<T, 2>;

// Two links in a vertical plane, with angles from the horizontal.
template <class T>
Pair<T> torques(const Pair<T>& q, const Pair<T>& v, const Pair<T>& a) {
  using std::cos, std::sin;
  constexpr double g = 9.81, length = 0.5;
  constexpr double m1 = 2.0, c1 = 0.25, i1 = 0.045, m2 = 1.2, c2 = 0.2, i2 = 0.018;
  const T coupling = m2 * length * c2 * cos(q[1]), h = m2 * length * c2 * sin(q[1]);
  const double m22 = i2 + m2 * c2 * c2;
  const T m12 = m22 + coupling;
  const T m11 = i1 + m1 * c1 * c1 + m2 * length * length + m22 + 2.0 * coupling;
  const T g2 = m2 * g * c2 * cos(q[0] + q[1]);
  const T g1 = (m1 * c1 + m2 * length) * g * cos(q[0]) + g2;
  return {m11 * a[0] + m12 * a[1] - h * (2.0 * v[0] * v[1] + v[1] * v[1]) + g1,
          m12 * a[0] + m22 * a[1] + h * v[0] * v[0] + g2};
}
