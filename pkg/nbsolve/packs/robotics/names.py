"""What the parameters of a controller or a solver may be called. Case and underscores do not matter."""

from __future__ import annotations

from collections.abc import Sequence


def _wanted(quantities: str) -> str:
    """`q_ref`, `target_velocity`, `ddq_d` and the like."""
    words = ["ref", "reference", "des", "desired", "target", "targets", "goal", "setpoint", "cmd"]
    pairs = (f"{word}{each} {each}{word} {each}d" for word in words for each in quantities.split())
    return " ".join(pairs)


_POSITION = "q qpos pos position positions theta angle angles x jointpos jointpositions jointangles"
_VELOCITY = (
    "v dq qd qdot qvel vel velocity velocities omega dtheta thetadot xdot dx speed rate jointvel "
    "jointvelocities angularvelocity"
)
_ACCELERATION = "a acc accel acceleration ddq qdd qddot qacc"
_MODEL = {
    "n": "ndof dof dofs njoints numjoints",
    "names": "jointnames",
    "ranges": "jointranges jointlimits",
    "model": "m mjmodel",
    "data": "d mjdata",
    "obs": "observation state",
}
_SPELLINGS = {
    "controller": {
        "t": "time now",
        "q": f"{_POSITION} measured measurement current",
        "v": _VELOCITY,
        "target": f"ref reference desired goal setpoint r {_wanted(_POSITION)}",
        "target_v": _wanted(_VELOCITY),
        "target_a": _wanted(_ACCELERATION),
        "error": "e err",
        "dt": "timestep period",
        "limit": "limits torquelimit torquelimits maxtorque taumax umax",
        **_MODEL,
    },
    "solver": {
        "position": f"pos p xyz point target goal {_wanted('pos position xyz')}",
        "x": "",
        "y": "",
        "z": "",
        "quaternion": f"quat orientation {_wanted('quat quaternion orientation')}",
        "rotation": f"rot r matrix {_wanted('rot rotation')}",
        "start": "q q0 qinit qstart guess initial",
        "site": "sitename frame",
        **_MODEL,
    },
}


def known(role: str) -> list[str]:
    return list(_SPELLINGS[role])


def meanings(role: str, parameters: Sequence[str]) -> dict[str, str]:
    """For each parameter whose name is known, the value that it asks for."""
    table = {
        _plain(spelling): meaning
        for meaning, spellings in reversed(_SPELLINGS[role].items())  # `qd` is first of all a velocity
        for spelling in (meaning, *spellings.split())
    }
    found = {name: table[_plain(name)] for name in parameters if _plain(name) in table}
    if list(found.values()).count("v") > 1:  # beside another velocity, it is "q desired"
        found.update({name: "target" for name in found if _plain(name) == "qd"})
    return found


def _plain(name: str) -> str:
    return name.replace("_", "").lower()
