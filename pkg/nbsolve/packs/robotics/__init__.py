"""Controllers and inverse kinematics, judged by MuJoCo."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from nbsolve.packs import Pack


def register(api: Pack) -> None:
    from nbsolve.packs.robotics.checks import InverseKinematics, Robust, Track
    from nbsolve.packs.robotics.tuning import gain_tuning

    api.check(Track)
    api.check(Robust)
    api.check(InverseKinematics, name="ik")
    api.source(gain_tuning)
