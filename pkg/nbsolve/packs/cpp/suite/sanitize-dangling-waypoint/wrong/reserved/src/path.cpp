#include "path.hpp"

void Path::extend(double goal, int steps) {
  waypoints_.reserve(64);
  const double& from = waypoints_.back();
  for (int step = 1; step <= steps; ++step) waypoints_.push_back(from + (goal - from) * step / steps);
}
