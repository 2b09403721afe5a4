// Pinocchio's RNEA on CppADCodeGen's scalar, compiled once for all robots.
#define BOOST_VARIANT_USE_RELAXED_GET_BY_DEFAULT  // Pinocchio asks each joint whether it is one that is left out here
#include <pinocchio/codegen/cppadcg.hpp>

#include <pinocchio/algorithm/rnea.hpp>

#include "driver.hpp"

using namespace pinocchio;
using Scalar = CppAD::AD<CppAD::cg::CG<double>>;

// Only the joints that a URDF can have: the time to compile grows with each kind.
template <class S, int O> struct Joints : JointCollectionDefaultTpl<S, O> {
  using JointModelVariant = boost::variant<JointModelRevoluteUnalignedTpl<S, O>, JointModelRevoluteUnboundedUnalignedTpl<S, O>,
      JointModelPrismaticUnalignedTpl<S, O>, JointModelPlanarTpl<S, O>, JointModelFreeFlyerTpl<S, O>>;
  using JointDataVariant = boost::variant<JointDataRevoluteUnalignedTpl<S, O>, JointDataRevoluteUnboundedUnalignedTpl<S, O>,
      JointDataPrismaticUnalignedTpl<S, O>, JointDataPlanarTpl<S, O>, JointDataFreeFlyerTpl<S, O>>;
};

namespace {

using Robot = ModelTpl<Scalar, 0, Joints>;
using Vector = Robot::VectorXs;

// Made on first use: it copies Pinocchio's gravity, which is not yet set while globals are.
Robot& the_robot() {
  static Robot robot;
  return robot;
}

template <int rows, int columns = 1> Eigen::Matrix<Scalar, rows, columns> take(const double*& numbers) {
  Eigen::Matrix<Scalar, rows, columns> matrix;
  for (int i = 0; i < rows * columns; ++i) matrix(i / columns, i % columns) = Scalar(*numbers++);
  return matrix;
}

Robot::JointModel joint_model(int nq, int nv, const double*& numbers) {
  const bool slides = numbers[0] || numbers[1] || numbers[2];
  const auto linear = take<3>(numbers), angular = take<3>(numbers);
  if (nv == 6) return JointModelFreeFlyerTpl<Scalar, 0>();
  if (nv == 3) return JointModelPlanarTpl<Scalar, 0>();
  if (nq == 2) return JointModelRevoluteUnboundedUnalignedTpl<Scalar, 0>(angular);
  if (slides) return JointModelPrismaticUnalignedTpl<Scalar, 0>(linear);
  return JointModelRevoluteUnalignedTpl<Scalar, 0>(angular);
}

}  // namespace

namespace nbsolve {

// Adds one: its parent, nq and nv, its motion (6), its placement (9 and 3), and its body's mass, centre and inertia (1, 3 and 9).
Command joint() {
  return {"joint", [](const Numbers& given) {
    Robot& robot = the_robot();
    const double* numbers = &given[3];
    const auto model = joint_model(given[1], given[2], numbers);
    const auto rotation = take<3, 3>(numbers);
    const auto index = robot.addJoint(given[0], model, Robot::SE3(rotation, take<3>(numbers)), std::to_string(robot.njoints));
    const Scalar mass(*numbers++);
    const auto centre = take<3>(numbers);
    robot.inertias[index] = Robot::Inertia(mass, centre, take<3, 3>(numbers));
    return Numbers();
  }};
}

void rnea(const Scalar* x, std::vector<Scalar>& y) {
  const Robot& robot = the_robot();
  Robot::Data data(robot);
  const int nq = robot.nq, nv = robot.nv;
  const Vector q = Vector::Map(x, nq), v = Vector::Map(x + nq, nv), a = Vector::Map(x + nq + nv, nv);
  const auto& torques = pinocchio::rnea(robot, data, q, v, a);
  y.assign(torques.data(), torques.data() + nv);
}

}  // namespace nbsolve
