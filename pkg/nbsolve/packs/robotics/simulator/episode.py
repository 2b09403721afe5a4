"""One closed-loop run, under conditions that depend on its seed alone."""

from __future__ import annotations

import copy
import json
from dataclasses import dataclass, field
from typing import Any

import mujoco
import numpy as np

from nbsolve.packs.robotics.simulator.contacts import Contacts
from nbsolve.packs.robotics.simulator.reference import Reference
from nbsolve.packs.robotics.simulator.robot import Array, Json, Robot
from nbsolve.packs.robotics.wire import BEGIN, QUESTION, Hangup, Wire

_PUSHES, _PUSH_SECONDS = 2, 0.1
_FULL_PUSH = 100  # rad/s² at push=1, so that a strong motor on a light link is not asked for the impossible
_VELOCITY_NOISE = 10  # times that of the positions
_DECAY_STEPS = 20  # between changes of the actuators' strength
_BLOWN_UP = slice(int(mujoco.mjtWarning.mjWARN_BADQPOS), int(mujoco.mjtWarning.mjWARN_BADQACC) + 1)


class Stopped(Exception):
    """The user's code gave no answer that can be used. With no text, its own process says why."""


@dataclass(frozen=True)
class Conditions:
    seed: int | None  # None is the model as it is
    masses: Array
    damping: Array
    decay: float  # the share of their strength that the actuators have lost by the end
    delay: int  # in calls of the controller
    noise: Array
    pushes: list[tuple[slice, Array]]  # steps, and the torque on each joint


@dataclass
class Episode:
    conditions: Conditions
    states: Array  # qpos and qvel at each step
    commands: Array
    delivered: Array  # the actuators' torque on each degree of freedom
    collisions: list[tuple[int, str]] = field(default_factory=list)  # the step at which each began
    broke: str = ""  # what became non-finite, which ends the episode


def conditions(robot: Robot, reference: Reference, settings: Json, seed: int | None) -> Conditions:
    model, steps = robot.model, len(reference.times)
    sizes = {
        name: settings[name] * (seed is not None) for name in ("mass", "damping", "decay", "noise", "push")
    }
    # A stream for each, so that turning one off leaves the others as they were.
    mass, damping, decay, noise, push = np.random.default_rng(seed or 0).spawn(5)
    strength = _FULL_PUSH * model.dof_M0[robot.dofs]
    strength[robot.driven] = np.minimum(strength[robot.driven], abs(robot.torques).max(axis=1))
    pushes = []
    for index in range(_PUSHES if sizes["push"] else 0):
        leg = reference.legs[index % len(reference.legs)]
        first = int(leg.start + (leg.stop - leg.start) * push.uniform(0.1 + 0.2 * index, 0.3 + 0.2 * index))
        window = slice(first, first + max(1, round(_PUSH_SECONDS / reference.times[1])))
        pushes.append((window, sizes["push"] * strength * push.uniform(-1, 1, len(strength))))
    spread = sizes["noise"] * np.repeat([1, _VELOCITY_NOISE], [model.nq, model.nv])
    return Conditions(
        seed,
        masses=1 + sizes["mass"] * mass.uniform(-1, 1, model.nbody),
        damping=1 + sizes["damping"] * damping.uniform(-1, 1, model.nv),
        decay=sizes["decay"] * decay.uniform(),
        delay=(seed or 0) % (settings["delay"] + 1),  # so that a few seeds in a row have every delay
        noise=spread * noise.standard_normal((steps, len(spread))),
        pushes=pushes,
    )


def ask(wire: Wire, question: Array, sizes: tuple[int, ...], when: str) -> Array:
    try:
        wire.send(QUESTION, question.tobytes())
        body = wire.receive()[1]
    except Hangup:
        raise Stopped from None
    if len(body) / 8 not in sizes:
        raise Stopped(f"It returned {len(body) // 8} values, and must return {when}.")
    return np.frombuffer(body)


def simulate(
    wire: Wire, robot: Robot, reference: Reference, contacts: Contacts, given: Conditions
) -> Episode:
    model = copy.copy(robot.model)
    model.body_mass *= given.masses
    model.body_inertia *= given.masses[:, None]
    model.dof_damping *= given.damping
    mujoco.mj_setConst(model, mujoco.MjData(model))
    data, steps = robot.at_start(model), len(reference.times)
    every = round(robot.period / model.opt.timestep)
    lag = every * given.delay

    begin(wire, robot, reference)
    questions = np.column_stack([reference.times, reference.q, reference.v, reference.a, given.noise])
    sensed, sizes = questions[:, -model.nq - model.nv :], (len(robot.controls), model.nu)
    wanted = f"{sizes[0]}: one for each of {', '.join(robot.names[place] for place in robot.driven) or 'the actuators'}"
    episode = Episode(
        given, np.zeros(sensed.shape), np.tile(robot.ctrl, (steps, 1)), np.zeros((steps, model.nv))
    )
    states, commands, forces = episode.states, episode.commands, np.zeros((steps, model.nv))
    for window, torque in given.pushes:
        forces[window, robot.dofs] += torque
    qpos, qvel, ctrl, applied, actuated = (
        data.qpos,
        data.qvel,
        data.ctrl,
        data.qfrc_applied,
        data.qfrc_actuator,
    )
    (low, high), nq, blown_up = robot.commands.T.copy(), model.nq, data.warning.number[_BLOWN_UP]
    touching: set[str] = set()

    # The judge sees every step of the physics, however seldom the controller is called.
    for step in range(steps):
        states[step, :nq], states[step, nq:] = qpos, qvel
        if not step % every:
            sensed[step] += states[step]
            try:
                answer = ask(wire, questions[step], sizes, wanted)
            except Stopped as stop:
                raise Stopped(
                    f"The controller stopped at t={reference.times[step]:.3f} s. {stop}".strip()
                ) from None
            commands[step : step + every, robot.controls if len(answer) == sizes[0] else slice(None)] = answer
            if not abs(answer).max() < mujoco.mjMAXVAL:  # MuJoCo would take any more as zero
                return _cut(episode, step, "the command")
        if step >= lag:
            np.minimum(np.maximum(commands[step - lag], low), high, out=ctrl)
        if given.decay and not step % _DECAY_STEPS:
            _weaken(model, robot.model, 1 - given.decay * step / steps)
        applied[:] = forces[step]
        mujoco.mj_step(model, data)
        if blown_up.any():
            return _cut(episode, step, "the simulation")
        if data.ncon or touching:
            now = contacts.collisions(data)
            episode.collisions += [(step, pair) for pair in sorted(now - touching)]
            touching = now
        episode.delivered[step] = actuated
    return episode


def begin(wire: Wire, robot: Robot, reference: Reference) -> Json:
    """Have a fresh controller made, which is not told the seed. The result is each value's place in a question."""
    count, model = len(robot.joints), robot.model
    wanted, state = 1 + np.arange(3 * count).reshape(3, count), 1 + 3 * count + np.arange(model.nq + model.nv)
    qpos, qvel = np.split(state, [model.nq])
    layout = {"t": 0, "q": qpos[robot.positions], "v": qvel[robot.dofs], "qpos": qpos, "qvel": qvel}
    layout |= dict(zip(("target", "target_v", "target_a"), wanted, strict=True))
    constants = {"dt": robot.period, "limit": abs(robot.commands[robot.controls]).min(axis=1).tolist()}
    if not np.ptp(reference.q, axis=0).any():
        constants["target"] = reference.q[0].tolist()
    wire.send(BEGIN, json.dumps(robot.opening("controller", layout, **constants)).encode())
    return layout


def _weaken(model: Any, nominal: Any, left: float) -> None:
    """A servo that is saturated weakens too."""
    linear = nominal.actuator_gaintype == int(mujoco.mjtGain.mjGAIN_FIXED)
    for name in ("actuator_gainprm", "actuator_biasprm", "actuator_forcerange"):
        getattr(model, name)[linear] = left * getattr(nominal, name)[linear]
    model.jnt_actfrcrange = left * nominal.jnt_actfrcrange


def _cut(episode: Episode, step: int, broke: str) -> Episode:
    """The robot stays where it was, so that every episode has the same length."""
    episode.states[step:], episode.commands[step:], episode.delivered[step:] = (
        episode.states[step],
        np.nan,
        np.nan,
    )
    episode.broke = broke
    return episode
