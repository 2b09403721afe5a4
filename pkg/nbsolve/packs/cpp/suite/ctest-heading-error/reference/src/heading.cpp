#include "heading.hpp"

#include <math.h>

double heading_error(double goal, double heading) {
  return remainder(goal - heading, 2 * kPi);
}
