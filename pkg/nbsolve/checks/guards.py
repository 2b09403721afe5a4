"""Code can stop failing without being fixed. These compare a model's cell with the user's."""

import ast
import builtins
import difflib
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from types import ModuleType

from nbsolve.syntax import parse
from nbsolve.task import Cell
from nbsolve.trial.values import data_in, meant_by
from nbsolve.workspace.statements import Statement, assertion, split_at

# Each of these can make an error go away by dropping or making up values.
_LENIENT = {
    "coerce", "drop", "drop_duplicates", "dropna", "errors", "fillna", "get", "getattr", "hasattr", "head", "ignore",
    "isdigit", "isnumeric", "NaN", "nan", "nan_to_num", "notna", "on_bad_lines", "query", "random", "reindex",
    "resize", "setdefault", "tail",
}  # fmt: skip


def lost_asserts(original: str, changed: str) -> str | None:
    def asserted(source: str) -> Counter[str]:
        return Counter(map(ast.unparse, filter(None, map(assertion, ast.walk(parse(source))))))

    try:
        lost = asserted(original) - asserted(changed)
    except SyntaxError:
        return None
    return f"Asserting `{next(iter(lost))}` is the check, and must stay as it is." if lost else None


class Revision:
    """A model's version of a cell, beside the user's."""

    def __init__(self, cell: Cell, goal: str, new: Sequence[Statement]) -> None:
        ran, self._rest = split_at(cell.source, cell.failed_at)
        self._cell, self._goal, self._old, self._new = cell, goal, ran + self._rest, new
        self._added, self._removed = _without(new, self._old), _without(self._old, new)
        self._data = data_in(cell.namespace).keys()
        self._missing = cell.error.name if isinstance(cell.error, NameError) else None

    def faults(self) -> Iterator[str]:
        """Reasons why this is no fix, whatever happens when it runs."""
        added, rest = self._added, self._rest
        idle = [s for s in added if isinstance(s.node, ast.Pass) or (s.is_import and not self._old)]
        if len(idle) == len(added):
            yield "It only deletes code." if self._removed else "It changes nothing."
        touched = {name for s in added + self._removed if not s.is_import for name in s.writes}
        if rigged := touched & self._belongs_to_check():
            yield f"`{min(rigged)}` is part of the check, and must stay as it is."
        yield from self._inventions()
        if not (self._cell.error and rest):
            return
        if self._gains(_is_catcher):
            yield "It hides the error instead of fixing it."
        if lost := _targets(self._old) - _targets(self._new):
            yield f"It no longer sets `{min(lost)}`."
        if rest[0] in self._removed:
            wanted = _words(rest[:1])
            if len(wanted & _words(added)) < len(wanted) / 2 - 1:
                yield "It drops the statement that failed."
            if unused := rest[0].reads & self._data - _reads(self._new):
                yield f"It no longer uses `{min(unused)}`."

    def doubts(self) -> Iterator[str]:
        """Ways in which a repair may mean something else than the user did."""
        error = self._cell.error
        if not error or not self._old:
            return
        before, after = _words(self._old), _words(self._new)
        fresh = after - before - set(re.findall(r"\w+", self._goal))
        # An attribute that does not exist has to give way to something else.
        gone = {error.name} if isinstance(error, AttributeError | ImportError) else set()
        new = [word.lower() for word in after - before]
        lost = [
            word
            for word in sorted(before - after - gone)
            if not difflib.get_close_matches(word.lower(), new, cutoff=0.8)
        ]
        if lost and not set(self._goal.split()) & (after - before):  # unless a hint names its successor
            yield f"It does without `{'`, `'.join(lost)}`."
        if lenient := sorted(fresh & _LENIENT):
            yield f"It adds `{'`, `'.join(lenient)}`, which can hide bad data."
        if self._gains(_is_branch):
            yield "It adds a condition, so some cases are skipped or get a stand-in value."
        if self._gains(_is_selection) and not isinstance(error, IndexError):
            yield "It leaves out part of the data."
        if self._gains(_is_stand_in):
            yield "It puts a made-up number in place of a value."
        if any(self._missing in s.binds and not s.is_import for s in self._added):
            yield f"It guesses what `{self._missing}` is."
        stored = {name for statement in self._old for name in statement.stores}
        if isinstance(error, KeyError) and any(statement.stores - stored for statement in self._added):
            yield "It guesses what the missing key holds."

    def _inventions(self) -> Iterator[str]:
        own = {name for statement in self._old if not statement.is_import for name in statement.writes}
        real = self._data | own | {name for s in self._added if not s.is_import for name in s.binds}
        for statement in self._added:
            if isinstance(statement.node, ast.Assign | ast.AnnAssign) and statement.node.value:
                sources = {node.id for node in ast.walk(statement.node.value) if isinstance(node, ast.Name)}
                # A new cell may well be asked to fill a column with a constant.
                set_here = statement.writes if self._cell.error else statement.binds
                for name in (
                    sorted(set_here & (self._data | {self._missing}) - own) if not sources & real else ()
                ):
                    yield f"It makes up data for `{name}`. Use the variables as they are."
        meant = meant_by(self._goal, self._cell.namespace) if not self._old else []
        defines = any(isinstance(s.node, ast.FunctionDef | ast.ClassDef) for s in self._new)
        if meant and not defines and not _reads(self._new) & self._data:
            yield f"It does not use `{meant[0]}`, or any other of the variables."

    def _belongs_to_check(self) -> set[str]:
        """The names that an assert takes its inputs and expected values from."""
        imported = {name for statement in self._old if statement.is_import for name in statement.binds}
        modules = imported | {
            name for name, value in self._cell.namespace.items() if isinstance(value, ModuleType)
        }
        given = (s for s in self._old if isinstance(s.node, ast.Assign) and s.reads <= modules)
        own = {name for statement in self._old for name in statement.writes}
        fixed = {name for statement in given for name in statement.binds} | (
            self._data | vars(builtins).keys()
        ) - own
        names: set[str] = set()
        for test in filter(None, (assertion(node) for s in self._old for node in ast.walk(s.node))):
            read = sorted((n.lineno, n.col_offset, n.id) for n in ast.walk(test) if isinstance(n, ast.Name))
            # Data may be what is tested, as in `assert df.notna().all()`. It then comes first.
            subject = [name for *_, name in read if name not in modules and name not in vars(builtins)][:1]
            names |= {name for *_, name in read if name in fixed and name not in subject}
        return names

    def _gains(self, kind: Callable[[ast.AST], bool]) -> bool:
        before, after = (
            sum(kind(node) for s in part for node in ast.walk(s.node)) for part in (self._old, self._new)
        )
        return after > before


def _without(statements: Sequence[Statement], others: Sequence[Statement]) -> list[Statement]:
    known = {statement.key for statement in others}
    return [statement for statement in statements if statement.key not in known]


def _reads(statements: Iterable[Statement]) -> set[str]:
    return {name for statement in statements for name in statement.reads}


def _targets(statements: Iterable[Statement]) -> set[str]:
    kinds = ast.Assign | ast.AnnAssign | ast.AugAssign | ast.FunctionDef | ast.ClassDef
    return {
        name for statement in statements if isinstance(statement.node, kinds) for name in statement.writes
    }


def _words(statements: Iterable[Statement]) -> set[str]:
    """The names, attributes, keywords and constants that carry the code's meaning."""
    words = set()
    for statement in statements:
        for node in ast.walk(statement.node):
            match node:
                case ast.Name(id=word) | ast.Attribute(attr=word) | ast.keyword(arg=str(word)):
                    words.add(word)
                case ast.Constant(value=value):
                    words.add(str(value).strip())
    return words - {""}


def _is_catcher(node: ast.AST) -> bool:
    return isinstance(node, ast.ExceptHandler) or getattr(node, "id", getattr(node, "attr", "")) == "suppress"


def _is_branch(node: ast.AST) -> bool:
    return isinstance(node, ast.If | ast.IfExp) or (isinstance(node, ast.comprehension) and bool(node.ifs))


def _is_selection(node: ast.AST) -> bool:
    match node:
        case ast.Slice(lower=lower, upper=upper):
            return bool(lower or upper)
        case ast.Subscript(slice=ast.Compare() | ast.BoolOp() | ast.UnaryOp(op=ast.Invert())):
            return True
    return False


def _is_stand_in(node: ast.AST) -> bool:
    match node:
        case ast.Call(func=ast.Attribute(attr="replace" | "where" | "mask"), args=[_, *_] as arguments):
            last = arguments[-1]
            values = last.values if isinstance(last, ast.Dict) else [last]
            return any(
                isinstance(value, ast.Constant) and re.fullmatch(r"[\d.]*\d", str(value.value))
                for value in values
            )
    return False
