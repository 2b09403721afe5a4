#pragma once

struct Wheels {
  double left, right;  // rad/s
};

double wheel_rate(double ground_speed);
Wheels wheels_for(double speed, double turn_rate);
