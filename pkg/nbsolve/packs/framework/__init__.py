"""Checks for training and systems code."""

from nbsolve import packs


def register(api: "packs.Pack") -> None:
    from nbsolve.packs.framework.lifecycle import Lifecycle
    from nbsolve.packs.framework.resume import Resume
    from nbsolve.packs.framework.transition import Transition

    api.check(Resume, requires=["torch", "numpy"])
    api.check(Transition, requires=["torch", "numpy"])
    api.check(Lifecycle)
