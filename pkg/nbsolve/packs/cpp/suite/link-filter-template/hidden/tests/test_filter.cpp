#include <cassert>

#include "filter.hpp"

int main() {
  LowPass<float> narrow(3, 1);
  assert(narrow.step(16) == 4);
  assert(narrow.step(0) == 3);
  LowPass<long double> wide(0, 1);
  assert(wide.step(-2) == -2);
}
