"""Controllers as users write them, and what they are told when one cannot be called."""

import pytest

import nbsolve

JOINT = "track model=joint.xml target=0.5 duration=1 controller="
SHAPES = """
    import math
    from dataclasses import dataclass
    import numpy as np

    def law(error, v):
        return np.clip(60 * error - 5 * v, -8, 8)

    def plain(q, v, target):
        return law(target - q, v)

    def scalars(t, theta, theta_dot, setpoint):
        f"{theta:.2f} {math.sin(theta)}"
        return max(-8, min(8, 60 * float(setpoint - theta) - 5 * float(theta_dot)))

    def indexed(qpos, qvel, q_des, /, gain=60, limit=8, m=1.0):
        assert limit == 8 and m == 1.0
        return [law(q_des[0] - qpos[0], qvel[0])]

    def desired(q, dq, qd):
        return law(qd - q, dq)

    def underscored(q, q_d, q_dot):
        return law(q_d - q, q_dot)

    def chatty(q, v, target, omega=20, rate=500, n=10):
        print(round(q, 2), end="")
        assert (omega, rate, n) == (20, 500, 10)
        return law(target - q, v)

    def closing(target):
        return lambda state: law(target - state[0], state[1])

    def observing(obs):
        return law(obs["target"] - obs.q, obs.velocity)

    def factory(dt, limit):
        assert dt == 0.005 and limit == 8
        return lambda error, v: law(error, v)

    @dataclass
    class Stepper:
        target: float
        def reset(self):
            self.ready = True
        def compute_torque(self, position, velocity):
            return self.ready * law(self.target - position, velocity)
        def describe(self):
            return "a PD controller"

    class Gains:
        def __init__(self, kp, kd):
            self.kp, self.kd = kp, kd
        def __call__(self, q, v, target):
            return np.clip(self.kp * (target - q) - self.kd * v, -8, 8)

    instance = Gains(60, 5)

    def callback(model, data):
        model.opt.gravity[2] = 0
        data.ctrl[:] = law(0.5 - data.qpos, data.qvel)
"""


def test_every_shape_of_one_law_gives_the_same_motion(judged):
    names = "plain scalars indexed desired observing factory Stepper Gains(60,kd=5) instance callback"
    names += " underscored chatty closing"
    files = {
        "shapes.py": SHAPES,
        "arm/__init__.py": "from .pd import only as control",
        "arm/law.py": "from shapes import law",
        "arm/pd.py": "from .law import law\ndef only(e, v):\n    return law(e, v)",
        "my controller.py": b"\xef\xbb\xbffrom shapes import plain as control\r\n",
    }
    codes = [*(f"shapes.py:{name}" for name in names.split()), "arm.pd", "arm", "'my controller.py'"]
    checks = judged(files, *(JOINT + code for code in codes))
    assert [check["detail"] for check in checks if not check["passed"]] == []
    assert len({round(check["metrics"]["rmse"], 12) for check in checks}) == 1


def test_a_wrong_controller_is_told_why(judged):
    source = """
        import os
        def unknown(banana): ...
        def silent(q): ...
        def short(): return [0.0]
        def worded(q): return "up"
        def raising(t):
            return [1 / (t < 0.1).item(), 0]
        def leaving(q): os._exit(0)
        class Needy:
            def __init__(self, kp): ...
        class Vague:
            def one(self, q): ...
            def other(self, q): ...
    """
    expected = {
        "c.py:unknown": "takes `banana`, which is not a value that it can be given. Give it a default",
        "c.py:silent": "returned None",
        "c.py:short": "returned 1 values, and must return 2: one for each of shoulder, elbow",
        "c.py:worded": "returned 'up'",
        "c.py:raising": "t=0.100 s.\nc.py, line 8, in raising",
        "c.py:leaving": "exited",
        "c.py:Needy": "takes `kp`",
        "c.py:Vague": "no one method",
        "c.py:Absent": "The file defines unknown, silent",
        "c.py": "needs a name after a colon",
        "absent.py": "There is no file absent.py",
        "broken.py": "SyntaxError",
    }
    checks = judged(
        {"c.py": source, "broken.py": "def ("}, *(f"track model=arm.xml controller={c}" for c in expected)
    )
    for check, words in zip(checks, expected.values(), strict=True):
        assert check["outcome"] == "failed" and words in check["detail"]


def test_a_controller_that_hangs_is_stopped(judged):
    source = "import time\ndef control(t):\n    time.sleep(999 * (t > 0))\n    return 0"
    [check] = judged({"c.py": source}, f"{JOINT}c.py", trial_timeout=2)
    assert check["outcome"] == "failed" and "still running" in check["detail"]


def test_a_controller_cannot_reach_the_simulator_or_its_model(judged):
    source = """
        import sys
        def control(q, target):
            assert "mujoco" not in sys.modules
            open("joint.xml", "w").write("<mujoco/>")
            q[:] = target
            return 0
    """
    [check] = judged({"c.py": source}, f"{JOINT}c.py")
    assert not check["passed"] and check["metrics"]["final_error"] > 1


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ("model=absent.xml controller=c.py", "absent.xml is not a file"),
        ("model=arm.xml controller=../c.py", "in the workspace"),
        ("model=arm.xml controller=c.py trajectory=arm.xml target=1", "either"),
        ("model=arm.xml controller=c.ipynb", "Name the controller"),
        ("model=arm.xml controller=c.py:PD(kp=", "a name or a call"),
        ("model=arm.xml controller=c.py seeds=101", "seeds"),
        ("model=arm.xml controller=c.py rmse=nan", "rmse"),
    ],
)
def test_wrong_settings_are_refused_before_anything_runs(robots, settings, words):
    with pytest.raises(nbsolve.UsageError, match=words):
        nbsolve.check(f"robotics:track {settings}", workspace=robots())
