// A receding-horizon loop in Crocoddyl, on any step function and any source of its derivatives.
#include <crocoddyl/core/action-base.hpp>
#include <crocoddyl/core/solvers/box-fddp.hpp>
#include <crocoddyl/core/states/euclidean.hpp>

#include "driver.hpp"

namespace nbsolve {
namespace {

using Vector = Eigen::VectorXd;
using View = const Eigen::Ref<const Vector>&;
using Data = const std::shared_ptr<crocoddyl::ActionDataAbstract>&;

struct Problem {
  explicit Problem(const Numbers& n)
      : horizon(n[0]), steps(n[1]), iterations(n[2]), terminal(n[3]),
        goal(&n[4]), weights(goal + layout.inputs), start(weights + layout.inputs), limits(start + layout.outputs) {}
  int horizon, steps, iterations;
  double terminal;
  const double *goal, *weights;  // of each state, and then of each control
  const double *start, *limits;
};

class Model : public crocoddyl::ActionModelAbstract {
 public:
  Model(const Problem& problem, Function<double>* step, Jacobian* derivatives)
      : crocoddyl::ActionModelAbstract(std::make_shared<crocoddyl::StateVector>(layout.outputs), layout.inputs - layout.outputs),
        problem_(problem), step_(step), derivatives_(derivatives), nx_(layout.outputs), size_(layout.inputs),
        point_(size_), matrix_(nx_ * size_) {
    const Vector limits = Vector::Map(problem.limits, nu_);
    set_u_lb(-limits);
    set_u_ub(limits);
  }

  void calc(Data data, View x, View u) override {
    place(x, u);
    std::copy_n(move(), nx_, data->xnext.data());
    data->cost = cost(point_.data(), size_);
  }

  void calc(Data data, View x) override { data->cost = problem_.terminal * cost(x.data(), nx_); }

  void calcDiff(Data data, View x, View u) override {
    place(x, u);
    std::fill(matrix_.begin(), matrix_.end(), 0.0);
    derivatives_ ? derivatives_(point_.data(), matrix_.data(), nullptr) : difference(data->xnext);
    for (int i = 0; i < size_; ++i) {
      for (int row = 0; row < nx_; ++row) (i < nx_ ? data->Fx(row, i) : data->Fu(row, i - nx_)) = matrix_[row * size_ + i];
      (i < nx_ ? data->Lx[i] : data->Lu[i - nx_]) = problem_.weights[i] * (point_[i] - problem_.goal[i]);
      (i < nx_ ? data->Lxx(i, i) : data->Luu(i - nx_, i - nx_)) = problem_.weights[i];
    }
  }

  void calcDiff(Data data, View x) override {
    for (int i = 0; i < nx_; ++i) {
      data->Lxx(i, i) = problem_.terminal * problem_.weights[i];
      data->Lx[i] = data->Lxx(i, i) * (x[i] - problem_.goal[i]);
    }
  }

  // Crocoddyl asks every model for a copy in each precision.
  std::shared_ptr<crocoddyl::ActionModelBase> cloneAsDouble() const override { return std::make_shared<Model>(*this); }
  std::shared_ptr<crocoddyl::ActionModelBase> cloneAsFloat() const override { throw std::logic_error("Only double"); }

 private:
  void place(View x, View u) {
    std::copy_n(x.data(), nx_, point_.data());
    std::copy_n(u.data(), nu_, point_.data() + nx_);
  }

  const double* move() {
    moved_.clear();
    step_(point_.data(), moved_);
    return moved_.data();
  }

  double cost(const double* point, int size) const {
    double sum = 0;
    for (int i = 0; i < size; ++i) sum += problem_.weights[i] * std::pow(point[i] - problem_.goal[i], 2) / 2;
    return sum;
  }

  // Forward differences from the step already taken: the cheapest that a user could write.
  void difference(const Vector& next) {
    for (int i = 0; i < size_; ++i) {
      const double was = point_[i], step = std::sqrt(std::numeric_limits<double>::epsilon()) * std::max(1.0, std::abs(was));
      point_[i] += step;
      const double* moved = move();
      point_[i] = was;
      for (int row = 0; row < nx_; ++row) matrix_[row * size_ + i] = (moved[row] - next[row]) / step;
    }
  }

  const Problem& problem_;
  Function<double>* step_;
  Jacobian* derivatives_;
  int nx_, size_;
  Numbers point_, moved_, matrix_;
};

Numbers loop(const Problem& problem, Function<double>* step, Jacobian* derivatives) {
  constexpr int first_iterations = 100;  // the first solve has no earlier plan to start from
  const int nx = layout.outputs, nu = layout.inputs - nx;
  const auto model = std::make_shared<Model>(problem, step, derivatives);
  Vector x = Vector::Map(problem.start, nx);
  const std::vector<std::shared_ptr<crocoddyl::ActionModelAbstract>> running(problem.horizon, model);
  const auto shooting = std::make_shared<crocoddyl::ShootingProblem>(x, running, model);
  shooting->set_nthreads(1);  // the nodes share one model, and the user's function need not be thread-safe
  crocoddyl::SolverBoxFDDP solver(shooting);
  std::vector<Vector> xs(problem.horizon + 1, x), us(problem.horizon, Vector::Map(problem.goal + nx, nu));
  const auto plant = model->createData();
  Numbers path;
  for (int k = 0; k < problem.steps; ++k) {
    shooting->set_x0(x);
    solver.solve(xs, us, k ? problem.iterations : first_iterations);
    const Vector u = solver.get_us()[0].cwiseMax(model->get_u_lb()).cwiseMin(model->get_u_ub());
    path.insert(path.end(), x.data(), x.data() + nx);
    path.insert(path.end(), u.data(), u.data() + nu);
    for (int t = 0; t <= problem.horizon; ++t) xs[t] = solver.get_xs()[std::min(t + 1, problem.horizon)];
    for (int t = 0; t < problem.horizon; ++t) us[t] = solver.get_us()[std::min(t + 1, problem.horizon - 1)];
    model->calc(plant, x, u);
    xs[0] = x = plant->xnext;
  }
  return path;
}

}  // namespace

// A problem, to the state and the control at each step. With no `derivatives`, they are finite differences.
Command control(Function<double>* step, Jacobian* derivatives) {
  return {"control", [=](const Numbers& numbers) { return loop(Problem(numbers), step, derivatives); }};
}

}  // namespace nbsolve
