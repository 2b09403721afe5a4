"""What `cpp:lqr` and `cpp:mpc` share: a step function, a goal, and quadratic costs about it."""

from dataclasses import dataclass

import numpy as np

from nbsolve.packs import UsageError
from nbsolve.packs.cpp.numerics.comparing import Names
from nbsolve.packs.cpp.numerics.derivatives import Jacobian, Numbers, sized


@dataclass(kw_only=True, eq=False)
class Control(Jacobian):
    """`function(x, u)` gives the next state."""

    goal: Numbers = (0,)
    hold: Numbers = (0,)
    q: Numbers = (1,)
    r: Numbers = (0.1,)

    def __post_init__(self) -> None:
        super().__post_init__()
        if [columns for _, columns in self._shapes] != [1, 1]:
            raise UsageError("inputs= takes the sizes of the state and the control, such as 4,1.")
        if min(self.q, default=0) < 0 or min(self.r, default=0) <= 0:
            raise UsageError("The weights q= must be at least 0, and r= above 0.")
        if not self.jacobian and self.tapes != "codegen":
            raise UsageError(
                "The derivatives to substitute come from jacobian=FILE:NAME, or from tapes=codegen."
            )
        (self._nx, _), (self._nu, _) = self._shapes
        self.outputs = self._nx
        self._goal = np.concatenate([sized(self.goal, self._nx, "goal"), sized(self.hold, self._nu, "hold")])
        self._weights = np.concatenate([sized(self.q, self._nx, "q"), sized(self.r, self._nu, "r")])

    def _names(self, rows: int) -> Names:
        inputs = [*(f"x[{index}]" for index in range(rows)), *(f"u[{index}]" for index in range(self._nu))]
        return Names(inputs, [f"next[{index}]" for index in range(rows)], inputs)
