#include <cassert>

#include "drive.hpp"

int main() {
  const Wheels straight = wheels_for(1, 0);
  assert(straight.left == 8 && straight.right == 8);
}
