"""An admin's rules. The server hands them to its kernels, terminals and workers in their environment."""

import json
import os
from dataclasses import dataclass, field
from typing import Any, Literal, Self, get_args

from nbsolve.errors import UsageError

VARIABLE = "NBSOLVE_SANDBOX_RULES"
VERSION = 1
BackEnd = Literal["bubblewrap", "landlock", "sandbox-exec", "podman", "docker", "e2b", "none"]


@dataclass(frozen=True)
class Rules:
    back_ends: list[BackEnd] = field(default_factory=lambda: list(get_args(BackEnd)))
    network: bool = True
    """Whether a user may let trials use it."""
    max_memory_mb: int | None = None
    max_seconds: int | None = None
    max_runs: int | None = None

    def __post_init__(self) -> None:
        for name in ("max_memory_mb", "max_seconds", "max_runs"):
            if (limit := getattr(self, name)) is not None and limit < 1:
                raise ValueError(f"{name} must be at least 1")

    @classmethod
    def current(cls) -> Self:
        """Rules that cannot be understood allow nothing."""
        if not (text := os.environ.get(VARIABLE)):
            return cls()
        try:
            handed: dict[str, Any] = json.loads(text)
            if handed["version"] != VERSION:
                raise UsageError("This nbsolve does not fit the server's: upgrade both.")
            if "problem" in handed:
                raise UsageError(handed["problem"])
            return cls(**handed["rules"])
        except (KeyError, TypeError, ValueError) as error:
            raise UsageError(f"The server's rules in {VARIABLE} cannot be read: {error!r}.") from None

    def allows(self, back_end: str) -> bool:
        """With no sandbox, nothing would keep trials off the network. E2B is reached through it."""
        kind = back_end.partition(":")[0]
        return kind in self.back_ends and (self.network or kind not in ("none", "e2b"))

    def require(self, back_end: str, network: bool = False) -> None:
        if network and not self.network:
            raise UsageError("This server's admin does not let trials use the network.")
        if not self.allows(back_end):
            how = "with no sandbox" if back_end == "none" else f"under {back_end}"
            raise UsageError(f"This server's admin does not let trials run {how}: see `nbsolve doctor`.")

    def seconds(self, wanted: float) -> float:
        return min(wanted, self.max_seconds or wanted)
