#include <cassert>

#include "drive.hpp"

int main() {
  const Wheels spinning = wheels_for(0, 2);
  assert(spinning.left == -4 && spinning.right == 4);
  assert(wheel_rate(-0.5) == -4);
}
