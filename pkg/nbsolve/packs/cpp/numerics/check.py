"""What all of these checks do: build a unit on the user's function, and measure it in every way."""

import re
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from math import prod
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from nbsolve.packs import Check, Edits, Json, Task, ToolError, Trials, UsageError, Verdict, trimmed
from nbsolve.packs.cpp.builds import Build, built
from nbsolve.packs.cpp.guards import evasion
from nbsolve.packs.cpp.numerics import coverage, plots, taping, units
from nbsolve.packs.cpp.numerics.comparing import Comparison, Names, Truth
from nbsolve.packs.cpp.numerics.driver import Array, Driver, Stopped
from nbsolve.packs.cpp.numerics.units import Symbol, Unit
from nbsolve.packs.cpp.recipe import PROGRAM

MAX_ENTRIES = 400_000  # samples x results x inputs
WRITTEN = "your Jacobian"
Shapes = Sequence[tuple[int, ...]]


@dataclass
class Program:
    unit: Unit
    build: Build
    driver: Driver


@dataclass
class Measured:
    """By method. Each array is by sample, row and column."""

    values: dict[str, Array] = field(default_factory=dict)
    jacobians: dict[str, Array] = field(default_factory=dict)
    stored: dict[str, Array] = field(default_factory=dict)
    untapeable: str = ""
    weaknesses: list[str] = field(default_factory=list)


@dataclass(kw_only=True, eq=False)
class Numerical(Check):
    task: Task
    function: str = ""
    jacobian: str = ""
    samples: Annotated[int, Field(ge=2, le=1000)] = 32
    seed: Annotated[int, Field(ge=0)] = 0
    tolerance: Annotated[float, Field(gt=0, lt=1)] = 1e-6
    tapes: Literal["codegen", "cppad", "none"] = "codegen"
    branches: Literal["none", "steady", "any"] = "none"
    include: tuple[str, ...] = ()
    sources: tuple[str, ...] = ()
    link: tuple[str, ...] = ()
    headers: ClassVar[Sequence[str]] = units.CPPAD

    def __post_init__(self) -> None:
        self._libraries = units.Libraries(self.headers)
        self._function, self._jacobian = self._symbol(self.function), self._symbol(self.jacobian)
        self._include = [units.named(each, self.task, "folder") for each in self.include]
        self._sources = [units.named(each, self.task, "file") for each in self.sources]
        if odd := [each for each in self.link if not re.fullmatch(r"\w[\w.+-]*(?<!\.a)(?<!\.so)", each)]:
            raise UsageError(f"link= takes a library's name, such as gsl for libgsl.so, not {odd[0]}.")

    def run(self, trials: Trials, edits: Edits, seconds: float) -> Verdict:
        if objection := evasion(trials, edits):
            return Verdict("failed", objection)
        try:
            with np.errstate(all="ignore"):
                return self._judge(trials, edits, seconds)
        except Stopped as stopped:
            return stopped.verdict

    @abstractmethod
    def _judge(self, trials: Trials, edits: Edits, seconds: float) -> Verdict: ...

    def _symbol(self, text: str) -> Symbol | None:
        return Symbol.of(text, self.task) if text else None

    def _plain(self, trials: Trials, edits: Edits, function: Symbol, jacobian: Symbol | None = None) -> Unit:
        """On `double` alone."""

        def callee(symbol: Symbol) -> str:
            return symbol.name + (
                "<double>" if (symbol.is_template(symbol.text or _text(trials, edits, symbol.path))) else ""
            )

        unit = Unit(["values(nbsolve_plain)", "around(nbsolve_plain)"], [function])
        unit = unit.also(definition=units.on_scalar("nbsolve_plain", "double", callee(function)))
        if jacobian:
            definition = units.as_jacobian("nbsolve_written", callee(jacobian))
            unit = unit.also("written(nbsolve_written)", definition=definition, symbol=jacobian)
        return unit

    def _unit(self, trials: Trials, edits: Edits, is_timed: bool = False) -> Unit:
        function = self._function
        assert function
        unit = self._plain(trials, edits, function, self._jacobian)
        if self._jacobian and not is_timed:
            unit = unit.also("coverage(__gcov_dump)", definition='extern "C" void __gcov_dump();')
        is_template = function.is_template(_text(trials, edits, function.path))
        if self.tapes == "none" or (self._jacobian and not is_template):
            return unit
        if not is_template:
            remedy = "Declare it as `template <class T>`, with T for each scalar that depends on its inputs"
            raise Stopped(f"{function.path}: `{function.name}` has a fixed scalar type. {remedy}.")
        steps = {"Taped": ["record(nbsolve_Taped)", "sites()", "cppad()"]}
        if self.tapes == "codegen":
            steps["Generated"] = [units.generating("nbsolve_Generated", is_timed), "codegen()"]
        for scalar, commands in steps.items():
            callee = f"{function.name}<nbsolve::{scalar}>"
            unit = unit.also(
                *commands, definition=units.on_scalar(f"nbsolve_{scalar}", f"nbsolve::{scalar}", callee)
            )
        return unit

    @contextmanager
    def _started(
        self,
        trials: Trials,
        edits: Edits,
        seconds: float,
        unit: Unit,
        shapes: Shapes,
        outputs: int,
        columns: int = 0,
    ) -> Iterator[Program]:
        recipe = self._libraries.recipe(trials, unit, self._include, self._sources, self.link)
        with built(trials, edits, recipe) as build:
            if build.failure:
                errors = [each for each in build.diagnostics if each.severity == "error"]
                if detail := taping.of_signature(errors):
                    raise Stopped(replace(build.failure, detail=detail))
                if taping.blame_scalars(errors):
                    detail = taping.of_errors(errors, partial(_line, trials, edits))
                    raise Stopped(replace(build.failure, detail=detail))
                raise Stopped(build.failure)
            with build.start(PROGRAM) as process:
                driver = Driver(process, seconds, trials.tick)
                driver.ask("layout", [outputs, columns or sum(map(prod, shapes)), *np.ravel(shapes)])
                yield Program(unit, build, driver)

    def _measure(
        self, trials: Trials, edits: Edits, program: Program, points: Array, rows: int = 0, columns: int = 0
    ) -> Measured:
        unit, driver, found = program.unit, program.driver, Measured()
        if unit.uses("values"):
            found.values["double"] = driver.ask_each("values", points, rows or None)[..., None]
            rows = found.values["double"].shape[1]
        count, size = points.shape
        if not 0 < count * rows * size <= MAX_ENTRIES:
            many = f"{count} samples of {rows} results and {size} inputs"
            raise Stopped(
                Verdict("could not run", f"{many} are not 1 to {MAX_ENTRIES:,} entries: set samples=.")
            )
        if unit.uses("written"):
            answers = driver.ask_each("written", points, 2 * rows * (columns or size))
            found.jacobians[WRITTEN], stored = answers.reshape(count, 2, rows, -1).swapaxes(0, 1)
            found.stored = {WRITTEN: stored} if stored.any() else {}
        if unit.uses("coverage"):
            driver.ask("coverage")
            found.weaknesses += coverage.unreached(program.build, partial(_line, trials, edits))

        def replay(method: str) -> None:
            answers = driver.ask_each(method.lower(), points, rows * (1 + 2 * size))
            found.values[method] = answers[:, :rows, None]
            dense, sparse = answers[:, rows:].reshape(count, 2, rows, size).swapaxes(0, 1)
            found.jacobians |= {f"{method} dense": dense, f"{method} sparse": sparse}

        if unit.uses("record"):
            driver.ask_each("record", points[::-1])  # the tape that stays is the first point's
            driver.ask("sites")
            exits = taping.exits(driver.remarks, program.build.tidy)
            allowed = [each for each in exits if each.is_allowed(self.branches)]
            if places := dict.fromkeys(each.place for each in allowed):
                found.weaknesses.append(f"The tape keeps one side of the branch at {', '.join(places)}.")
            if faults := [each for each in exits if each not in allowed]:
                found.untapeable = taping.of_exits(faults, partial(_line, trials, edits))
                if self._jacobian:
                    found.untapeable += " With tapes=none, only your Jacobian is checked."
            replay("CppAD")
        if unit.uses("generate") and not found.untapeable:
            driver.ask("generate", points[0])
            replay("CodeGen")
        return found

    def _compared(
        self, found: Measured, names: Names, points: Array, values: Truth, slopes: Truth | None
    ) -> Verdict:
        """Derivatives matter only once the values are right."""
        compared = Comparison(replace(names, columns=("",)), points, values, found.values, self.tolerance, {})
        slopes = slopes if found.jacobians else None
        if slopes and not compared.faults:
            names = replace(names, form="J[{i},{j}] = d{row}/d{column}")
            compared = Comparison(names, points, slopes, found.jacobians, self.tolerance, found.stored)
        metrics: Json = {
            "samples": len(points),
            "wrong_entries": len(compared.faults),
            "max_error": compared.worst,
        }
        verdict = Verdict("failed", metrics=metrics, plots=plots.of_comparison(compared))
        if compared.faults:
            detail = "\n".join(filter(None, (compared.diagnosis, found.untapeable)))
            return replace(verdict, detail=detail, artifacts={"table": compared.table})
        if found.untapeable:
            return replace(verdict, detail=found.untapeable)
        if slopes and slopes.unsure(precision=0.1) > 0.5:
            remedy = "set low= and high= to where the function is smooth"
            return replace(verdict, detail=f"Finite differences are too rough to judge it: {remedy}.")
        if slopes and (unsure := slopes.unsure(precision=1e-3)) > 0.05:
            found.weaknesses.append(f"Finite differences judge {unsure:.0%} of the entries only roughly.")
        agreed = f"{', '.join(compared.found)}: within {compared.worst:.1g} of {compared.truth.source}"
        detail = f"{agreed}, at {len(points)} inputs."
        return replace(verdict, outcome="passed", detail=detail, weaknesses=tuple(found.weaknesses))


def consult(trials: Trials, seconds: float, refusal: str, **order: object) -> Json:
    """A step of `oracle`."""
    trial = trials.oracle.job("nbsolve.packs.cpp.numerics.oracle", {}, seconds, {}, **order)
    if trial.report is None or "error" in trial.report:
        why = trial.report["error"] if trial.report else trial.ending
        raise Stopped(Verdict("could not run", f"{trimmed(trial.output)}\n{refusal}: {why}".strip()))
    return trial.report


def _text(trials: Trials, edits: Edits, path: str) -> str:
    with suppress(ToolError):  # the compiler says what is wrong with the file
        return trials.workspace.peek(trials.workspace.name(path), edits)
    return ""


def _line(trials: Trials, edits: Edits, path: str, number: int) -> str:
    return "".join(_text(trials, edits, path).split("\n")[number - 1 : number]).strip()[:200]
