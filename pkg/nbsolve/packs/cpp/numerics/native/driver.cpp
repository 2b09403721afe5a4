// A request is a command's name, a count, and that many numbers. Each answer is a marked line.
#include "driver.hpp"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <stdexcept>

namespace nbsolve {

Layout layout;

namespace {

Numbers shape(const Numbers& sizes) {
  layout.outputs = sizes[0];
  layout.columns = sizes[1];
  for (std::size_t i = 2; i < sizes.size(); i += 2) {
    layout.arguments.push_back({int(sizes[i]), int(sizes[i + 1])});
    layout.inputs += sizes[i] * sizes[i + 1];
  }
  return {};
}

Numbers evaluate(Function<double>* function, const Numbers& x) {
  Numbers y;
  function(x.data(), y);
  if (layout.outputs && layout.outputs != int(y.size()))
    throw std::length_error("It gives " + std::to_string(y.size()) + " results, not " + std::to_string(layout.outputs));
  layout.outputs = y.size();
  return y;
}

}  // namespace

void say(const char* name, const std::string& words) {
  std::printf("\n@nbsolve %s %s\n", name, words.c_str());
  std::fflush(stdout);
}

int serve(const Command* commands, int count) try {
  char name[32], digits[32];
  for (std::size_t size; std::scanf("%31s %zu", name, &size) == 2;) {
    Numbers numbers(size);
    for (double& number : numbers) std::scanf("%lf", &number);
    const auto named = std::find_if(commands, commands + count, [&](auto& each) { return !std::strcmp(each.name, name); });
    std::string words;
    for (double number : named == commands + count ? shape(numbers) : named->answer(numbers))
      words.append(digits, std::snprintf(digits, sizeof digits, "%.17g ", number));
    say(name, words);
  }
  return 0;
} catch (const std::exception& error) {
  std::string words = error.what();
  std::replace(words.begin(), words.end(), '\n', ' ');
  say("error", words);
  return 1;
}

Command values(Function<double>* function) {
  return {"values", [=](const Numbers& x) { return evaluate(function, x); }};
}

// A point and a step for each input, to the values at -2, -1, 1 and 2 steps along each.
Command around(Function<double>* function) {
  return {"around", [=](const Numbers& given) {
    Numbers all;
    for (int i = 0; i < layout.inputs; ++i)
      for (int steps : {-2, -1, 1, 2}) {
        Numbers x(given.begin(), given.begin() + layout.inputs);
        x[i] += steps * given[layout.inputs + i];
        try {
          for (double y : evaluate(function, x)) all.push_back(y);
        } catch (const std::exception&) {  // the step has left the function's domain
          all.insert(all.end(), layout.outputs, NAN);
        }
      }
    return all;
  }};
}

Command written(Jacobian* jacobian) {
  return {"written", [=](const Numbers& x) {
    const int size = layout.outputs * layout.columns;
    Numbers both(2 * size);
    jacobian(x.data(), both.data(), both.data() + size);
    return both;
  }};
}

Command coverage(void (*dump)()) {
  return {"coverage", [=](const Numbers&) { return dump(), Numbers(); }};
}

}  // namespace nbsolve
