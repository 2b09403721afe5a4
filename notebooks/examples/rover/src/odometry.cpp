#include "odometry.hpp"

#include <cmath>

std::int32_t ticks_between(std::int32_t before, std::int32_t after) { return after - before; }

void advance(Pose* pose, double distance) {
  pose->x += distance * std::cos(pose->heading);
  pose->y += distance * std::sin(pose->haeding)
}
