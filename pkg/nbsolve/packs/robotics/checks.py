"""The checks. Their fields are the settings that a user writes."""

import ast
import os
import re
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from nbsolve.packs import (
    Check,
    Edits,
    Json,
    Task,
    ToolError,
    Trial,
    Trials,
    UsageError,
    Verdict,
    denial,
    located,
    read_text,
    trimmed,
)
from nbsolve.packs.robotics.definition import definition
from nbsolve.packs.robotics.exchange import exchange

Size = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Share = Annotated[float, Field(ge=0, lt=1)]
Seeds = Annotated[int, Field(ge=0, le=100)]

_SEEDS = 5
_VARIATIONS = {"mass": 0.15, "damping": 0.3, "decay": 0.15, "noise": 0.001, "delay": 3, "push": 0.15}
_REMOTE = "The simulator talks to your code through pipes, so it needs a sandbox on this machine."
_BLIND = "The controller does not ask for the target. If it has one built in, give the same as target=."
_MAX_TRAJECTORY_BYTES = 20_000_000
_INCLUDE = re.compile(r"""<(?:include|model)\s[^>]*?\bfile\s*=\s*["']([^"']+)""")


@dataclass(kw_only=True, eq=False)
class Simulated(Check):
    """The user's code answers the simulator's questions, from another sandbox."""

    role: ClassVar[str]  # the setting that names the code

    task: Task
    model: str
    joints: tuple[str, ...] = ()
    start: str = ""
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0

    def __post_init__(self) -> None:
        if not hasattr(os, "mkfifo"):
            raise UsageError("The robotics checks need named pipes, which Windows lacks. Use WSL.")
        self.settings: Json = {
            each.name: getattr(self, each.name) for each in fields(self) if each.name != "task"
        }
        model = self._file("model", self.model)
        if not any(map(model.is_relative_to, (self.task.root, *self.task.read))):
            raise UsageError(f"The model is outside the workspace. Give --read {model.parent}.")
        self.settings["model"] = self._spelt(model)
        self.trusted = [self._spelt(path) for path in _parts(model) if path.is_relative_to(self.task.root)]

        path, _, self._object = self.settings[self.role].partition(":")
        self._is_notebook = path.endswith(".ipynb")
        if self._is_notebook and not self._object:
            raise UsageError(f"Name the {self.role} in the notebook: {self.role}={path}:NAME.")
        try:
            ast.parse(self._object or "unnamed", mode="eval")
        except SyntaxError:
            raise UsageError(f"{self._object} must be a name or a call, such as PD(kp=40).") from None
        if not path.endswith((".py", ".ipynb")):
            stem = path.replace(".", "/")
            path = (
                package if (self.task.root / (package := f"{stem}/__init__.py")).is_file() else f"{stem}.py"
            )
        file = located(path, self.task.root)
        if not file.is_relative_to(self.task.root):
            raise UsageError(f"{self.role}={path} must be a Python file in the workspace.")
        self.source = self._spelt(file)

    def run(self, trials: Trials, edits: Edits, seconds: float, thorough: bool = True) -> Verdict:
        if trials.sandbox.remote:
            return Verdict("could not run", _REMOTE)
        if self.source not in trials.workspace.files(edits) and not (self.task.root / self.source).is_file():
            forms = f"{self.role}= is FILE.py:NAME, or NOTEBOOK.ipynb:NAME once it is saved."
            return Verdict("failed", f"There is no file {self.source}. {forms}")
        try:
            text = self.defined(trials.workspace.read(self.source, edits)) if self._is_notebook else None
        except (ToolError, SyntaxError) as error:
            return Verdict("failed", f"{self.source} cannot be read: {error}")
        code = {"code": f"{self.source}:{self._object}", "text": text}
        order = {"role": self.role, "settings": self.settings, "thorough": thorough}
        called, judged = exchange(trials, edits, seconds, code, order)
        report = judged.report or {
            "unusable": f"{trimmed(judged.output)}\nThe simulator failed. {judged.ending}"
        }
        if "unusable" in report:
            reason = report["unusable"].strip()
            return denial(trials.oracle, reason) or Verdict("failed" if edits else "could not run", reason)
        if "stopped" in report:
            return _stopped(trials, edits, called, report["stopped"])
        asked, faults = (called.report or {}).get("asked", ["target"]), tuple(report.get("faults", ()))
        blind = self.role == "controller" and not (report["passed"] or "target" in asked or "error" in asked)
        return Verdict(
            "passed" if report["passed"] else "failed",
            f"{_BLIND}\n{report['detail']}" if blind else report["detail"],
            weaknesses=tuple(report.get("weaknesses", ())),
            doubts=faults * report["passed"],
            diagnosis=f"Other gains would only hide this. {faults[0]}" if faults else "",
            asserted=True,
            metrics=report["metrics"],
            artifacts=report.get("artifacts", {}),
            plots=report["plots"],
        )

    def defined(self, text: str) -> str:
        """The lines of the source's `text` that define the code under test, each where it was."""
        return definition(text, self._object, self._is_notebook) if self._object else text

    def _file(self, setting: str, name: str) -> Path:
        if not (path := located(name, self.task.root)).is_file():
            raise UsageError(f"{setting}={name} is not a file.")
        return path

    def _spelt(self, path: Path) -> str:
        root = self.task.root
        return (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()


@dataclass(kw_only=True, eq=False)
class Track(Simulated):
    role = "controller"

    controller: str
    target: str = ""
    ramp: Size | None = None
    trajectory: str = ""
    duration: Positive | None = None
    rate: Positive | None = None
    drive: Literal["model", "torque"] = "model"
    passive: str = ""
    armature: Size = 0
    # The gates.
    limit: str = ""
    touch: tuple[str, ...] = ()
    collisions: bool = True
    # The most that each metric may be.
    rmse: Positive | None = None
    tail_rmse: Positive | None = None
    final_error: Positive | None = None
    final_velocity: Positive | None = None
    settling_time: Positive | None = None
    overshoot: Positive | None = None
    # With no seeds, there is one episode on the model as it is.
    seeds: Seeds = 0
    pass_rate: Annotated[float, Field(gt=0, le=1)] = 1
    mass: Share | None = None
    damping: Share | None = None
    decay: Share | None = None
    noise: Size | None = None
    delay: Annotated[int, Field(ge=0, le=1000)] | None = None
    push: Size | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        given = {name: self.settings[name] for name in _VARIATIONS if self.settings[name] is not None}
        self.seeds = self.seeds or (_SEEDS if given else 1 if self.seed else 0)
        self.settings |= {**_VARIATIONS, **given, "seeds": self.seeds}
        if self.trajectory:
            if self.target or self.ramp is not None:
                raise UsageError("Give either trajectory=, or target= and ramp=.")
            self._read_trajectory()

    def _read_trajectory(self) -> None:
        """It is passed on as text, since a hidden one is where no sandbox can read it."""
        name, _, function = self.trajectory.partition(":")
        path = self._file("trajectory", name)
        if path.stat().st_size > _MAX_TRAJECTORY_BYTES:
            raise UsageError(f"{name} is over {_MAX_TRAJECTORY_BYTES // 10**6} MB.")
        if (path.suffix == ".py") != bool(function):
            raise UsageError("trajectory= is a CSV file, or FILE.py:FUNCTION.")
        self.settings["trajectory"] = (
            f"{self._spelt(path) if path.is_relative_to(self.task.root) else path.name}:{function}"
        )
        self.settings["trajectory_text"] = read_text(path, "replace")
        if self._spelt(path) != self.source:
            self.held_back = [path]
            if path.is_relative_to(self.task.root):
                self.trusted = [*self.trusted, self._spelt(path)]


@dataclass(kw_only=True, eq=False)
class Robust(Track):
    seeds: Seeds = _SEEDS


@dataclass(kw_only=True, eq=False)
class InverseKinematics(Simulated):
    role = "solver"

    solver: str
    site: str = ""
    match: Literal["position", "orientation", "pose"] = "position"
    points: Annotated[int, Field(ge=1, le=10_000)] = 20
    position_error: Positive = 0.001
    angle_error: Positive = 0.01


def _stopped(trials: Trials, edits: Edits, called: Trial, where: str) -> Verdict:
    report = called.report or {"error": f"{trimmed(called.output)}\n{called.ending}"}
    if "lacks" in report and not edits:
        return Verdict("could not run", str(report["lacks"]))
    error = trials.tidy(str(report.get("error", ""))).strip()
    return denial(trials, error) or Verdict("failed", trimmed(f"{where}\n{error}"))


def _parts(model: Path) -> list[Path]:
    """A model's file, and those that it includes."""
    found = [model]
    for path in found:
        for name in _INCLUDE.findall(read_text(path, "replace")):
            places = {(folder / name).resolve() for folder in (model.parent, path.parent)}
            found += [place for place in places if place.is_file() and place not in found]
    return found
