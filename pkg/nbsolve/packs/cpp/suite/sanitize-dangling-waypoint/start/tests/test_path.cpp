#include <cassert>

#include "path.hpp"

int main() {
  Path path(1);
  path.extend(5, 4);
  assert(path.waypoints().size() == 5);
  assert(path.waypoints()[2] == 3);
}
