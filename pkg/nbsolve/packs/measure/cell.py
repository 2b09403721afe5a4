"""A faster cell must leave all that the slow one does, on the live variables and on others like them."""

import ast
import json
import math
import re
import secrets
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from types import ModuleType

from nbsolve.checks.guards import lost_asserts
from nbsolve.checks.observing import Unobserved, observed
from nbsolve.packs import CELL, Cell, Check, Edits, Json, Trials, Verdict, describe
from nbsolve.quickfix.code import Code
from nbsolve.strategies.mutations.site import Definition
from nbsolve.syntax import MAGIC
from nbsolve.trial.measure.likeness import Likeness, Portrait, library_of, opaque_in
from nbsolve.workspace.statements import Statement, base_name, needs_of, statements
from nbsolve.workspace.variables import Uncopyable

_ROWS, _MAX_NUMBERS, _LEAST_SIZE = 400, 8, 5
_LEAST_SECONDS, _PATIENCE = 20, 10
_LIVE, _MISSING = "the live variables", "missing values"
_TABLES = ("pandas", "numpy")
_NAN = re.compile(r"(?:\b|\\[nt])(?:nan|NaN)\b")  # in JSON, where a line's start is spelt \n
_SETTING = re.compile(
    r"\.(set_\w+|set|seterr|use|options|rcParams|environ|path|chdir|\w*filter\w*|\w*seed)\b"
)


@dataclass(frozen=True)
class _Case:
    name: str
    perturbation: Json = field(default_factory=dict)
    size: int = 0  # a number in the code itself, to be made smaller
    expected: Json = field(default_factory=dict)


_AS_THEY_ARE = _Case(_LIVE)


class SameCell(Check):
    """Its verdicts go to a model, so they say where results differ and never what they are."""

    name = "it gives the same results"

    def __init__(self, cell: Cell) -> None:
        self._cell, self._old = cell, statements(cell.source)
        self._temporaries = _temporaries(self._old)
        self._needs = needs_of(self._old) - self._temporaries
        self._writes = {name for statement in self._old for name in statement.writes}
        self.kept = sorted(self._writes - self._temporaries)
        # The kernel no longer has these as the cell found them.
        steps = [statement for statement in self._old if not isinstance(statement.node, Definition)]
        changed = {name for statement in steps for name in statement.changes | statement.binds}
        self._spoilt = sorted(changed & needs_of(steps) & self._needs) if cell.typed else []
        # Plain lists have no missing values, and with a NaN even their sorting is arbitrary.
        self._has_tables = any(library_of(cell.namespace.get(name)) in _TABLES for name in self._needs)
        self._cases: list[_Case] = []
        self._limit = 0.0

    def order(self, trials: Trials, edits: Edits, case: _Case = _AS_THEY_ARE) -> Json:
        """Raises Uncopyable."""
        namespace, source = self._cell.namespace, edits.get(CELL, self._cell.source)
        modules = [name for name in re.findall(r"\w+", source) if isinstance(namespace.get(name), ModuleType)]
        names = {*self._needs, *re.findall(r"@(\w+)", self._cell.source), *modules}
        variables = trials.variables.export(names, re.findall(r"\.(\w+)", source))
        kinds = (type(namespace.get(name)).__module__ for name in names)
        trials.preload |= dict.fromkeys([*variables["modules"].values(), *kinds])
        return {
            "subject": "cell",
            "source": _resized(source, case.size) if case.size else source,
            "variables": variables,
            "fresh": sorted(self._writes - self._needs),
            "writes": self.kept,
            "perturbation": case.perturbation,
        }

    def run(self, trials: Trials, edits: Edits, seconds: float) -> Verdict:
        try:
            verdict = self._compared(trials, edits, seconds) if edits else self._studied(trials, seconds)
        except SyntaxError as error:
            verdict = Verdict("failed", describe(error, {}))
        except Uncopyable as error:
            verdict = Verdict("could not run", str(error))
        except Unobserved as problem:
            verdict = replace(problem.verdict, fixes=())
            if self._spoilt and not edits:
                advice = "make it again, and put the cell under `%%solve make this faster`"
                verdict = replace(
                    verdict, detail=f"{problem}\nThe cell has changed `{self._spoilt[0]}`: {advice}."
                )
        return verdict if verdict.passed else replace(verdict, metrics={"equal": False})

    def _studied(self, trials: Trials, seconds: float) -> Verdict:
        """Learn what the original does in each case that it can bear."""

        def first(name: str, ways: Sequence[Json], size: int = 0) -> list[_Case]:
            for way in ways:
                case = _Case(name, way and {**way, "seed": secrets.randbits(32)}, size)
                with suppress(Unobserved):
                    report = observed(trials, {}, self._limit, "results", self.order(trials, {}, case))
                    if report["varied"] or size or "without" in way:
                        return [replace(case, expected=report["portraits"])]
            return []

        started = time.monotonic()
        live = observed(trials, {}, seconds, "results", self.order(trials, {}))["portraits"]
        self._limit = min(seconds, _LEAST_SECONDS + _PATIENCE * (time.monotonic() - started))
        short, numbers = {"rows": _ROWS}, _numbers(self._old)
        cases = first("resampled rows", [{**short, "resample": True}, {"resample": True}, short])
        short = short if not cases or "rows" in cases[0].perturbation else {}
        edges = {**short, "numbers": [0, -1, *numbers]}
        cases += first("other numbers", [{**short, "nudge": True}])
        cases += first("edge values", [{**edges, "untidy": True}, edges, {**short, "numbers": numbers}])
        cases += first(_MISSING, [{**short, "missing": True}])
        if added := _added_columns(self._old):
            cases += first("the tables without the cell's own columns", [{**short, "without": added}])
        if (size := max((n for n in numbers if isinstance(n, int)), default=0)) >= _LEAST_SIZE and not cases:
            cases += first(f"a smaller number in place of {size}", [{}], size)
        self._cases = [*cases, _Case(_LIVE, expected=live)]  # the quick ones first
        if fault := self._fault(trials, {}, self._cases[0]):
            return Verdict(
                "could not run", f"It does not repeat its own results, so seed what is random. {fault}"
            )
        return Verdict("passed", "It repeats its own")

    def _compared(self, trials: Trials, edits: Edits, seconds: float) -> Verdict:
        new = statements(edits[CELL])
        if objection := lost_asserts(self._cell.source, edits[CELL]) or next(self._objections(new), None):
            return Verdict("failed", objection)
        weaknesses, equal = list(self._weaknesses(new)), []
        for case in self._cases:
            if not (fault := self._fault(trials, edits, case)):
                equal.append(case.name)
            elif case.name != _MISSING or self._spoilt:
                return Verdict("failed", f"On {case.name}: {fault}")
            elif self._has_tables and (lost := self._fault(trials, edits, case, only_answers=True)):
                return Verdict("failed", f"On {case.name}: {lost}")
            else:
                weaknesses.append(f"With missing values where there are none now, it would differ. {fault}")
        detail = f"Every variable, and all that it prints, draws and saves. On {', '.join(reversed(equal))}"
        return Verdict("passed", detail, tuple(weaknesses))

    def _fault(self, trials: Trials, edits: Edits, case: _Case, only_answers: bool = False) -> str:
        """With `only_answers`, a total that the original leaves as NaN may be any number, and be shown as one."""
        try:
            report = observed(trials, edits, self._limit, "results", self.order(trials, edits, case))
        except Unobserved as problem:
            return str(problem)
        got = report["portraits"]
        expected = _answers(case.expected, got) if only_answers else case.expected
        for topic, wanted in expected.items():
            if apart := Likeness().difference(wanted, got[topic]):
                return f"`{apart.place}` {apart.how}." if topic == "variables" else f"{topic} differs."
        return ""

    def _objections(self, new: Sequence[Statement]) -> Iterator[str]:
        namespace = self._cell.namespace
        for statement in new:
            for name in sorted(statement.binds & namespace.keys() - self._writes):
                is_alike = statement.is_import and isinstance(namespace[name], ModuleType)
                if not is_alike and not _is_comprehensions(statement, name):
                    yield f"It overwrites `{name}`, which the cell does not set. Use a new name."
        if lost := {s.key for s in self._old if MAGIC in s.reads} - {s.key for s in new}:
            yield f"It drops {len(lost)} of the cell's magics or shell commands."
        modules = {name for name, value in namespace.items() if isinstance(value, ModuleType)}
        for setting in sorted(_settings(self._old, modules) - _settings(new, modules)):
            yield f"It drops `{setting}`, which later cells may rely on."

    def _weaknesses(self, new: Sequence[Statement]) -> Iterator[str]:
        if len(self._cases) == 1:
            yield "Nothing could be varied, so it was compared only on the live variables."
        if self._spoilt:
            yield f"The cell had already changed `{'`, `'.join(self._spoilt)}`, and was compared on what it left."
        if opaque := opaque_in(self._cases[-1].expected["variables"]):
            yield f"Of `{'`, `'.join(sorted(opaque))}` objects, only the type was compared."
        keys = {statement.key for statement in new}
        for old in self._old:
            if _defines_code(old.node) and old.key not in keys:
                yield f"`{'`, `'.join(sorted(old.binds))}` has changed, and was compared only as this cell uses it."

    def remark(self, edits: Edits) -> str:
        gone = self._temporaries - {name for s in statements(edits[CELL]) for name in s.binds}
        return f"It no longer sets `{'`, `'.join(sorted(gone))}`, which only a loop used." if gone else ""


def _answers(expected: Json, got: Json) -> Json:
    """What is expected, without the outputs that show a NaN, and with the other's totals in place of NaNs."""
    outputs = {topic: wanted for topic, wanted in expected.items() if not _NAN.search(json.dumps(wanted))}
    return outputs | {"variables": _with_totals(expected["variables"], got["variables"])}


def _with_totals(wanted: Portrait, got: Portrait) -> Portrait:
    """`wanted`, with the other's number for each NaN that is a variable, or a value in a dict."""
    if "number" in wanted and "number" in got and math.isnan(wanted["number"]):
        return got
    if wanted["kind"] not in ("", "dict") or "parts" not in wanted:
        return wanted
    others = dict(got.get("parts", ()))
    parts = [[label, _with_totals(part, others.get(label, part))] for label, part in wanted["parts"]]
    return {**wanted, "parts": parts}


def _temporaries(whole: Sequence[Statement]) -> set[str]:
    """The names that each turn of a loop sets before it uses them, and that nothing else sets or uses."""
    loops = [statement for statement in whole if isinstance(statement.node, ast.For | ast.While)]
    found = set()
    for loop in loops:
        names = [node for node in ast.walk(loop.node) if isinstance(node, ast.Name)]
        targets = (ast.walk(node.target) for node in ast.walk(loop.node) if isinstance(node, ast.For))
        counters = {node.id for target in targets for node in target if isinstance(node, ast.Name)}
        for name in loop.binds:
            own = sorted((n.lineno, isinstance(n.ctx, ast.Store)) for n in names if n.id == name)
            is_scratch = (
                own and own[0][1] and not all(is_set for _, is_set in own) and name not in loop.changes
            )
            found |= {name} if name in counters or is_scratch else set()
    return found - {name for s in whole if s not in loops for name in s.reads | s.writes}


def _settings(whole: Sequence[Statement], modules: Collection[str]) -> set[str]:
    """The statements that change how a library behaves, which no variable shows."""
    texts = (ast.unparse(s.node) for s in whole if isinstance(s.node, ast.Expr | ast.Assign))
    heads = ((text, re.split(r"[^\w.]", text)[0]) for text in texts)
    return {text for text, head in heads if head.partition(".")[0] in modules and _SETTING.search(head)}


def _defines_code(node: ast.AST) -> bool:
    return isinstance(node, Definition) or (
        isinstance(node, ast.Assign) and isinstance(node.value, ast.Lambda)
    )


def _is_comprehensions(statement: Statement, name: str) -> bool:
    """From Python 3.12 on, a comprehension's own names look as if the statement bound them."""
    targets = (node.target for node in ast.walk(statement.node) if isinstance(node, ast.comprehension))
    return any(getattr(node, "id", "") == name for target in targets for node in ast.walk(target))


def _numbers(whole: Sequence[Statement]) -> list[float]:
    """Those in the code, where a `>` differs from a `>=`."""
    constants = (node.value for s in whole for node in ast.walk(s.node) if isinstance(node, ast.Constant))
    numbers = {value for value in constants if isinstance(value, int | float) and abs(value) < 2**63}
    return sorted((n for n in numbers if not isinstance(n, bool)), reverse=True)[:_MAX_NUMBERS]


def _added_columns(whole: Sequence[Statement]) -> dict[str, list[str]]:
    added: dict[str, list[str]] = {}
    for node in (node for statement in whole for node in ast.walk(statement.node)):
        if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store):
            key = node.slice.elts[-1] if isinstance(node.slice, ast.Tuple) and node.slice.elts else node.slice
            table = base_name(node)
            if isinstance(key, ast.Constant) and isinstance(key.value, str):
                added.setdefault(table, []).append(key.value)
    return added


def _resized(source: str, size: int) -> str:
    code = Code(source)
    same = (node for node in code.all(ast.Constant) if type(node.value) is int and node.value == size)
    return code.fix("", (code.replace(node, str(size * 4 // 5)) for node in same)).source
