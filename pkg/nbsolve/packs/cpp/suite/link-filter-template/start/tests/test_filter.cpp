#include <cassert>

#include "filter.hpp"

int main() {
  LowPass<double> filter(1, 1);
  assert(filter.step(8) == 4);
  assert(filter.step(8) == 6);
}
