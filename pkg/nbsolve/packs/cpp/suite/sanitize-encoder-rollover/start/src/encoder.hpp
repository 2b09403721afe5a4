#pragma once

#include <cstdint>

// Follows a 32-bit hardware counter, which wraps round in both directions.
class Encoder {
 public:
  explicit Encoder(std::int32_t count) : count_(count) {}
  // The ticks travelled since construction.
  std::int64_t update(std::int32_t count);

 private:
  std::int32_t count_;
  std::int64_t travelled_ = 0;
};
