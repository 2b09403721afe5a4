#pragma once

#include <cstdint>

struct Pose {
  double x = 0, y = 0, heading = 0;
};

// How far a wheel's counter has moved. The counter wraps round.
std::int32_t ticks_between(std::int32_t before, std::int32_t after);

void advance(Pose* pose, double distance);
