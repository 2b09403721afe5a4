"""Autodiff, rigid-body dynamics and optimal control, on the user's own C++ functions."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from nbsolve.packs import Pack


def register(api: Pack) -> None:
    from nbsolve.packs.cpp.numerics.derivatives import Jacobian, Tape
    from nbsolve.packs.cpp.numerics.lqr import Lqr
    from nbsolve.packs.cpp.numerics.mpc import Mpc
    from nbsolve.packs.cpp.numerics.rnea import Rnea

    api.check(Tape)
    api.check(Jacobian)
    api.check(Rnea, requires=["pinocchio"])
    api.check(Lqr, requires=["crocoddyl"])
    api.check(Mpc)
