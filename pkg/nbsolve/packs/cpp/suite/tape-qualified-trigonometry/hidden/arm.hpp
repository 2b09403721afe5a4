#pragma once

#include <array>
#include <cmath>

// The position and heading of a planar arm's tip.
template <class T>
std::array<T, 3> tip(const std::array<T, 3>& joints) {
  constexpr double lengths[] = {0.42, 0.35, 0.12};
  T x(0), y(0), heading(0);
  for (int i = 0; i < 3; ++i) {
    heading += joints[i];
    x += lengths[i] * std::cos(heading);
    y += lengths[i] * std::sin(heading);
  }
  return {x, y, heading};
}
