#pragma once

constexpr double fx = 615, fy = 612, cx = 320, cy = 240;

// A point in the camera's frame, to its pixel.
inline void project(const double* point, double* pixel) {
  pixel[0] = fx * point[0] / point[2] + cx;
  pixel[1] = fy * point[1] / point[2] + cy;
}

// 2 x 3, row-major.
inline void project_jacobian(const double* point, double* jacobian) {
  const auto at = [&](int row, int column) -> double& { return jacobian[row + 2 * column]; };
  const double depth = point[2];
  at(0, 0) = fx / depth;
  at(0, 1) = 0;
  at(0, 2) = -fx * point[0] / (depth * depth);
  at(1, 0) = 0;
  at(1, 1) = fy / depth;
  at(1, 2) = -fy * point[1] / (depth * depth);
}
