#pragma once

constexpr double kPi = 3.14159265358979323846;

// The shortest turn from `heading` to `goal`, from -pi to pi. Either may have wound up over many turns.
double heading_error(double goal, double heading);
