#include "limiter.hpp"

#include <algorithm>

double limited(const Joint& joint, double torque) {
  return std::clamp(torque, -joint.max_torque, joint.max_torque);
}
