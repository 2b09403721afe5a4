#include <cassert>

#include "limiter.hpp"

int main() {
  const Joint wrist{2.5};
  assert(limited(wrist, 0.1) == 0.1);
  assert(limited(wrist, 2.75) == 2.5);
  assert(limited(wrist, -1e30) == -2.5);
}
