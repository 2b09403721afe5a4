"""Which functions to try changing, out of the hundreds that one failing test may run."""

import ast
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from nbsolve.agent.prompts import single_target
from nbsolve.agent.run import Run
from nbsolve.checks.evidence import suspicion
from nbsolve.errors import ToolError
from nbsolve.strategies.grafts import functions_of
from nbsolve.strategies.mutations.site import Function
from nbsolve.syntax import first_line, parse
from nbsolve.tools import index_of

_MOST = 4
_SEARCHED = 50  # passages for each query
_TESTS = re.compile(r"test|check(?![a-z])")
_ASSERTS = re.compile(r"_*assert(?![a-z])")


class Suspect(NamedTuple):
    path: str
    function: str


def suspects(run: Run) -> list[Suspect]:
    """The likeliest few. The check ranks them, and so do searches for the goal and for the failure.

    Each ranking gives a function one over its place, and less as far as passing tests run it too. A goal that names
    it gives it one more.
    """
    ran, verdict = dict(_ran(run)), run.baseline.last
    rankings = [list(ran)]
    if len(ran) > _MOST and not run.task.cell:  # a notebook's folder need not be a project
        rankings += _searches(run, ran)
    named = set(re.findall(r"\w+", run.task.goal))
    weights = suspicion(verdict.ran, [test for test, outcome in verdict.tests.items() if outcome == "failed"])
    scores = {suspect: float(node.name in named) for suspect, node in ran.items()}
    for ranking in rankings:
        for place, suspect in enumerate(ranking, 1):
            scores[suspect] += weights.get((suspect.path, first_line(ran[suspect])), 1) / place
    return sorted(scores, key=lambda suspect: -scores[suspect])[:_MOST]


def _ran(run: Run) -> Iterator[tuple[Suspect, Function]]:
    """What the failing check ran, in its order, without the tests themselves."""

    @cache
    def functions_in(path: str) -> Mapping[str, Function]:
        with suppress(SyntaxError, ToolError):
            return functions_of(parse(run.workspace.read(path, {})))
        return {}

    check, verdict = run.baseline.verdicts[-1]
    places: Sequence[tuple[str, int | None]] = verdict.suspects
    if verdict.timed_out and (target := single_target(run.workspace, run.model)):
        places = [(target, None)]  # a check that never ends cannot say what it ran
    for path, line in places if check.behavioural else ():
        for name, node in functions_in(path).items():
            if not _is_a_judge(node) and (line is None or _overlaps(node, line, line)):
                yield Suspect(path, name), node


def _searches(run: Run, ran: Mapping[Suspect, Function]) -> Iterator[list[Suspect]]:
    from nbsolve.index import find

    index = index_of(
        run.workspace, {}, lambda done, total: run.activity("Indexing the project", done / total)
    )
    paths = sorted({suspect.path for suspect in ran}.intersection(index.paths))
    for query in filter(str.strip, (run.task.goal, run.baseline.last.detail)) if paths else ():
        found = (
            suspect
            for match in find(index, query, paths=paths, limit=_SEARCHED)
            for suspect, node in ran.items()
            if suspect.path == match.path and _overlaps(node, match.start, match.end)
        )
        yield list(dict.fromkeys(found))


def _is_a_judge(function: Function) -> bool:
    """A test, or an assertion that tests share: the easiest change to it makes them all pass."""
    statements = [node for each in function.body for node in ast.walk(each) if isinstance(node, ast.stmt)]
    gives = any(isinstance(each, ast.Return) and each.value for each in statements)
    is_named_so = bool(_TESTS.match(function.name)) and not gives
    return bool(_ASSERTS.match(function.name)) or (
        any(map(_asserts, statements)) and (is_named_so or not any(map(_has_an_effect, statements)))
    )


def _asserts(statement: ast.stmt) -> bool:
    match statement:
        case ast.Raise(exc=ast.Call(func=ast.Name(name)) | ast.Name(name)):
            return name == "AssertionError"
        case ast.Expr(ast.Call(func=ast.Name(name) | ast.Attribute(attr=name))):
            return name == "fail" or bool(_ASSERTS.match(name))
    return isinstance(statement, ast.Assert)


def _has_an_effect(statement: ast.stmt) -> bool:
    """Whether it may give or change something outside its function."""
    match statement:
        case ast.Expr(ast.Constant() | ast.Call(func=ast.Name("print"))) | ast.Return(None):
            return False
        case ast.Expr() | ast.Raise():
            return not _asserts(statement)
        case ast.Assign() | ast.AnnAssign():
            stored = (node for node in ast.walk(statement) if isinstance(node, ast.Attribute | ast.Subscript))
            return any(isinstance(node.ctx, ast.Store) for node in stored)
    return isinstance(statement, ast.Return | ast.AugAssign | ast.Delete | ast.Global | ast.Nonlocal)


def _overlaps(function: Function, first: int, last: int) -> bool:
    return first_line(function) <= last and first <= (function.end_lineno or function.lineno)
