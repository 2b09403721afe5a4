#pragma once

#include <cppad/cppad.hpp>

// Hunt and Crossley's normal force on a foot, in newtons.
template <class T>
T ground_force(const T& height, const T& speed) {
  constexpr double stiffness = 4e4, dissipation = 0.6;
  const T pressing = -stiffness * height * (1.0 - dissipation * speed);
  if (height < 0.0) return pressing;
  return T(0);
}
