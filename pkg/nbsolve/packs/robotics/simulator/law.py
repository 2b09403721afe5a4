"""Questions to a controller off the loop, which show the faults in its law that high gains would hide."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from contextlib import suppress

import mujoco
import numpy as np

from nbsolve.packs.robotics.simulator.episode import Stopped, ask, begin
from nbsolve.packs.robotics.simulator.loading import passive_joints
from nbsolve.packs.robotics.simulator.reference import Reference
from nbsolve.packs.robotics.simulator.robot import Array, Robot
from nbsolve.packs.robotics.wire import Hangup, Wire

_POSES, _REPEATS = 5, 4
_MISMATCH = 0.3  # of the torque that holds a joint: more than rough masses explain
_SLIGHT, _DRIFT = 0.02, 1.0  # a torque is slight beside the largest such, or if it gives under 1 rad/s²
_NUDGE, _FAR = 0.1, 3.0


def examine(wire: Wire, robot: Robot, reference: Reference) -> tuple[list[str], list[str]]:
    """The faults in the law, and the lack of a clamp, which is none while the limits are kept."""
    faults: list[str] = []
    excesses: list[str] = []
    # What a joint needs is plain only where each has a motor of its own.
    if len(robot.driven) == len(robot.joints) and robot.motors.all():
        law = _Law(wire, robot, reference)
        with suppress(Stopped, Hangup):  # a controller may refuse states that no episode has
            if not passive_joints(robot.model) and not robot.floats:
                faults += law.wrong_holds()
                faults += law.wrong_signs()
            excess, clamps = law.excess()
            (faults if clamps else excesses).extend(excess)
    return faults, excesses


class _Law:
    def __init__(self, wire: Wire, robot: Robot, reference: Reference) -> None:
        self._wire, self._robot, self._reference = wire, robot, reference
        self._last = len(reference.times) - 1
        self._model = copy.copy(robot.model)
        flags = mujoco.mjtDisableBit
        self._model.opt.disableflags |= int(flags.mjDSBL_FRICTIONLOSS) | int(flags.mjDSBL_LIMIT)

    def wrong_holds(self) -> Iterator[str]:
        """With no error, what is left of a law is its compensation for gravity and springs. It may have none."""
        robot, steps = self._robot, np.linspace(0, self._last, _POSES).astype(int).tolist()
        sent, needed = (np.array(list(map(torque, steps))) for torque in (self._fresh, self._holding))
        slights = _SLIGHT * np.nan_to_num(abs(needed)).max() + _DRIFT * robot.model.dof_M0[robot.dofs]
        for place, (name, slight) in enumerate(zip(robot.names, slights, strict=True)):
            misses = np.nan_to_num(abs(sent - needed)[:, place])
            compensates = (abs(sent[:, place]) > slight).any()
            if compensates and misses.max() > _MISMATCH * np.nanmax(abs(needed[:, place])) + slight:
                worst = misses.argmax()
                yield (
                    f"At rest on its target at {self._reference.q[steps[worst], place]:.3g} {robot.unit(place)}, "
                    f"{name} is sent {sent[worst, place]:.3g} {robot.effort_unit(place)}, and holding it takes "
                    f"{needed[worst, place]:.3g}: look for a wrong sign, unit or mass in the law."
                )

    def wrong_signs(self) -> Iterator[str]:
        robot, rest = self._robot, self._fresh(self._last)
        # A law may cancel the joint's own damping and friction.
        drag = (robot.model.dof_damping * _NUDGE + robot.model.dof_frictionloss)[robot.dofs]
        for value, sign in (("v", -1), ("target_v", 1), ("target_a", 1), ("target", 1)):
            for place, nudge in enumerate(_NUDGE * np.eye(len(rest))):
                change = sign * (self._sent(self._last, **{value: nudge}) - rest)[place]
                if change < -(1 + _MISMATCH) * drag[place] * (value == "v") - 1e-6:
                    way = "falls" if sign > 0 else "rises"
                    yield f"The torque on {robot.names[place]} {way} as `{value}` rises: that term has the wrong sign."

    def excess(self) -> tuple[list[str], bool]:
        """A limit that it breaks for a distant target, if any, and whether it does have a clamp of some sort."""
        robot, torques = self._robot, []
        for far in (_FAR, -_FAR, 2 * _FAR, -2 * _FAR):
            self._fresh(self._last)
            torques.append(self._sent(self._last, target=np.full(len(robot.joints), far)))
        sent, further = np.split(np.array(torques), 2)
        allowed = np.clip(sent, *robot.torques.T)
        clamps = bool(((sent == further) & (sent[0] != sent[1])).any())
        texts = [
            f"{'Its clamp is wrong' if clamps else 'It does not limit its own output'}: for a distant target, "
            f"{robot.names[place]} is sent {sent[way, place]:.3g} {robot.effort_unit(place)}, "
            f"past its limit of {allowed[way, place]:.3g}."
            for way, place in np.argwhere(abs(sent - allowed) > 1e-3)[:1].tolist()
        ]
        return texts, clamps

    def _fresh(self, step: int) -> Array:
        self._layout = begin(self._wire, self._robot, self._reference)
        self._time = self._reference.times[step]
        return self._sent(step)

    def _sent(self, step: int, **nudges: Array) -> Array:
        """The torques at rest on the target of `step`, but for the nudges. NaN where they do not hold steady."""
        robot, layout, pose = self._robot, self._layout, self._reference.q[step]
        question, torques = np.zeros(layout["qvel"][-1] + 1), []
        question[layout["qpos"]], question[layout["target"]] = robot.place(pose), pose
        for value, nudge in nudges.items():
            question[layout[value]] += nudge
        for _ in range(_REPEATS):
            question[layout["t"]] = self._time
            self._time += robot.period
            answer = ask(self._wire, question, (len(pose), robot.model.nu), "")
            torques.append((answer if len(answer) == len(pose) else answer[robot.controls]) * robot.gains)
        return np.where(np.isclose(torques[-2], torques[-1], rtol=1e-9), torques[-1], np.nan)

    def _holding(self, step: int) -> Array:
        """NaN where a contact or a linkage bears some of the load."""
        robot, data = self._robot, mujoco.MjData(self._model)
        data.qpos = robot.place(self._reference.q[step])
        mujoco.mj_forward(self._model, data)
        needed = (data.qfrc_bias - data.qfrc_passive - data.qfrc_actuator)[robot.dofs]
        return needed * np.nan if data.qfrc_constraint[robot.dofs].any() else np.asarray(needed)
