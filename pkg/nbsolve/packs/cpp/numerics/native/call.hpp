// Calls a user's function on flat numbers, whatever containers its signature has.
#pragma once

#include <array>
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
template <class V> concept Container = Matrix<V> || List<V>;
template <class V> concept Nested = List<V> && Container<typename V::value_type>;
template <class V> concept Triplets = List<V> && !Nested<V> && std::is_class_v<typename V::value_type>;
template <class V> concept Quaternion = requires(V v) { v.coeffs(); v.vec(); };
template <class V> concept Several = !Container<V> && requires { std::tuple_size<V>::value; };
template <class R> concept Result = !std::is_void_v<R> && !std::is_integral_v<R>;  // and not a status

// What holds an argument while the function runs.
template <class A> struct Holder { using type = A; };
template <class A> using Held = typename Holder<std::remove_cvref_t<A>>::type;
template <class E> struct Holder<E*> { using type = std::conditional_t<Container<E>, Held<E>, std::vector<Held<E>>>; };
template <class E, std::size_t N> struct Holder<E[N]> { using type = std::array<Held<E>, N>; };
template <class A> requires requires { typename A::PlainObject; } && (!Sparse<A>)
struct Holder<A> { using type = typename A::PlainObject; };

template <class A> constexpr bool writes() {
  using Bare = std::remove_cvref_t<A>;
  if constexpr (std::is_pointer_v<Bare>) return !std::is_const_v<std::remove_pointer_t<Bare>>;
  else if constexpr (Matrix<Bare> && !std::is_same_v<Bare, Held<A>>) return requires(Bare v) { v.data()[0] = v.data()[0]; };
  else return std::is_lvalue_reference_v<A> && !std::is_const_v<std::remove_reference_t<A>>;
}

template <class A> decltype(auto) pass(Held<A>& v) {
  using Bare = std::remove_cvref_t<A>;
  if constexpr (std::is_array_v<Bare>) return reinterpret_cast<A>(v);
  else if constexpr (!std::is_pointer_v<Bare>) return (v);
  else if constexpr (Container<std::remove_pointer_t<Bare>>) return &v;
  else return reinterpret_cast<Bare>(v.data());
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
    for (int i = 0; i < rows * columns; ++i) read(v.coeffRef(i / columns, i % columns), x + i, 1, 1);
  } else if constexpr (List<V>) {
    const int each = Nested<V> ? columns : 1, size = rows * columns / each;
    if constexpr (requires { v.resize(0); }) v.resize(size);
    require(long(v.size()) == size, fault, size, against, v.size());
    for (int i = 0; i < size; ++i) read(v[i], x + i * each, each, 1);
  } else if constexpr (Quaternion<V>) {
    read(v.coeffs(), x, rows, columns);
  } else {
    constexpr bool is_scalar = std::is_same_v<V, T> || (std::is_floating_point_v<V> && std::is_floating_point_v<T>);
    static_assert(is_scalar, "nbsolve: an argument has a fixed scalar type, or is not numbers. Give it the function's scalar type, or name a wrapper that supplies constants such as dt");
    require(rows * columns == 1, fault, rows * columns, against, 1);
    if constexpr (is_scalar) v = x[0];
  }
}

// An output starts as zeros, of the size asked for where its type leaves that open.
template <class V> void blank(V& v, int rows, int columns) {
  const auto known = [&] {
    if (!rows) throw std::invalid_argument("It writes to an argument whose type has no size: give outputs=N");
  };
  if constexpr (Sparse<V>) {
    v.resize(rows, columns);
  } else if constexpr (Matrix<V>) {
    if constexpr (V::SizeAtCompileTime < 0) known();
    if constexpr (V::SizeAtCompileTime < 0 && V::IsVectorAtCompileTime) v.resize(rows * columns);
    else if constexpr (V::SizeAtCompileTime < 0) v.resize(rows, columns);
    v.setZero();
  } else if constexpr (Nested<V>) {
    if constexpr (requires { v.resize(0); }) known(), v.resize(rows);
    for (auto& row : v) blank(row, columns, 1);
  } else if constexpr (requires { v.resize(0); v[0] = v[0] + v[0]; }) {
    known();
    v.resize(rows * columns);
    for (int i = 0; i < rows * columns; ++i) v[i] = std::remove_cvref_t<decltype(v[i])>(0);
  }
}

// The columns of one of a Jacobian's `blocks`: all of them, or those of one argument.
inline int width(int block, int blocks) {
  if (blocks == 1) return layout.columns;
  const int given = layout.arguments.size();
  require(blocks == given, "The Jacobian comes as ", blocks, " matrices. Give one, or one for each argument: ", given);
  if (layout.columns != layout.inputs) return layout.columns / blocks;  // in a tangent space
  return layout.arguments[block].rows * layout.arguments[block].columns;
}

// Calls `function`, then `take` on what it returns or on each argument that it writes to.
// Of a function that does both, the value is returned and the Jacobian is written.
template <bool is_jacobian, class T, class R, class... A, class Take> void call(R (*function)(A...), const T* x, Take take) {
  constexpr int written = (0 + ... + writes<A>()), given = sizeof...(A) - written;
  constexpr bool returns = Result<R> && !(is_jacobian && written);
  static_assert(Result<R> || (is_jacobian ? written > 0 : written == 1), "nbsolve: the function must return its result, or write it to one argument. Make the others const");
  const int sized = layout.arguments.size();
  require(sized == given, "inputs= gives sizes for ", sized, " arguments, and those that are const or passed by value number ", given);
  std::tuple<Held<A>...> held;
  int next = 0, block = 0;
  const auto fill = [&]<class Argument>(Held<Argument>& v) {
    if constexpr (writes<Argument>()) {
      blank(v, layout.outputs, is_jacobian || returns ? width(block++, written) : 1);
    } else {
      const auto shape = layout.arguments[next++];
      read(v, x, shape.rows, shape.columns);
      x += shape.rows * shape.columns;
    }
  };
  const auto collect = [&]<class Argument>(Held<Argument>& v) {
    if constexpr (writes<Argument>() && !returns) take(v, written);
  };
  std::apply([&](Held<A>&... v) {
    (fill.template operator()<A>(v), ...);
    if constexpr (std::is_same_v<R, bool>) function(pass<A>(v)...) ? void() : throw std::domain_error("The function returned false");
    else if constexpr (!returns) function(pass<A>(v)...);
    else if constexpr (!Several<R>) take(function(pass<A>(v)...), 1);
    else std::apply([&](const auto&... each) { (take(each, sizeof...(each)), ...); }, function(pass<A>(v)...));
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
  } else if constexpr (Quaternion<V>) {
    flatten(v.coeffs(), put);
  } else {
    put(v);
  }
}

template <class T, class F> void function(F user, const T* x, std::vector<T>& y) {
  call<false>(user, x, [&](const auto& v, int) { flatten(v, [&](const auto& each) { y.emplace_back(each); }); });
}

template <class F> void jacobian(F user, const double* x, double* matrix, double* stored) {
  const int rows = layout.outputs;
  int block = 0, first = 0, columns = 0;  // of the matrix at hand
  const auto at = [&](long row, long column) { return row * layout.columns + first + column; };
  const auto add = [&](long row, long column, double value) {
    require(0 <= row && row < rows, "The Jacobian has an entry in row ", row, ", and its rows number ", rows);
    require(0 <= column && column < columns, "The Jacobian has an entry in column ", column, ", and its columns number ", columns);
    matrix[at(row, column)] += value;  // repeats add up, as in Eigen and Ipopt
    if (stored) ++stored[at(row, column)];
  };
  call<true>(user, x, [&]<class V>(const V& v, int blocks) {
    first += columns;
    columns = width(block++, blocks);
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
      int count = 0, row = 0, column = 0;
      flatten(v, [&](double entry) {
        if (count++ < rows * columns) matrix[at(row, column)] = entry;
        if (++column == columns) ++row, column = 0;
      });
      require(count == rows * columns, "The Jacobian has ", count, " entries, and should have ", rows * columns);
    }
  });
}

}  // namespace nbsolve
