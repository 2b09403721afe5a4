#include <cassert>

#include "odometry.hpp"

int main() {
  Pose pose;
  advance(&pose, 2);
  assert(pose.x == 2 && pose.y == 0);
  assert(ticks_between(INT32_MAX - 1, INT32_MIN + 1) == 3);
}
