// Calls a user's function on flat numbers, whatever containers its signature has.
#pragma once

#include <cstddef>
#include <stdexcept>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "driver.hpp"

namespace nbsolve {

template <class V> concept Matrix = requires(V v) { v.rows(); v.cols(); };
template <class V> concept Sparse = requires(V v) { v.makeCompressed(); };
template <class V> concept List = !Matrix<V> && requires(V v) { v.size(); v[0]; };
template <class V> concept Nested = List<V> && List<typename V::value_type>;
template <class V> concept Triplets = List<V> && !Nested<V> && std::is_class_v<typename V::value_type>;

// What holds an argument while the function runs.
template <class A> struct Holder { using type = A; };
template <class T> struct Holder<T*> { using type = std::vector<std::remove_const_t<T>>; };
template <class A> requires requires { typename A::PlainObject; } && (!Sparse<A>)
struct Holder<A> { using type = typename A::PlainObject; };
template <class A> using Held = typename Holder<std::remove_cvref_t<A>>::type;

template <class A> constexpr bool writes() {
  using Bare = std::remove_cvref_t<A>;
  if constexpr (std::is_pointer_v<Bare>) return !std::is_const_v<std::remove_pointer_t<Bare>>;
  else if constexpr (Matrix<Bare> && !std::is_same_v<Bare, Held<A>>) return requires(Bare v) { v.data()[0] = v.data()[0]; };
  else return std::is_lvalue_reference_v<A> && !std::is_const_v<std::remove_reference_t<A>>;
}

inline void require(bool holds, const char* fault, long given, const char* against, long wanted) {
  if (!holds) throw std::invalid_argument(fault + std::to_string(given) + against + std::to_string(wanted));
}

template <class T, class V> void read(V& v, const T* x, int rows, int columns) {
  const char *fault = "inputs= gives an argument the size ", *against = ", and its type has ";
  if constexpr (Matrix<V>) {
    if (V::RowsAtCompileTime == 1 && columns == 1) std::swap(rows, columns);
    require(V::RowsAtCompileTime < 0 || V::RowsAtCompileTime == rows, fault, rows, against, V::RowsAtCompileTime);
    require(V::ColsAtCompileTime < 0 || V::ColsAtCompileTime == columns, fault, columns, against, V::ColsAtCompileTime);
    v.resize(rows, columns);
    for (int i = 0; i < rows * columns; ++i) v.coeffRef(i / columns, i % columns) = x[i];
  } else if constexpr (List<V>) {
    if constexpr (requires { v.resize(0); }) v.resize(rows * columns);
    require(long(v.size()) == rows * columns, fault, rows * columns, against, v.size());
    for (int i = 0; i < rows * columns; ++i) v[i] = x[i];
  } else {
    require(rows * columns == 1, fault, rows * columns, against, 1);
    v = x[0];
  }
}

// An output starts as zeros, of the size asked for where its type leaves that open.
template <class T, class V> void blank(V& v, int rows, int columns) {
  const auto known = [&] {
    if (!rows) throw std::invalid_argument("It writes to an argument whose type has no size: give outputs=N");
  };
  if constexpr (Sparse<V>) {
    v.resize(rows, columns);
  } else if constexpr (Matrix<V>) {
    if constexpr (V::SizeAtCompileTime < 0) known();
    if constexpr (V::SizeAtCompileTime < 0 && V::IsVectorAtCompileTime) v.resize(rows * columns);
    else if constexpr (V::SizeAtCompileTime < 0) v.resize(rows, columns);
    for (long i = 0; i < v.size(); ++i) v.data()[i] = T(0);
  } else if constexpr (Nested<V>) {
    if constexpr (requires { v.resize(0); }) v.resize(rows);
    for (auto& row : v) blank<T>(row, columns, 1);
  } else if constexpr (requires { v.resize(0); v[0] = T(0); }) {
    known();
    v.resize(rows * columns);
    for (int i = 0; i < rows * columns; ++i) v[i] = T(0);
  }
}

// Calls `function`, then `take` on its result, or else on the one argument that it writes to.
template <class T, class R, class... A, class Take>
void call(R (*function)(A...), const T* x, int rows, int columns, Take take) {
  constexpr int written = (0 + ... + writes<A>()), given = sizeof...(A) - written;
  static_assert(written + !std::is_void_v<R> == 1, "the function must return its result, or write it to one argument");
  const int sized = layout.arguments.size();
  require(sized == given, "inputs= has a size for ", sized, " arguments, and the function reads ", given);
  std::tuple<Held<A>...> held;
  int next = 0;
  const auto fill = [&]<class Argument>(Held<Argument>& v) {
    if constexpr (writes<Argument>()) {
      blank<T>(v, rows, columns);
    } else {
      const auto shape = layout.arguments[next++];
      read(v, x, shape.rows, shape.columns);
      x += shape.rows * shape.columns;
    }
  };
  const auto pass = []<class Argument>(Held<Argument>& v) -> decltype(auto) {
    if constexpr (std::is_pointer_v<std::remove_cvref_t<Argument>>) return v.data();
    else return (v);
  };
  const auto collect = [&]<class Argument>(Held<Argument>& v) {
    if constexpr (writes<Argument>()) take(v);
  };
  std::apply([&](Held<A>&... v) {
    (fill.template operator()<A>(v), ...);
    if constexpr (std::is_void_v<R>) function(pass.template operator()<A>(v)...);
    else take(function(pass.template operator()<A>(v)...));
    (collect.template operator()<A>(v), ...);
  }, held);
}

template <class V, class Put> void flatten(const V& v, Put put) {
  if constexpr (Matrix<V>) {
    const auto& plain = v.eval();
    for (long row = 0; row < v.rows(); ++row)
      for (long column = 0; column < v.cols(); ++column) put(plain.coeff(row, column));
  } else if constexpr (List<V>) {
    for (std::size_t i = 0; i < std::size_t(v.size()); ++i) flatten(v[i], put);
  } else {
    put(v);
  }
}

template <class T, class F> void function(F user, const T* x, std::vector<T>& y) {
  call(user, x, layout.outputs, 1, [&](const auto& v) { flatten(v, [&](const auto& each) { y.emplace_back(each); }); });
}

template <class F> void jacobian(F user, const double* x, double* matrix, double* stored) {
  const int rows = layout.outputs, columns = layout.columns;
  const auto add = [&](long row, long column, double value) {
    require(0 <= row && row < rows, "The Jacobian has an entry in row ", row, ", and its rows number ", rows);
    require(0 <= column && column < columns, "The Jacobian has an entry in column ", column, ", and its columns number ", columns);
    matrix[row * columns + column] += value;  // repeats add up, as in Eigen and Ipopt
    if (stored) stored[row * columns + column] = 1;
  };
  call(user, x, rows, columns, [&]<class V>(const V& v) {
    if constexpr (Sparse<V>) {
      for (long outer = 0; outer < v.outerSize(); ++outer)
        for (typename V::InnerIterator entry(v, outer); entry; ++entry) add(entry.row(), entry.col(), entry.value());
    } else if constexpr (Triplets<V>) {
      for (const auto& entry : v) {
        if constexpr (requires { entry.row(); }) add(entry.row(), entry.col(), entry.value());
        else { const auto& [row, column, value] = entry; add(row, column, value); }
      }
    } else {
      if constexpr (Matrix<V>)
        require(v.rows() == rows || v.cols() == 1, "The Jacobian has ", v.rows(), " rows, and the function's results number ", rows);
      int count = 0;
      flatten(v, [&](double entry) { if (count++ < rows * columns) matrix[count - 1] = entry; });
      require(count == rows * columns, "The Jacobian has ", count, " entries, and should have ", rows * columns);
    }
  });
}

}  // namespace nbsolve
