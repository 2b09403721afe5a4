#pragma once

#include <cmath>

#include <Eigen/Core>

constexpr double wheelbase = 2.7;

// The state is x, y, heading and speed. The controls are the steering angle and the acceleration.
inline Eigen::Vector4d rates(const Eigen::Vector4d& state, const Eigen::Vector2d& control) {
  const double heading = state[2], speed = state[3];
  return {speed * std::cos(heading), speed * std::sin(heading), speed * std::tan(control[0]) / wheelbase, control[1]};
}
