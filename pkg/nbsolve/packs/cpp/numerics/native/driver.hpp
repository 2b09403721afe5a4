// A program is a list of commands. It only measures: `driver.py` asks, and the checks judge.
#pragma once

#include <functional>
#include <string>
#include <vector>

namespace nbsolve {

using Numbers = std::vector<double>;

// How flat numbers map to a function's arguments.
struct Layout {
  struct Shape { int rows, columns; };
  std::vector<Shape> arguments;
  int inputs = 0;
  int outputs = 0;  // 0 until they are known
  int columns = 0;  // of the user's Jacobian, which may be in a tangent space
};
extern Layout layout;

template <class T> using Function = void(const T* x, std::vector<T>& y);

// Fills a row-major matrix of zeros. A sparse one also counts how often it stores each entry, if asked.
using Jacobian = void(const double* x, double* matrix, double* stored);

struct Command {
  const char* name;
  std::function<Numbers(const Numbers&)> answer;
};

int serve(const Command* commands, int count);
void say(const char* name, const std::string& words);

Command values(Function<double>*);
Command around(Function<double>*);
Command written(Jacobian*);
Command coverage(void (*dump)());
Command control(Function<double>*, Jacobian*);

}  // namespace nbsolve
