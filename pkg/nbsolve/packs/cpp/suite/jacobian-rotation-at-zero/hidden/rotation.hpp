#pragma once

#include <array>
#include <cmath>

#include <cppad/cppad.hpp>

template <class T>
using Vector = std::array<T, 3>;

template <class T>
Vector<T> cross(const Vector<T>& a, const Vector<T>& b) {
  return {a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]};
}

// Rodrigues' formula: turns a point by a rotation vector.
template <class T>
Vector<T> rotate(const Vector<T>& turn, const Vector<T>& point) {
  using std::cos, std::sin, std::sqrt;
  const T square = turn[0] * turn[0] + turn[1] * turn[1] + turn[2] * turn[2];
  const T angle = sqrt(square);
  const T a = sin(angle) / angle;
  const T b = (1.0 - cos(angle)) / (angle * angle);
  const Vector<T> once = cross(turn, point), twice = cross(turn, once);
  Vector<T> turned;
  for (int i = 0; i < 3; ++i) turned[i] = point[i] + a * once[i] + b * twice[i];
  return turned;
}
