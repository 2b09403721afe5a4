#include <cassert>

#include "encoder.hpp"

int main() {
  Encoder encoder(INT32_MAX - 10);
  assert(encoder.update(INT32_MAX - 4) == 6);
  assert(encoder.update(INT32_MIN + 4) == 15);
}
