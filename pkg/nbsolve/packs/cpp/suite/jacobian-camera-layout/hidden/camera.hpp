#pragma once

constexpr double fx = 615, fy = 612, cx = 320, cy = 240;

// A point in the camera's frame, to its pixel.
inline void project(const double* point, double* pixel) {
  pixel[0] = fx * point[0] / point[2] + cx;
  pixel[1] = fy * point[1] / point[2] + cy;
}
