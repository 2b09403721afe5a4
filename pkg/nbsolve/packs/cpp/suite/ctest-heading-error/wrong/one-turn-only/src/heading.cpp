#include "heading.hpp"

#include <math.h>

double heading_error(double goal, double heading) {
  return fmod(goal - heading + 3 * kPi, 2 * kPi) - kPi;
}
