"""Gain tuning, a model's repair, routing, the suite and the tour."""

import shutil
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

import nbsolve
from nbsolve.packs.robotics.gains import gains_in, with_gains
from scripted import ScriptedModel

TOUR = Path(__file__).parents[3] / "notebooks"
JOINT = "robotics:robust model=joint.xml controller=c.py target=0.5 duration=1.5"
WEAK = "KP, KD = 10, 0\n\n\ndef control(error, v):\n    return max(-8, min(KP * error - KD * v, 8))\n"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("é = 1; self.kp, self.Kd = 4, 0.5", "é = 1; self.kp, self.Kd = 8, 1.0"),
        ("KP = np.diag([1, 2]) * x[3]", "KP = np.diag([2, 4]) * x[3]"),
        ("k_i = np.full(7, 3); kv = [1] * 7", "k_i = np.full(7, 6); kv = [2] * 7"),
        ("def f(q, limit=8, kp=3, *, d_gain=1): ...", "def f(q, limit=8, kp=6, *, d_gain=2): ..."),
        ("pd = PD(wristKp=2, skip=3); c = {'kd': -4}", "pd = PD(wristKp=4, skip=3); c = {'kd': -8}"),
        ("kp: list = field(default_factory=lambda: [5])", "kp: list = field(default_factory=lambda: [10])"),
        ("kp = 2 * np.ones(3); kd = w**2; kind = 1", "kp = 4 * np.ones(3); kd = w**2; kind = 1"),
    ],
)
def test_only_gains_are_rewritten(before, after):
    gains = gains_in(before)
    assert with_gains(before, gains, [2 * gain.value for gain in gains]) == after


def test_tuning_finds_a_missing_term_and_holds_on_hidden_seeds(robots):
    root = robots({"c.py": WEAK})
    result = nbsolve.solve(workspace=root, edit="c.py", check=f"{JOINT} seeds=4", hidden=f"{JOINT} seed=70")
    assert (result.status, result.calls, result.origin) == ("verified", 0, "quickfix"), result
    assert "10 seeds that the search never saw" in str(result)
    assert result.diff.count("\n+") == 2 and (root / "c.py").read_text() == WEAK


def notebook(*more):
    sources = (
        "%env ROBOT=arm\nimport numpy as np\ngains = {}",
        "gains.update(kp=10, kd=1)\nother_kp = 3",
        "def pd(error, v):\n    return np.clip(gains['kp'] * error - gains['kd'] * v, -8, 8)",
        *more,
    )
    cells = [nbformat.v4.new_markdown_cell("gains = None"), *map(nbformat.v4.new_code_cell, sources)]
    return {"n.ipynb": nbformat.writes(nbformat.v4.new_notebook(cells=cells))}


def test_only_what_defines_a_notebooks_controller_is_run(judged):
    others = (
        "import absent\nerror = absent.view(pd)",
        "def (",
        "%%bash\ngains=1",
        "def bad(q):\n    return 1 / 0",
    )
    spec = "track model=joint.xml target=0.5 duration=2 final_error=0.3 controller=n.ipynb:"
    good, bad, absent = judged(notebook(*others), f"{spec}pd", f"{spec}bad", f"{spec}pid")
    assert good["passed"], good["detail"]
    assert "in bad: return 1 / 0" in bad["detail"] and "does not exist" in absent["detail"]


@pytest.mark.slow
def test_a_controller_in_a_notebook_is_tuned_and_its_neighbours_are_left_alone(robots):
    root = robots(notebook())
    check = "robotics:track model=joint.xml controller=n.ipynb:pd target=0.5 duration=2"
    result = nbsolve.solve(workspace=root, edit="n.ipynb", check=check)
    added = [line for line in result.diff.splitlines() if line.startswith("+") and line[1] != "+"]
    assert result.status == "verified" and len(added) == 1 and "gains.update" in added[0], result
    assert "other_kp = 3" in result.diff


@pytest.mark.slow
def test_gains_in_a_module_of_their_own_are_tuned(robots):
    gains, _, law = WEAK.partition("\n")
    root = robots(
        {"settings.py": f"{gains}\n", "other.py": "KP = 1\n", "c.py": f"from settings import *{law}"}
    )
    check = "robotics:track model=joint.xml controller=c.py target=0.5 duration=2"
    result = nbsolve.solve(workspace=root, edit=".", check=check)
    assert result.status == "verified" and "settings.py" in result.diff and "other.py" not in result.diff
    assert "10 seeds that the search never saw" in str(result)  # though the check has none


def test_a_model_gets_the_diagnosis_and_cannot_edit_what_the_check_rests_on(robots):
    unclamped = "def control(error, v):\n    return 60 * error - 5 * v\n"
    clamped = "def control(error, v):\n    return (60 * error - 5 * v).clip(-8, 8)\n"
    files = {"c.py": unclamped, "scene.xml": '<mujoco><include file="joint.xml"/></mujoco>'}
    writes = [{"path": "joint.xml", "text": "<mujoco/>"}, {"path": "c.py", "text": clamped}]
    with ScriptedModel([*({"tool": "write", "arguments": each} for each in writes), "Clamped."]) as server:
        result = nbsolve.solve(
            "keep within the limit",
            workspace=robots(files),
            edit=".",
            check="robotics:track model=scene.xml controller=c.py target=0.5 duration=1",
            model="openai-compatible:any",
            base_url=server.url,
        )
    first, refused = map(str, server.requests[:2])
    assert "hinge is sent up to 30" in first and "Clip the command inside the controller" in first
    assert "joint.xml is part of the checks" in refused
    assert result.status == "verified" and "joint.xml" not in result.diff


@pytest.mark.parametrize(
    ("goal", "is_robotics"),
    [
        ("tune the PD controller", True),
        ("fix the inverse kinematics", True),
        ("fix the login controller", False),
    ],
)
def test_routing(project, goal, is_robotics):
    plan = nbsolve.inspect(goal, workspace=project({"c.py": "x = 1"}), edit="c.py")
    assert (plan.to_dict()["route"] == "robotics") == is_robotics


@pytest.mark.slow
def test_the_suite_is_calibrated():
    found = nbsolve.bench("robotics", calibrate=True)
    assert found.holds and len(found.to_dict()["tasks"]) >= 8, found


@pytest.mark.slow
def test_the_tour_tunes_a_failing_arm_to_a_pass(tmp_path):
    folder = shutil.copytree(TOUR, tmp_path / "tour")
    notebook = nbformat.read(folder / "9_robotics.ipynb", as_version=4)
    NotebookClient(notebook, resources={"metadata": {"path": folder}}).execute()
    tuned, failing = nbsolve.sessions()
    assert (failing.status, tuned.status, tuned.calls) == ("failed", "verified", 0)
    assert [check["hidden"] for check in tuned.checks] == [False, True]
    for cell in notebook.cells:
        if cell.source.startswith(("%nbsolve check", "%solve")):
            assert (
                sum("application/vnd.plotly.v1+json" in output.get("data", {}) for output in cell.outputs)
                >= 3
            )


def test_a_hidden_trajectory_in_the_workspace_is_in_no_snapshot(robots):
    root = robots({"c.py": WEAK, "path.py": "def path(t):\n    return [0.1 * t]\n"})
    spec = "robotics:track model=joint.xml controller=c.py trajectory=path.py:path duration=0.5"
    visible, hidden = nbsolve.check("! ls | grep ^path", hidden=spec, workspace=root).checks
    assert visible["passed"] and "rmse" in hidden["metrics"], hidden
