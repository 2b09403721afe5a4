#pragma once

// means[i] is the mean of the `window` readings up to readings[i], or of all so far while there are fewer.
void moving_average(const double* readings, int count, int window, double* means);
