#include <cassert>

#include "limiter.hpp"

int main() {
  const Joint elbow{8};
  assert(limited(elbow, 3) == 3);
  assert(limited(elbow, 20) == 8);
  assert(limited(elbow, -20) == -8);
}
