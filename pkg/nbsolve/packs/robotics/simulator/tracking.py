"""Runs a controller in closed loop on each seed, and judges it."""

from __future__ import annotations

import numpy as np

from nbsolve.packs.robotics.simulator import Unusable, diagnosis, law, plots
from nbsolve.packs.robotics.simulator.contacts import Contacts
from nbsolve.packs.robotics.simulator.episode import Stopped, conditions, simulate
from nbsolve.packs.robotics.simulator.judging import Judged, limits_of
from nbsolve.packs.robotics.simulator.loading import passive_joints
from nbsolve.packs.robotics.simulator.motion import motion
from nbsolve.packs.robotics.simulator.reference import Reference, reference
from nbsolve.packs.robotics.simulator.robot import Json, Robot, numbers
from nbsolve.packs.robotics.wire import Wire

_MAX_VALUES = 20_000_000  # that all the episodes record
_MAX_FAULTS = 3


def track(wire: Wire, settings: Json, thorough: bool) -> Json:
    loading = {"path": settings["model"]} | {
        name: settings[name] for name in ("drive", "passive", "armature", "collisions", "rate")
    }
    robot = Robot(loading, settings["joints"], settings["start"])
    if settings["limit"]:
        if not (robot.driven and robot.motors.all()):
            raise Unusable(
                "limit= is for motors on joints. To replace the model's servos, give drive=torque."
            )
        robot.restrict(abs(numbers(settings["limit"], len(robot.driven), "limit")))
    path = reference(robot, settings)
    contacts, limits = Contacts(robot, settings), limits_of(robot, path, settings)
    if len(path.times) * (robot.model.nq + robot.model.nv) * settings["seeds"] > _MAX_VALUES:
        raise Unusable(f"The episodes would record over {_MAX_VALUES:,} values. Lower seeds= or duration=.")

    episodes = []
    for seed in range(settings["seed"], settings["seed"] + settings["seeds"]) or [None]:
        try:
            episode = simulate(wire, robot, path, contacts, conditions(robot, path, settings, seed))
        except Stopped as stop:
            raise Stopped(f"Seed {seed}: {stop}" if seed is not None else str(stop)) from None
        episodes.append(Judged(robot, path, limits, episode))

    metrics, worst = diagnosis.summary(episodes), diagnosis.worst_of(episodes)
    passed = not metrics["safety_events"] and metrics["pass_rate"] >= settings["pass_rate"] - 1e-9
    # The inertia is in the command's units, as a gain is.
    inertias = robot.model.dof_M0[robot.dofs[robot.driven]][robot.motors] / abs(robot.gains[robot.motors])
    faults, excesses = law.examine(wire, robot, path) if thorough else ([], [])
    figures = [plots.tracking(worst), motion(worst)] if thorough else []
    return {
        "passed": passed,
        "detail": diagnosis.words(episodes, passed, faults[:_MAX_FAULTS]),
        "faults": faults[:_MAX_FAULTS],
        "metrics": metrics,
        "artifacts": {"table": diagnosis.table(episodes), "inertias": inertias.tolist()},
        "plots": figures + ([plots.seeds(episodes)] if thorough and len(episodes) > 1 else []),
        "weaknesses": [*faults[:_MAX_FAULTS], *excesses, *_gaps(robot, path, contacts, settings)],
    }


def _gaps(robot: Robot, path: Reference, contacts: Contacts, settings: Json) -> list[str]:
    """The gates that had nothing to hold the controller to."""
    bare = [robot.names[robot.driven[index]] for index in np.flatnonzero(np.isinf(robot.torques).all(axis=1))]
    loose = [robot.name("joint", joint) for joint in passive_joints(robot.model) if joint not in robot.joints]
    stays = np.allclose(path.q, robot.qpos[robot.positions]) and not settings["seeds"]
    gaps = {
        "It starts on its target and nothing disturbs it, so doing nothing may pass too.": stays,
        f"Nothing judges {', '.join(loose)}, which joints= leaves out.": loose,
        "The model sets no limit for some of its actuators.": not robot.driven
        and np.isinf(robot.commands).any(),
        f"The model sets no torque limit for {', '.join(bare)}.": bare,
        f"Contacts that are there at the start do not count: {'; '.join(sorted(contacts.resting))}.": contacts.resting,
        "Collisions were not looked for.": not settings["collisions"],
        "The model lets nothing collide with the robot.": settings["collisions"]
        and not contacts.are_possible(),
        "It ran on the model as it is. robotics:robust varies the conditions.": not settings["seeds"],
    }
    return [text for text, holds in gaps.items() if holds]
