#include "encoder.hpp"

std::int64_t Encoder::update(std::int32_t count) {
  travelled_ += std::int64_t(count) - count_;
  count_ = count;
  return travelled_;
}
