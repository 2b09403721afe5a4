#pragma once

// The weight of a new sample, for a time constant and a sampling period.
double smoothing(double time_constant, double period);

template <class Scalar>
class LowPass {
 public:
  LowPass(double time_constant, double period) : weight_(smoothing(time_constant, period)) {}
  Scalar step(Scalar sample);

 private:
  Scalar weight_;
  Scalar state_ = 0;
};

template <class Scalar>
Scalar LowPass<Scalar>::step(Scalar sample) {
  state_ += weight_ * (sample - state_);
  return state_;
}
