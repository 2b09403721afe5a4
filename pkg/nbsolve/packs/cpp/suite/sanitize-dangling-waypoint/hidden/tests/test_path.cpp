#include <cassert>

#include "path.hpp"

int main() {
  Path path(0);
  path.extend(1000, 1000);
  path.extend(0, 500);
  assert(path.waypoints().size() == 1501);
  assert(path.waypoints()[700] == 700 && path.waypoints()[1250] == 500);
}
