#include "average.hpp"

void moving_average(const double* readings, int count, int window, double* means) {
  for (int i = 0; i < count; ++i) {
    const int first = i < window ? 0 : i - window + 1;
    double sum = 0;
    for (int j = first; j <= i; ++j) sum += readings[j];
    means[i] = sum / (i - first + 1);
  }
}
