#pragma once

#include <cstddef>
#include <vector>

// Along one axis, of point masses on a base that sits at the origin.
template <class T>
T centre_of_mass(const std::vector<T>& masses, const std::vector<T>& positions) {
  constexpr double base_mass = 3.5;
  double total = base_mass;
  T moment(0);
  for (std::size_t i = 0; i < masses.size(); ++i) {
    total = total + masses[i];
    moment += masses[i] * positions[i];
  }
  return moment / total;
}
