"""Which contacts are collisions."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any

import mujoco
import numpy as np

from nbsolve.packs.robotics.simulator import Unusable
from nbsolve.packs.robotics.simulator.robot import Json, Robot


class Contacts:
    def __init__(self, robot: Robot, settings: Json) -> None:
        self._robot, self._touch, self._counted = robot, set(settings["touch"]), settings["collisions"]
        model = self._model = robot.model
        named = {
            robot.name(kind, each) for kind in ("geom", "body") for each in range(getattr(model, f"n{kind}"))
        }
        if unknown := self._touch - named:
            raise Unusable(f"touch={min(unknown)} is no geom or body of the model.")
        # For each body, the nearest at or above it that a tracked joint moves; 0 if there is none.
        self._mover, tracked = [0] * model.nbody, set(model.jnt_bodyid[robot.joints].tolist())
        for body in range(1, model.nbody):
            self._mover[body] = body if body in tracked else self._mover[model.body_parentid[body]]
        self._trees = set(model.body_treeid[list(tracked)].tolist())
        self._judged = cache(self._judge)
        self.resting: set[str] = set()
        self.resting = self.collisions(robot.at_start(model))

    def are_possible(self) -> bool:
        model, flags = self._model, mujoco.mjtDisableBit
        ours = np.isin(model.body_treeid[model.geom_bodyid], list(self._trees))
        solid = model.npair or (model.geom_contype | model.geom_conaffinity)[ours].any()
        return bool(
            solid and not model.opt.disableflags & (int(flags.mjDSBL_CONTACT) | int(flags.mjDSBL_CONSTRAINT))
        )

    def collisions(self, data: Any) -> set[str]:
        """Each as "one and other", less those that were there at the start. Within its margin, a geom pushes."""
        contact = data.contact
        found = {self._judged(*pair) for pair in contact.geom[contact.dist < contact.includemargin].tolist()}
        return found - self.resting - {""}

    def _judge(self, *geoms: int) -> str:
        model, name = self._model, self._robot.name
        if not self._counted or min(geoms) < 0:  # cloth and rope have no geoms
            return ""
        bodies = model.geom_bodyid[list(geoms)].tolist()
        ours = [body for body in bodies if model.body_treeid[body] in self._trees]
        names = [(name("geom", geom), name("body", body)) for geom, body in zip(geoms, bodies, strict=True)]
        # The fingers of a gripper that is not tracked may meet.
        within = len(ours) == 2 and self._mover[ours[0]] == self._mover[ours[1]]
        if not ours or within or self._touch & {*names[0], *names[1]} or self._is_footstep(geoms, ours[0]):
            return ""
        return " and ".join(sorted(pair[body != 0] for pair, body in zip(names, bodies, strict=True)))

    def _is_footstep(self, geoms: Sequence[int], body: int) -> bool:
        """A robot that is not fixed down stands on the ends of its limbs."""
        model = self._model
        on_floor = int(mujoco.mjtGeom.mjGEOM_PLANE) in model.geom_type[list(geoms)]
        is_end = self._mover[body] not in [
            self._mover[model.body_parentid[each]] for each in set(self._mover) if each
        ]
        return bool(self._robot.floats and on_floor and self._mover[body] and is_end)
