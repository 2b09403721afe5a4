#include "limiter.hpp"

#include <algorithm>

double limited(const Joint& joint, double torque) {
  return std::clamp<double>(torque, -joint.max_torque, joint.max_torque);
}
