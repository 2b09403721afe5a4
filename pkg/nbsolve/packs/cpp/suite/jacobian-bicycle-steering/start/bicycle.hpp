#pragma once

#include <cmath>

#include <Eigen/Core>

constexpr double wheelbase = 2.7;

// The state is x, y, heading and speed. The controls are the steering angle and the acceleration.
inline Eigen::Vector4d rates(const Eigen::Vector4d& state, const Eigen::Vector2d& control) {
  const double heading = state[2], speed = state[3];
  return {speed * std::cos(heading), speed * std::sin(heading), speed * std::tan(control[0]) / wheelbase, control[1]};
}

inline Eigen::Matrix<double, 4, 6> rates_jacobian(const Eigen::Vector4d& state, const Eigen::Vector2d& control) {
  const double heading = state[2], speed = state[3], steering = control[0];
  Eigen::Matrix<double, 4, 6> jacobian = Eigen::Matrix<double, 4, 6>::Zero();
  jacobian(0, 2) = -speed * std::sin(heading);
  jacobian(0, 3) = std::cos(heading);
  jacobian(1, 2) = speed * std::cos(heading);
  jacobian(1, 3) = std::sin(heading);
  jacobian(2, 3) = std::tan(steering) / wheelbase;
  jacobian(2, 4) = speed / wheelbase;
  jacobian(3, 5) = 1;
  return jacobian;
}
