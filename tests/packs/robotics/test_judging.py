"""Metrics, gates, seeds and plots."""

import math

import pytest

import nbsolve

SLIDER = """
    <mujoco><option timestep="0.001" gravity="0 0 0"/><worldbody>
      <body name="cart"><joint name="x" type="slide" axis="1 0 0"/><geom size="0.1" mass="1"/></body>
    </worldbody><actuator><motor joint="x" gear="2"/></actuator></mujoco>
"""
PD = """
    import numpy as np
    def pd(q, v, target, target_v, limit):
        return np.clip([160, 50] * (target - q) + [6, 1.5] * (target_v - v), -limit, limit)
"""


def test_the_metrics_of_a_second_order_system_are_the_textbooks(judged):
    # 10 rad/s, with a damping ratio of 0.5.
    files = {"slider.xml": SLIDER, "c.py": "def control(error, v):\n    return (100 * error - 10 * v) / 2"}
    spec = "track model=slider.xml controller=c.py target=1 duration=2"
    free, held, limited = judged(files, spec, f"{spec} overshoot=10 settling_time=0.4", f"{spec} limit=80")
    metrics = free["metrics"]
    assert metrics["overshoot"] == pytest.approx(100 * math.exp(-math.pi / math.sqrt(3)), rel=0.02)
    assert metrics["settling_time"] == pytest.approx(0.529, rel=0.02)
    assert metrics["rmse"] == pytest.approx(math.sqrt(0.1 / 2), rel=0.02)
    assert max(metrics[name] for name in ("tail_rmse", "final_error", "final_velocity")) < 1e-3
    assert free["passed"] and "no torque limit for x" in free["weaknesses"][0]
    assert "Fails on settling time, overshoot" in held["detail"]
    assert "x is sent up to 100 N, past its limit of 80" in limited["detail"]


def test_what_never_settles_has_no_settling_time(judged):
    files = {"slider.xml": SLIDER, "c.py": "def control(error):\n    return 5 * error"}  # with no damping
    [check] = judged(files, "track model=slider.xml controller=c.py target=1 duration=1 settling_time=9")
    assert check["metrics"]["settling_time"] is None
    assert "settling time never, OVER the limit of 9" in check["detail"]
    [table] = [each["table"] for each in nbsolve.last().state.checks]
    assert table["rows"][0][table["columns"].index("settling time")] == "never"


def test_no_score_outweighs_a_gate(judged):
    source = f"""{PD}
    def spike(t, q, v, target, target_v, limit):
        return [10.01, 0] if abs(t - 0.5) < 1e-9 else pd(q, v, target, target_v, limit)
    def nan(t):
        return [0, np.nan if t > 0.2 else 0]
    def folding(q):
        return [10, 0]
    def huge(q):
        return 1e30
    """
    arm, lax = "track model=arm.xml controller=c.py:", " rmse=99 final_error=99 final_velocity=99"
    gates = {
        f"{arm}spike": "torque limit at t=0.500 s: shoulder is sent up to 10.01 N·m",
        f"{arm}nan{lax}": "non-finite value at t=0.205 s: the command",
        f"{arm}folding{lax}": "joint range",
        f"{arm}pd target=-0.6,0 ramp=1{lax}": "forearm and post touch",
        f"track model=slider.xml controller=c.py:huge{lax}": "non-finite value",
    }
    allowed = [
        f"{arm}pd target=-0.6,0 ramp=1{lax} {setting}" for setting in ("touch=post", "collisions=false")
    ]
    checks = judged({"c.py": source, "slider.xml": SLIDER}, *gates, *allowed)
    for check, words in zip(checks, gates.values(), strict=False):
        assert not check["passed"] and check["metrics"]["score"] == 0 and words in check["detail"]
    assert checks[-2]["passed"] and checks[-1]["passed"]


def test_a_seed_replays_exactly_with_a_fresh_controller(judged):
    files = {
        "pd.py": PD,
        "state.py": "calls = []",
        "c.py": """
            import numpy as np
            from pd import pd
            from state import calls
            def control(q, v, target, target_v, limit):
                calls.append(1)
                return pd(q + 1e-5 * len(calls) + 1e-3 * np.random.rand(), v, target, target_v, limit)
        """,
    }
    spec = "robust model=arm.xml controller=c.py duration=3"
    every, *each = judged(files, f"{spec} seeds=3", *(f"{spec} seeds=1 seed={seed}" for seed in range(3)))
    errors = sorted(check["metrics"]["rmse"] for check in each)
    assert len(set(errors)) == 3
    assert (every["metrics"]["rmse_p50"], every["metrics"]["rmse"]) == (errors[1], errors[2])
    assert errors[1] < every["metrics"]["rmse_p95"] < errors[2]


def test_each_variation_acts_alone(judged):
    sizes = {"mass": 0.2, "damping": 0.5, "decay": 0.5, "noise": 0.01, "delay": 3, "push": 0.2}
    spec = "track model=arm.xml controller=pd.py duration=1"

    def only(name):
        return f"{spec} seeds=1 seed=3 " + " ".join(
            f"{each}={size * (each == name)}" for each, size in sizes.items()
        )

    nominal, still, *varied = (
        c["metrics"]["rmse"] for c in judged({"pd.py": PD}, spec, only(""), *map(only, sizes))
    )
    assert still == nominal and len({nominal, *varied}) == 7


def test_a_pass_rate_forgives_a_missed_limit(judged):
    source = PD.replace("[6, 1.5]", "[12, 4]")  # too much for three steps of delay
    spec = "robust model=arm.xml controller=pd.py seeds=4 noise=0"
    strict, lenient = judged({"pd.py": source}, spec, f"{spec} pass_rate=0.25")
    assert 0 < strict["metrics"]["pass_rate"] < 1 and not strict["passed"] and lenient["passed"]
    assert "chatters" in strict["detail"] and "seeds=1` replays" in strict["detail"]


def test_the_plots_show_what_the_diagnosis_says(judged):
    source = "def control(t, error):\n    return [40 if abs(t - 1.005) < 1e-9 else 0, 0] + 8 * error"
    [check] = judged({"c.py": source}, "robust model=arm.xml controller=c.py seeds=2")
    tracking, motion, seeds = nbsolve.last().figures
    lines = {trace.name: trace for trace in tracking.data}
    assert max(lines["shoulder raw"].y) > 39 and max(lines["shoulder delivered"].y) <= 10
    assert {"shoulder", "shoulder target", "elbow error"} <= set(lines)
    *pushes, event = (note.text for note in tracking.layout.annotations)
    assert pushes == ["push", "push"] and f"Safety: {event.replace('at ', 'at t=')}" in check["detail"]
    assert len(motion.frames) > 20 and motion.frames[0].data != motion.frames[-1].data
    assert [trace.name for trace in motion.data] == ["target", "actual", "fixed"] and len(seeds.data) == 2


def test_a_trajectory_is_the_same_however_it_is_saved(judged):
    rows = [(step / 10, 0.5 * (step / 10) ** 2, 0.2) for step in range(11)]
    files = {
        "pd.py": PD,
        "clean.csv": "".join(f"{t},{a},{b}\n" for t, a, b in rows),
        "excel.csv": (
            "\ufefftime;a;b\r\n" + "".join(f"{t + 5};{a};{b}\r\n" for t, a, b in rows) + "\r\n"
        ).encode(),
        "numpy.txt": "# t a b\n" + "".join(f"{t:e} {a:e} {b:e}\n" for t, a, b in rows),
        "path.py": "def path(t):\n    return 0.5 * t * t, 0.2",
    }
    given = ("clean.csv", "excel.csv", "numpy.txt", "path.py:path duration=1")
    checks = judged(files, *(f"track model=arm.xml controller=pd.py trajectory={each}" for each in given))
    assert all(check["passed"] for check in checks)
    assert [c["metrics"]["rmse"] for c in checks] == pytest.approx(
        [checks[0]["metrics"]["rmse"]] * 4, rel=1e-3
    )


def test_what_no_controller_could_pass_is_not_blamed_on_one(judged):
    expected = {
        "model=arm.xml target=3,0": "outside its range of -2 to 2",
        "model=arm.xml target=1,2,3": "each of the 2 joints",
        "model=arm.xml joints=knee": "It has shoulder, elbow",
        "model=arm.xml start=parked": "no keyframe parked",
        "model=arm.xml touch=wall": "no geom or body",
        "model=arm.xml duration=1e9": "to 200,000",
        "model=arm.xml trajectory=bad.csv": "a rising time",
        "model=bad.xml": "MuJoCo cannot load bad.xml",
    }
    files = {"pd.py": PD, "bad.csv": "1,0,0\n0,0,0\n", "bad.xml": "<mujoco><banana/></mujoco>"}
    checks = judged(files, *(f"track controller=pd.py {each}" for each in expected))
    for check, words in zip(checks, expected.values(), strict=True):
        assert check["outcome"] == "could not run" and words in check["detail"]
