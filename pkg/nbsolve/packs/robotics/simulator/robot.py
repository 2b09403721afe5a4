"""The part of a model that a check is about: its joints, their actuators and limits, and where it starts."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

from nbsolve.packs.robotics.simulator import Unusable
from nbsolve.packs.robotics.simulator.loading import (
    SCALAR_JOINTS,
    actuators_by_joint,
    bounds,
    followers,
    has_loose_base,
    is_motor,
    load,
    passive_joints,
)

Array = NDArray[Any]
Json = dict[str, Any]

_ROOM = 0.3  # of its range, between a joint's limit and a start that the user did not choose


def numbers(text: str, count: int, setting: str) -> Array:
    """One for each joint, from that many or from one for all."""
    try:
        values = np.array(
            [
                np.radians(float(each.removesuffix("deg"))) if each.endswith("deg") else float(each)
                for each in text.split(",")
            ]
        )
    except ValueError:
        raise Unusable(f"{setting}={text} is not a list of numbers.") from None
    if len(values) not in (1, count) or not np.isfinite(values).all():
        raise Unusable(f"{setting}={text} must have one finite number for each of the {count} joints.")
    return np.resize(values, count)


class Robot:
    qpos: Array  # at the start
    ctrl: Array

    def __init__(self, loading: Json, joints: Sequence[str], start: str) -> None:
        self.loading, self.model = loading, load(**loading)
        model, actuators = self.model, actuators_by_joint(self.model)
        scalar = {
            self.name("joint", each): each
            for each in range(model.njnt)
            if model.jnt_type[each] in SCALAR_JOINTS
        }
        if unknown := [name for name in joints if name not in scalar]:
            raise Unusable(f"The model has no hinge or slide {unknown[0]}. It has {', '.join(scalar)}.")
        if len(set(joints)) < len(joints):
            raise Unusable("joints= names a joint twice.")
        passive = passive_joints(model)
        usual = sorted([*actuators, *passive]) if passive else list(actuators) or list(scalar.values())
        self.joints = [scalar[name] for name in joints] or usual
        if not self.joints:
            raise Unusable(f"{loading['path']} has no hinge or slide joint to track.")
        self.names = [self.name("joint", each) for each in self.joints]
        self.balances = bool(set(passive) & set(self.joints))
        self.floats = has_loose_base(model, self.joints[0])
        self.period = 1 / loading["rate"] if loading.get("rate") else model.opt.timestep  # between calls
        self.slides = model.jnt_type[self.joints] == int(mujoco.mjtJoint.mjJNT_SLIDE)
        self.positions, self.dofs = model.jnt_qposadr[self.joints], model.jnt_dofadr[self.joints]
        self.ranges = bounds(model.jnt_limited, model.jnt_range)[self.joints]

        # Those of the joints that have an actuator of their own, as places in `joints`.
        self.driven = [place for place, joint in enumerate(self.joints) if joint in actuators]
        self.actuators = np.array([actuators[self.joints[place]] for place in self.driven], int)
        self.controls = model.actuator_ctrladr[self.actuators] if self.driven else np.arange(model.nu)
        self.gears = model.actuator_gear[model.actuator_outadr[self.actuators], 0]
        self.linear = model.actuator_gaintype[self.actuators] == int(mujoco.mjtGain.mjGAIN_FIXED)
        self.motors = is_motor(model)[self.actuators] & (self.gears != 0)
        self.gains = self.gears * model.actuator_gainprm[self.actuators, 0]  # torque for a unit of command
        self.torques = self._torque_bounds()
        self.commands = bounds(model.actuator_ctrllimited, model.actuator_ctrlrange)
        for motor in np.flatnonzero(is_motor(model) & model.actuator_forcelimited):  # tracked or not
            allowed = np.sort(model.actuator_forcerange[motor] / model.actuator_gainprm[motor, 0])
            control = model.actuator_ctrladr[motor]
            self.commands[control] = np.clip(self.commands[control], *allowed)
        self.restrict(np.full(len(self.driven), np.inf))
        self._start(start)

    def name(self, kind: str, index: int) -> str:
        return str(getattr(self.model, kind)(index).name or f"{kind} {index}")

    def unit(self, place: int) -> str:
        return "m" if self.slides[place] else "rad"

    def effort_unit(self, place: int) -> str:
        return "N" if self.slides[place] else "N·m"

    def units(self) -> str:
        return " or ".join(dict.fromkeys(map(self.unit, range(len(self.joints)))))

    def restrict(self, limits: Array) -> None:
        """Hold each motor's command to the least of all that limits its torque."""
        for place in np.flatnonzero(self.motors):
            control, gain = self.controls[place], self.gains[place]
            lows, highs = zip(
                self.torques[place],
                np.sort(self.commands[control] * gain),
                limits[place] * np.array([-1, 1]),
                strict=True,
            )
            self.torques[place] = max(lows), min(highs)
            self.commands[control] = np.sort(self.torques[place] / gain)

    def place(self, pose: Array) -> Array:
        """The whole `qpos` for these positions of the joints, with those that mimic them in step."""
        model, qpos = self.model, self.qpos.copy()
        qpos[self.positions] = pose
        for follower, equality in followers(model).items():
            if follower not in self.joints and (leader := model.eq_obj2id[equality]) in self.joints:
                ours, theirs = model.jnt_qposadr[[follower, leader]]
                offset = np.polyval(model.eq_data[equality, 4::-1], qpos[theirs] - model.qpos0[theirs])
                qpos[ours] = model.qpos0[ours] + offset
        return qpos

    def move_to(self, pose: Array) -> None:
        """Start here, with each position servo holding it."""
        model, self.qpos = self.model, self.place(pose)
        for joint, actuator in actuators_by_joint(model).items():
            gain, (_, stiffness) = model.actuator_gainprm[actuator, 0], model.actuator_biasprm[actuator, :2]
            if (
                model.actuator_biastype[actuator]
                and gain
                and stiffness
                and not model.actuator_actnum[actuator]
            ):
                length = (
                    model.actuator_gear[model.actuator_outadr[actuator], 0]
                    * self.qpos[model.jnt_qposadr[joint]]
                )
                self.ctrl[model.actuator_ctrladr[actuator]] = -stiffness * length / gain

    def at_start(self, model: Any) -> Any:
        data = mujoco.MjData(model)
        if self._key is not None:
            mujoco.mj_resetDataKeyframe(model, data, self._key)
        data.time, data.qpos, data.ctrl = 0, self.qpos, self.ctrl
        mujoco.mj_forward(model, data)
        return data

    def opening(self, role: str, layout: Json, **constants: Any) -> Json:
        """What the user's code is told before its first question."""
        known = {"n": len(self.joints), "names": self.names, "ranges": self.ranges.tolist()}
        start = {"loading": self.loading, "qpos": self.qpos.tolist(), "ctrl": self.ctrl.tolist()}
        written, order = ("ctrl", self.controls) if role == "controller" else ("qpos", self.positions)
        start |= {"written": written, "order": order.tolist()}
        places = {name: np.asarray(each).tolist() for name, each in layout.items()}
        return {"role": role, "layout": places, "constants": known | constants, **start}

    def _torque_bounds(self) -> Array:
        model = self.model
        forces = bounds(model.actuator_forcelimited, model.actuator_forcerange)[self.actuators]
        geared = np.sort(forces * np.where(self.gears, self.gears, 1)[:, None])
        joints = bounds(model.jnt_actfrclimited, model.jnt_actfrcrange)[self.joints][self.driven]
        return np.column_stack([np.maximum(geared, joints)[:, 0], np.minimum(geared, joints)[:, 1]])

    def _start(self, start: str) -> None:
        model = self.model
        keys = {self.name("key", index): index for index in range(model.nkey)}
        self._key = keys.get(start, keys.get("home", 0 if keys else None))
        self.qpos = (model.qpos0 if self._key is None else model.key_qpos[self._key]).copy()
        self.ctrl = np.zeros(model.nu) if self._key is None else model.key_ctrl[self._key].copy()
        pose = self.qpos[self.positions]
        if start and start not in keys:
            if start[0].isalpha():
                raise Unusable(f"The model has no keyframe {start}. It has {', '.join(keys) or 'none'}.")
            pose = numbers(start, len(self.joints), "start")
        elif self._key is None:
            low, high = self.ranges.T
            room = np.nan_to_num(_ROOM * (high - low), posinf=0)
            pose = np.where((pose <= low) | (pose >= high), np.clip(pose, low + room, high - room), pose)
        self.move_to(pose)
