"""Bad controllers that could slip past the judge, and good ones that it could wrong."""

import math

import pytest

import nbsolve

CART_POLE = """
    <mujoco><option timestep="0.01"/><worldbody><body name="cart">
      <joint name="slider" type="slide" axis="1 0 0"/><geom size="0.1" mass="1"/>
      <body name="pole"><joint name="pole" axis="0 1 0"/><geom pos="0 0 0.5" size="0.01" mass="0.1"/></body>
    </body></worldbody><actuator><motor joint="slider" ctrlrange="-20 20"/></actuator></mujoco>
"""
PENDULUM = """
    <mujoco><option timestep="0.005" integrator="implicitfast"/><worldbody>{beside}<body name="rod">
      <joint name="hinge" axis="0 1 0" damping="0.05" {joint}/><geom pos="0 0 -0.5" size="0.05" mass="1"/>
    </body></worldbody><actuator><motor joint="hinge" {motor}/></actuator></mujoco>
"""
SLIDER = """
    <mujoco><option timestep="0.004" gravity="0 0 0"/><worldbody>
      <body><joint name="x" type="slide" axis="1 0 0" {joint}/><geom size="0.1" mass="2"/></body>{beside}
    </worldbody><actuator><motor joint="x" ctrlrange="-10 10"/>{actuator}</actuator></mujoco>
"""
LAX = "rmse=99 final_error=99 final_velocity=99"
LAW = """
    import math
    KP, KD = {kp}, {kd}
    def control(q, v, target, target_v):
        return max(-8, min(KP * (target - q) + KD * ({rate}) + {gravity}, 8))
"""


def pendulum(joint="", motor='ctrlrange="-20 20"', beside=""):
    return PENDULUM.format(joint=joint, motor=motor, beside=beside)


def slider(joint="", beside="", actuator=""):
    return SLIDER.format(joint=joint, beside=beside, actuator=actuator)


def law(kp=200, kd=8, rate="target_v - v", gravity="1.962 * math.cos(q)"):
    return LAW.format(kp=kp, kd=kd, rate=rate, gravity=gravity)


def test_a_pole_that_nothing_drives_is_judged_too(judged):
    source = """
        import numpy as np
        K = np.array([10, 70, 12, 15])
        def lqr(x):
            return np.clip(K @ x, -20, 20)
        def unpacking(state):
            x, theta, dx, omega = state
            return lqr([x, theta, dx, omega])
        def dropping(q, v):
            return -100 * q[0] - 20 * v[0]
        def scalars(x, x_dot, theta, theta_dot): ...
    """
    files = {
        "c.py": source,
        "m.xml": CART_POLE,
        "bare.xml": CART_POLE.replace('<motor joint="slider" ctrlrange="-20 20"/>', ""),
    }
    spec = "start=0,5deg target=0 duration=6 controller=c.py:"
    names = ("lqr", "unpacking", "dropping", "scalars")
    lqr, unpacking, dropping, scalars, bare = judged(
        files,
        *(f"track model=m.xml {spec}{name}" for name in names),
        f"track model=bare.xml passive=pole {spec}lqr",
    )
    assert lqr["passed"] and lqr["metrics"] == unpacking["metrics"], lqr["detail"]
    assert bare["passed"] and not any("wrong" in each for each in lqr["weaknesses"])
    assert not dropping["passed"] and dropping["metrics"]["final_error"] > 0.1
    assert "`x` and `theta`, which both stand for `q`" in scalars["detail"]


def test_a_swing_up_may_go_either_way_and_a_whole_turn_must_be_made(judged):
    source = "import math\ndef control(q, v):\n    return max(-20, min(60 * (-math.pi - q) - 8 * v, 20))"
    spec = "track model=m.xml controller=c.py duration=2 target="
    half, more = judged({"c.py": source, "m.xml": pendulum()}, f"{spec}180deg", f"{spec}540deg")
    assert half["passed"] and more["metrics"]["final_error"] == pytest.approx(4 * math.pi, abs=0.01)


def test_the_limit_is_the_least_of_all_through_any_gear(judged):
    files = {
        "c.py": "def control(t):\n    return 0.9\ndef both(t):\n    return 0, 3",
        "geared.xml": pendulum(motor='gear="-10" ctrlrange="-1 1" forcerange="-0.5 0.5"'),
        "spare.xml": slider(actuator='<motor name="spare" joint="x" forcerange="-2 2"/>'),
    }
    spec = f"track duration=0.2 target=0 {LAX} controller=c.py"
    geared, direct, spare = judged(
        files,
        f"{spec} model=geared.xml",
        f"{spec} model=geared.xml drive=torque",
        f"{spec}:both model=spare.xml",
    )
    assert "sent up to -9 N·m, past its limit of -5" in geared["detail"]
    assert "multiply a command by -10" in geared["detail"]
    assert direct["passed"] and "spare is sent up to 3, past its limit of 2" in spare["detail"]


def test_no_gate_is_skipped_between_calls_or_within_a_margin(judged):
    files = {
        "c.py": "def bounce(t):\n    return 10 if t < 0.25 else -10\ndef lean(t):\n    return 0.5",
        "stop.xml": slider(joint='range="-5 0.66"'),
        "margin.xml": slider(joint='range="-1 0.15" margin="0.05"'),
        "wall.xml": slider(beside='<geom name="wall" pos="0.35 0 0" size="0.1" margin="0.05"/>'),
        "ghost.xml": slider().replace('mass="2"', 'mass="2" contype="0" conaffinity="0"'),
    }
    spec = "track duration=1.5 target=0 rmse=99 final_velocity=99 controller=c.py:"
    *failing, ghost = judged(
        files,
        f"{spec}bounce model=stop.xml rate=2",
        *(f"{spec}lean model={name}.xml" for name in ("margin", "wall")),
        f"{spec}lean model=ghost.xml {LAX.split()[1]}",
    )
    for check, gate in zip(failing, ("joint range", "joint range", "collision"), strict=True):
        assert f"Safety: {gate}" in check["detail"]
    assert "The model lets nothing collide with the robot." in ghost["weaknesses"]


def test_the_rate_is_the_one_that_was_asked_for(judged):
    source = """
        calls = []
        def control(t, dt):
            assert abs(dt * RATE - 1) < 1e-9 and (t < dt or abs(t - calls[-1] - dt) < 1e-9)
            calls.append(t)
            return 2
    """
    rates = (60, 1000)
    files = {f"c{rate}.py": f"{source}\n        RATE = {rate}" for rate in rates}
    specs = (
        f"track model=m.xml controller=c{rate}.py rate={rate} duration=1 target=0 {LAX}" for rate in rates
    )
    for check in judged({**files, "m.xml": slider()}, *specs):
        assert check["passed"] and check["metrics"]["final_error"] == pytest.approx(0.5, rel=0.01)


@pytest.mark.slow
def test_the_disturbances_are_what_newton_says(judged):
    """A force of 2 N on 2 kg, for 1 s."""
    off = dict.fromkeys(("mass", "damping", "decay", "noise", "delay", "push"), 0)

    def spec(**on):
        sizes = " ".join(f"{name}={size}" for name, size in (off | on).items())
        return f"track model=m.xml controller=c.py target=0 duration=1 seeds=1 seed=3 {LAX} {sizes}"

    files = {"c.py": "def control(t):\n    return 2", "m.xml": slider()}
    specs = [
        spec(),
        spec(delay=3, rate=25),
        *(spec(**{name: size}) for name in ("mass", "decay", "push") for size in (0.2, 0.4)),
    ]
    plain, late, *speeds = (check["metrics"]["final_velocity"] for check in judged(files, *specs))
    assert (plain, late) == pytest.approx((1, 1 - 3 / 25))
    masses, decays, pushes = speeds[:2], speeds[2:4], speeds[4:]
    assert 0 < abs(1 / masses[0] - 1) <= 0.2 and 1 / masses[1] - 1 == pytest.approx(2 * (1 / masses[0] - 1))
    assert 0 < 1 - decays[0] <= 0.2 / 2 and 1 - decays[1] == pytest.approx(2 * (1 - decays[0]))
    assert 0 < abs(pushes[0] - 1) <= 2 * 0.2 * 10 * 0.1 / 2 and pushes[1] - 1 == pytest.approx(
        2 * (pushes[0] - 1)
    )


def test_a_joint_with_a_short_move_cannot_be_left_out(judged):
    turning = '<body pos="0 1 0"><joint name="turn" armature="0.01"/><geom size="0.01"/></body>'
    files = {
        "m.xml": slider(beside=turning, actuator='<motor joint="turn"/>'),
        "c.py": "def control(error, v):\n    return 0, 4 * error[1] - 0.4 * v[1]",
    }
    [check] = judged(files, "track model=m.xml controller=c.py target=0.04,1 duration=1")
    assert "Fails on x making under half of its move" in check["detail"]


def test_faults_that_high_gains_hide_are_named_and_sound_laws_are_not_accused(judged):
    faulty = {
        law(gravity="-1.962 * math.cos(q)"): "holding it takes",
        law(gravity="1.962 * math.cos(math.degrees(q))"): "holding it takes",
        law(gravity="1.962 * math.sin(q)"): "holding it takes",
        law(rate="-target_v / 50 - v"): "falls as `target_v` rises",
        law().replace("max(-8", "max(-80"): "Its clamp is wrong",
        "def control(error, v):\n    return 200 * error - 12 * v": "does not limit its own output",
    }
    sound = [law(), law(gravity=0), law(rate="-v / 2"), law(gravity="1.7 * math.cos(q) + 0.1 * v")]
    files = {f"c{index}.py": source for index, source in enumerate([*faulty, *sound])}
    checks = judged(files, *(f"track model=joint.xml controller={name} duration=3" for name in files))
    assert [check["detail"] for check in checks if not check["passed"]] == []
    for check, words in zip(checks, faulty.values(), strict=False):
        assert words in check["weaknesses"][0]
    assert [len(check["weaknesses"]) for check in checks[len(faulty) :]] == [1] * len(sound)


@pytest.mark.slow
def test_tuning_does_not_call_a_wrong_law_verified(robots):
    root = robots({"c.py": law(kp=20, kd=2, gravity="-1.962 * math.cos(q)")})
    check = "robotics:track model=joint.xml controller=c.py target=0.5 duration=2"
    result = nbsolve.solve(workspace=root, edit="c.py", check=check)
    assert result.status == "needs_input" and "holding it takes 1.72" in str(result)
