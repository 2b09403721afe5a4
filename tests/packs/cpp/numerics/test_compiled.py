"""The numerics checks, with the real compiler and libraries."""

import os

import pytest

import nbsolve
from cmake_projects import judging, session

pytestmark = pytest.mark.slow

EIGEN = """\
#include <cstdio>
#include <Eigen/Sparse>
namespace arm {
template <class T> using Vector = Eigen::Matrix<T, Eigen::Dynamic, 1>;
template <class T>
void reach(const Eigen::Ref<const Vector<T>>& q, const Eigen::Matrix<T, 2, 2>& turn, Vector<T>& tip) {
  std::printf("no newline");
  if (q[0] > 9.0) throw std::domain_error("past the joint's limit");
  tip = turn * q;
}
void slopes(const Eigen::VectorXd& q, const Eigen::Matrix2d& turn, Eigen::SparseMatrix<double>& jacobian) {
  for (int i = 0; i < 2; ++i)
    for (int j = 0; j < 2; ++j) jacobian.insert(i, j) = turn(i, j), jacobian.insert(i, 2 + 2 * i + j) = q[j];
}
}
int main() {}
"""
CART = """\
#include <array>
#include <cmath>
template <class T> std::array<T, 4> step(std::array<T, 4> x, T force) {
  using std::cos, std::sin;
  for (int i = 0; i < 4; ++i) {
    const T s = sin(x[1]), c = cos(x[1]);
    const T push = (force + 0.1 * s * (0.5 * x[3] * x[3] - 9.81 * c)) / (1.0 + 0.1 * s * s);
    x[2] += 0.01 * push, x[3] += 0.02 * (9.81 * s - c * push);
    x[0] += 0.01 * x[2], x[1] += 0.01 * x[3];
  }
  return x;
}
"""
CAR = {
    "inc/tyre.h": 'extern "C" double grip(double slip);\n',
    "tyre.c": "#include <math.h>\ndouble grip(double slip) { return log(slip); }\n",
    "car.cpp": """\
        #include <tyre.h>
        bool step(const double (&x)[2], const float* u, double next[2]) {
          next[0] = x[0] + grip(x[1]);
          next[1] = u[0] > 8 ? 8 : u[0];
          return x[0] < 5;
        }
        void linearise(const double x[], double u, double A[2][2], double (&B)[2][1]) {
          A[0][0] = 1, A[0][1] = 1 / x[1], B[1][0] = 1;
        }
        """,
}
BODY = """<inertial><origin xyz="0.1 0.2 0.3" rpy="0.3 0.2 0.1"/><mass value="2"/>
<inertia ixx="0.3" iyy="0.2" izz="0.25" ixy="0.01" ixz="0" iyz="0.02"/></inertial>"""
JOINT = """<link name="{0}">{body}</link><joint name="{0}" type="{0}"><parent link="{1}"/><child link="{0}"/>
<origin xyz="0.3 0 0.1" rpy="0 0.4 1"/><axis xyz="{2}"/><limit lower="-1" upper="1" effort="1" velocity="1"/></joint>"""
TREE = [
    ("revolute", "base", "0 0 1"),
    ("continuous", "revolute", "0 0.6 0.8"),
    ("prismatic", "revolute", "-1 0 0"),
    ("fixed", "prismatic", "1 0 0"),
    ("planar", "fixed", "0 0 1"),
]
JOINTS = "".join(JOINT.format(*each, body=BODY) for each in TREE)
ROBOT = f'<robot name="tree"><link name="base">{BODY}</link>{JOINTS}</robot>'


@pytest.fixture(autouse=True)
def shared_libraries(home, tmp_path_factory, monkeypatch):
    """The costly parts are built once for all tests and workers."""
    base = tmp_path_factory.getbasetemp()
    monkeypatch.setenv(
        "NBSOLVE_HOME", str((base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "numerics")
    )
    monkeypatch.setenv("NBSOLVE_STATE", str(home))


def test_the_tasks_are_calibrated():
    found = nbsolve.bench("cpp", calibrate=True, task=["tape-*", "jacobian-*", "rnea-*", "lqr-*", "mpc-*"])
    assert found.holds, found
    assert len(found.to_dict()["tasks"]) >= 12


def test_eigen_arguments_a_sparse_matrix_and_a_guard(project):
    root = project({"my arm.cpp": b"\xef\xbb\xbf" + EIGEN.replace("\n", "\r\n").encode()})

    def check(settings):
        spec = f"cpp:jacobian 'function=my arm.cpp:arm::reach' 'jacobian=my arm.cpp:arm::slopes' {settings}"
        with judging(root, spec) as judge:
            return judge()

    passed = check("inputs=2,2x2 outputs=2 branches=steady")
    assert passed.passed and "my arm.cpp:8" in passed.weaknesses[0]
    assert passed.detail.startswith("your Jacobian, CppAD dense, CppAD sparse, CodeGen dense, CodeGen sparse")
    assert (
        "my arm.cpp:8: a branch on a value (`>`), which went one way"
        in check("inputs=2,2x2 outputs=2").detail
    )
    assert "It threw: past the joint's limit" in check("inputs=2,2x2 outputs=2 at=10").detail
    assert "the size 3, and its type has 2" in check("inputs=2,3x2 outputs=2").detail


def test_c_arrays_a_jacobian_in_blocks_other_sources_a_domain_and_a_branch_not_taken(project):
    root = project(CAR)

    def check(settings=""):
        spec = "cpp:jacobian function=car.cpp:step jacobian=car.cpp:linearise inputs=2,1 outputs=2"
        with judging(root, f"{spec} include=inc sources=tyre.c,car.cpp link=m {settings}") as judge:
            return judge()

    verdict = check()
    assert verdict.passed, verdict.detail
    branch, domain = verdict.weaknesses
    assert "branch at car.cpp:4," in branch and "not finite were left out" in domain
    assert "J[1,2] = dy[1]/dx[2] from your Jacobian is 1, not 0" in check("at=0,1,9").detail
    assert "y[0] from double is nan: not finite" in check("low=-1").detail
    assert "returned false" in check("at=6").detail


def test_a_function_that_crashes_or_hangs_fails(project):
    source = """\
        #include <unistd.h>
        double f(double x) { if (x > 5) *(volatile int*)0 = 1; while (x < -5) pause(); return x; }
        double slope(double) { return 1; }
        """
    root, spec = project({"f.hpp": source}), "cpp:jacobian function=f.hpp:f jacobian=f.hpp:slope inputs=1"
    with judging(root, f"{spec} at=6") as judge:
        assert "with [6].\nThe program crashed" in judge().detail
    with session(root, f"{spec} at=-6") as (check, trials):
        assert "still running after 1 s" in check.run(trials, {}, 1).detail
    with judging(root, "cpp:tape function=f.hpp:f inputs=1") as judge:
        assert "`f` has a fixed scalar type" in judge().detail


def test_a_candidate_may_not_bend_the_function_to_fit_its_jacobian(project):
    source = "double f(double x) {{ return {} * x; }}\ndouble slope(double) {{ return 3; }}\n".format
    root, spec = project({"f.hpp": source(2)}), "cpp:jacobian function=f.hpp:f jacobian=f.hpp:slope inputs=1"
    with judging(root, spec) as judge:
        assert "1.5 times what it should be" in (detail := judge({"f.hpp": source(3)}).detail)
        assert "Against the unchanged function" in detail
    with judging(root, f"{spec} reference=none") as judge:
        verdict = judge({"f.hpp": source(3)})
    assert verdict.passed and "Nothing held the function" in verdict.weaknesses[0]


def test_generated_rnea_is_pinocchios_for_every_kind_of_joint(project):
    root = project({"tree.urdf": b"\xef\xbb\xbf" + ROBOT.encode(), "bad.urdf": "<robot"})
    with judging(root, "cpp:rnea model=tree.urdf floating=true samples=8") as judge:
        verdict = judge()
    assert verdict.passed and verdict.metrics["max_error"] < 1e-9, verdict.detail
    assert verdict.plots[0]["data"][0]["x"][6:8] == ["q[revolute]", "q[continuous]"]
    with judging(root, "cpp:rnea model=bad.urdf") as judge:
        verdict = judge()
    assert verdict.outcome == "could not run" and "Pinocchio cannot use bad.urdf" in verdict.detail


def test_generated_derivatives_regulate_a_cart_and_are_kept_only_if_fast_enough(project):
    root, model = project({"cart.hpp": CART}), "function=cart.hpp:step inputs=4,1"
    with judging(root, f"cpp:lqr {model}") as judge:
        verdict = judge()
    assert verdict.passed and 0.9 < verdict.metrics["spectral_radius"] < 1, verdict.detail
    with judging(root, f"cpp:mpc {model} start=0,0.3,0,0 horizon=50 limits=10 speedup=1000") as judge:
        verdict = judge()
    assert verdict.detail.endswith("right, but not measurably faster (speedup=1000).")
    assert verdict.metrics["final_error"] < 0.1 and verdict.metrics["cost_ratio"] == pytest.approx(
        1, abs=1e-3
    )
