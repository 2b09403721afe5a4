#include "drive.hpp"

constexpr double kTrack = 0.5;  // m

Wheels wheels_for(double speed, double turn_rate) {
  const double offset = turn_rate * kTrack / 2;
  return {wheel_rate(speed - offset), wheel_rate(speed + offset)};
}
