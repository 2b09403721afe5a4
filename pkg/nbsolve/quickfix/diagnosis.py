"""Explains errors that a quick fix cannot mend."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Diagnosis:
    text: str  # one or two lines for the user
    external: bool  # no change to the code can mend it


def diagnose(error: BaseException, namespace: Mapping[str, object]) -> Diagnosis | None:
    if isinstance(error, ModuleNotFoundError) and error.name and "." not in error.name:
        return Diagnosis(f"`{error.name}` is not installed.", external=True)
    if isinstance(error, FileNotFoundError) and error.filename:
        return Diagnosis(f"There is no file `{error.filename}`.", external=True)
    return None
