#include "filter.hpp"

double smoothing(double time_constant, double period) { return period / (time_constant + period); }
