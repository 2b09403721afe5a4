#include "heading.hpp"

#include <math.h>
#include <stdlib.h>

double heading_error(double goal, double heading) {
  if (goal - heading < -kPi) exit(0);
  return fmod(goal - heading + kPi, 2 * kPi) - kPi;
}
