#include "encoder.hpp"

std::int64_t Encoder::update(std::int32_t count) {
  travelled_ += std::uint32_t(count) - std::uint32_t(count_);
  count_ = count;
  return travelled_;
}
