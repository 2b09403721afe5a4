#include <cassert>
#include <cmath>

#include "heading.hpp"

int main() {
  const auto near = [](double a, double b) { return std::abs(a - b) < 1e-9; };
  assert(near(heading_error(1, 0.25), 0.75));
  assert(near(heading_error(3, -3), 6 - 2 * kPi));
  assert(near(heading_error(-3, 3), 2 * kPi - 6));
}
