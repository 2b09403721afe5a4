#pragma once

#include <vector>

class Path {
 public:
  explicit Path(double start) : waypoints_{start} {}
  // Go on to `goal` along a rail, in `steps` equal moves.
  void extend(double goal, int steps);
  const std::vector<double>& waypoints() const { return waypoints_; }

 private:
  std::vector<double> waypoints_;
};
