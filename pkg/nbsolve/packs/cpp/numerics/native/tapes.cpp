// CppAD's sweeps and CppADCodeGen's generator, compiled once. A user's unit holds only the user's function.
#include <dlfcn.h>
#include <execinfo.h>
#include <unistd.h>

#include "scalars.hpp"

namespace nbsolve {
namespace {

namespace cg = CppAD::cg;
using Indexes = std::vector<std::size_t>;

CppAD::ADFun<double> tape;
std::unique_ptr<cg::DynamicLib<double>> library;
std::unique_ptr<cg::GenericModel<double>> model;
std::set<std::string> exits;  // from the tape: the operation, its outcome, and the calls that led to it
std::set<std::string> addresses;

bool noted(const char* operation, bool outcome, bool variable) {
  if (!variable) return outcome;
  constexpr int deepest = 64;
  void* stack[deepest];
  Dl_info program, place;
  dladdr(&tape, &program);
  std::string words = std::string(operation) + (outcome ? " 1" : " 0");
  for (int i = 0, size = backtrace(stack, deepest); i < size; ++i) {
    if (!dladdr(stack[i], &place) || place.dli_fbase != program.dli_fbase) continue;
    char address[20];  // one before the return address is within the call
    std::snprintf(address, sizeof address, " %tx", static_cast<char*>(stack[i]) - static_cast<char*>(place.dli_fbase) - 1);
    words += *addresses.insert(address).first;
  }
  exits.insert(words);
  return outcome;
}

template <class Base> void take(CppAD::ADFun<Base>& onto, Function<CppAD::AD<Base>>* function, const Numbers& at) {
  std::vector<CppAD::AD<Base>> x, y;
  for (double number : at) x.emplace_back(Base(number));
  CppAD::Independent(x, 0, false);  // `sites` tells of comparisons, and the generator refuses them
  function(x.data(), y);
  onto.Dependent(x, y);
  onto.check_for_nan(false);
}

// The values, the dense Jacobian, and the sparse one scattered to the same shape.
Numbers joined(Numbers all, const Numbers& dense, const Numbers& entries, const Indexes& rows, const Indexes& columns) {
  all.insert(all.end(), dense.begin(), dense.end());
  const std::size_t start = all.size();
  all.resize(start + dense.size());
  for (std::size_t k = 0; k < entries.size(); ++k) all[start + rows[k] * layout.inputs + columns[k]] = entries[k];
  return all;
}

}  // namespace

Command record(Function<Taped>* function) {
  return {"record", [=](const Numbers& x) { return take(tape, function, x), Numbers(); }};
}

Command sites() {
  return {"sites", [](const Numbers&) {
    if (exits.empty()) return Numbers();
    std::string command = "addr2line --addresses --inlines --exe /proc/" + std::to_string(getpid()) + "/exe";
    for (const auto& address : addresses) command += address;
    FILE* places = popen(command.c_str(), "r");
    for (char line[4096]; std::fgets(line, sizeof line, places);) say("place", line);
    pclose(places);
    for (const auto& words : exits) say("exit", words);
    return Numbers();
  }};
}

Command cppad() {
  return {"cppad", [](const Numbers& x) {
    CppAD::sparse_rc<Indexes> identity(x.size(), x.size(), x.size()), pattern;
    for (std::size_t i = 0; i < x.size(); ++i) identity.set(i, i, i);
    tape.for_jac_sparsity(identity, false, false, true, pattern);
    CppAD::sparse_rcv<Indexes, Numbers> entries(pattern);
    CppAD::sparse_jac_work work;
    tape.sparse_jac_for(1, x, entries, pattern, "cppad", work);
    return joined(tape.Forward(0, x), tape.Jacobian(x), entries.val(), entries.row(), entries.col());
  }};
}

Command generate(Function<Generated>* function, const char* compiler, const char* level) {
  return {"generate", [=](const Numbers& x) {
    CppAD::ADFun<cg::CG<double>> symbols;
    take(symbols, function, x);
    cg::ModelCSourceGen<double> source(symbols, "model");
    source.setCreateJacobian(true);
    source.setCreateSparseJacobian(true);
    source.setParameterPrecision(std::numeric_limits<double>::max_digits10);
    cg::ModelLibraryCSourceGen<double> sources(source);
    cg::GccCompiler<double> gcc(compiler);
    gcc.setCompileFlags({level});
    library = cg::DynamicModelLibraryProcessor<double>(sources, "./generated").createDynamicLibrary(gcc);
    model = library->model("model");
    return Numbers();
  }};
}

Command codegen() {
  return {"codegen", [](const Numbers& x) {
    Numbers entries;
    Indexes rows, columns;
    model->SparseJacobian(x, entries, rows, columns);
    return joined(model->ForwardZero(x), model->Jacobian(x), entries, rows, columns);
  }};
}

void generated_jacobian(const double* x, double* matrix, double*) {
  model->Jacobian(cg::ArrayView<const double>(x, layout.inputs), cg::ArrayView<double>(matrix, layout.inputs * layout.outputs));
}

}  // namespace nbsolve

namespace CppAD {
using nbsolve::noted;
#define NBSOLVE_COMPARISON(sign)                                                             \
  template <> bool operator sign <double>(const AD<double>& left, const AD<double>& right) { \
    return noted(#sign, left.value_ sign right.value_, Variable(left) || Variable(right));   \
  }
NBSOLVE_COMPARISON(<)
NBSOLVE_COMPARISON(<=)
NBSOLVE_COMPARISON(>)
NBSOLVE_COMPARISON(>=)
NBSOLVE_COMPARISON(==)
NBSOLVE_COMPARISON(!=)
template <> double Value<double>(const AD<double>& x) { return noted("Value", true, Variable(x)), x.value_; }
template <> int Integer<double>(const AD<double>& x) { return noted("Integer", true, Variable(x)), int(x.value_); }
template <> AD<double> Var2Par<double>(const AD<double>& x) { return noted("Var2Par", true, Variable(x)), x.value_; }
}  // namespace CppAD
