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
}
# With a default, these are more likely the code's own numbers: a mass, a bandwidth, a limit that is under test.
_OWN_WORDS = "m d e r p n x omega rate speed period current angle"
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
        "obs": "observation state",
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
    if role == "controller":
        _disambiguate(found)
    return found


def is_own(parameter: str, meaning: str) -> bool:
    """Whether a parameter that has a default keeps it."""
    return meaning in ("limit", "ranges") or parameter.lower() in _OWN_WORDS.split()


def _disambiguate(found: dict[str, str]) -> None:
    """A `d` stands for "dot" or for "desired", and `x` for a position or the state. The other names say which."""

    def others(name: str) -> list[str]:
        return [meaning for other, meaning in found.items() if other != name]

    found.pop("qdd", None)  # an acceleration, and none is sensed
    for name in sorted(found, key=lambda name: "_" not in name):
        if _plain(name) in ("qd", "xd", "thetad"):
            is_free = not {"target", "error"} & set(others(name))
            found[name] = "target" if is_free and ("_" in name or "v" in others(name)) else "v"
    if "x" in found and not {"q", "v", "target", "error"} & set(others("x")):
        found["x"] = "obs"


def _plain(name: str) -> str:
    return name.replace("_", "").lower()
