#pragma once

struct Joint {
  float max_torque;  // N m, as the drive's firmware stores it
};

double limited(const Joint& joint, double torque);
