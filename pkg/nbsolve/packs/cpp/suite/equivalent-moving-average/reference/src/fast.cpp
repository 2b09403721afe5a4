#include "average.hpp"

void moving_average(const double* readings, int count, int window, double* means) {
  double sum = 0;
  for (int i = 0; i < count; ++i) {
    sum += readings[i];
    if (i >= window) sum -= readings[i - window];
    means[i] = sum / (i < window ? i + 1 : window);
  }
}
