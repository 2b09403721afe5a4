#include "filter.hpp"

double smoothing(double time_constant, double period) { return period / (time_constant + period); }

template <class Scalar>
Scalar LowPass<Scalar>::step(Scalar sample) {
  state_ += weight_ * (sample - state_);
  return state_;
}
