#include <cassert>
#include <cmath>

#include "heading.hpp"

int main() {
  const auto near = [](double a, double b) { return std::abs(a - b) < 1e-9; };
  for (int turns = -20; turns <= 20; ++turns)
    for (double error = -3; error <= 3; error += 0.5)
      assert(near(heading_error(0.4 + error, 0.4 + 2 * kPi * turns), error));
}
