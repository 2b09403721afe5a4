"""Checks for training and systems code."""

import sys
from pathlib import Path

from nbsolve import packs


def register(api: "packs.Pack") -> None:
    from nbsolve.packs.framework.lifecycle import Lifecycle
    from nbsolve.packs.framework.resume import Resume
    from nbsolve.packs.framework.transition import Transition

    # Only the project's Python needs torch. If that is another one, the first job finds out.
    is_ours = (
        not api.options.get("python")
        and packs.Python.find(api.root).executable.parent == Path(sys.executable).parent
    )
    api.check(Resume, requires=["torch", "numpy"] if is_ours else [])
    api.check(Transition, requires=["torch", "numpy"] if is_ours else ["numpy"])
    api.check(Lifecycle)
