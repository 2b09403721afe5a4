#include "drive.hpp"

constexpr double kRadius = 0.125;  // m

double wheel_rate(double ground_speed) { return ground_speed / kRadius; }
