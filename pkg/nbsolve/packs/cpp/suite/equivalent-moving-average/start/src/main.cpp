// Reads a window's length and then force readings, and prints each smoothed reading.
#include <cstdio>

#include "average.hpp"

int main() {
  constexpr int kMost = 1000;
  static double readings[kMost], means[kMost];
  int window = 0, count = 0;
  if (std::scanf("%d", &window) != 1 || window < 1) return 1;
  while (count < kMost && std::scanf("%lf", &readings[count]) == 1) ++count;
  moving_average(readings, count, window, means);
  for (int i = 0; i < count; ++i) std::printf("%.12f\n", means[i]);
}
