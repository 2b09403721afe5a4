// The costly headers, precompiled once.
#pragma once

// Each way in which a value leaves the tape, declared before CppAD can instantiate its own.
// `tapes.cpp` defines them, and notes who called.
namespace CppAD {
template <class Base> class AD;
#define NBSOLVE_COMPARISON(sign)                                                   \
  template <class Base> bool operator sign(const AD<Base>&, const AD<Base>&); \
  template <> bool operator sign <double>(const AD<double>&, const AD<double>&);
NBSOLVE_COMPARISON(<)
NBSOLVE_COMPARISON(<=)
NBSOLVE_COMPARISON(>)
NBSOLVE_COMPARISON(>=)
NBSOLVE_COMPARISON(==)
NBSOLVE_COMPARISON(!=)
#undef NBSOLVE_COMPARISON
}  // namespace CppAD

#include <cppad/cg.hpp>
#include <cppad/cg/support/cppadcg_eigen.hpp>

#include "call.hpp"

namespace CppAD {
template <> double Value<double>(const AD<double>&);
template <> int Integer<double>(const AD<double>&);
template <> AD<double> Var2Par<double>(const AD<double>&);
}  // namespace CppAD

namespace nbsolve {
using Taped = CppAD::AD<double>;
using Generated = CppAD::AD<CppAD::cg::CG<double>>;

Command record(Function<Taped>*);
Command sites();
Command cppad();
Command generate(Function<Generated>*, const char* compiler, const char* level);
Command codegen();
Jacobian generated_jacobian;

Command joint();
Function<Generated> rnea;
}  // namespace nbsolve
