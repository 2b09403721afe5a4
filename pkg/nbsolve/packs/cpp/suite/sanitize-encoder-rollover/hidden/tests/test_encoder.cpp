#include <cassert>

#include "encoder.hpp"

int main() {
  Encoder reversing(INT32_MIN + 2);
  assert(reversing.update(INT32_MAX - 2) == -5);
  assert(reversing.update(INT32_MAX - 100) == -103);

  Encoder far(0);
  for (std::int64_t ticks = 0; ticks < 20'000'000'000; ticks += 1'000'000'000)
    assert(far.update(std::int32_t(ticks)) == ticks);
}
