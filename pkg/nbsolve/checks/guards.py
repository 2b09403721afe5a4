"""Code can stop failing without being fixed. These compare a model's cell with the user's."""

import ast
import difflib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from types import ModuleType

from nbsolve.syntax import parse
from nbsolve.task import Cell
from nbsolve.workspace.statements import Statement, split_at

# Each of these can make an error go away by dropping or making up values.
_LENIENT = {
    "coerce", "dropna", "drop_duplicates", "errors", "fillna", "get", "getattr", "hasattr", "ignore", "nan_to_num",
    "on_bad_lines", "random", "reindex", "resize", "setdefault",
}  # fmt: skip


def lost_asserts(original: str, changed: str) -> str | None:
    def asserts(source: str) -> Counter[str]:
        return Counter(
            ast.unparse(node.test) for node in ast.walk(parse(source)) if isinstance(node, ast.Assert)
        )

    try:
        lost = asserts(original) - asserts(changed)
    except SyntaxError:
        return None
    return f"`assert {next(iter(lost))}` is the check, and must stay as it is." if lost else None


def faults(cell: Cell, new: Sequence[Statement]) -> Iterator[str]:
    """Reasons why this is no fix, whatever happens when it runs."""
    ran, rest = split_at(cell.source, cell.failed_at)
    old = ran + rest
    added = _added(old, new)
    data = {
        name
        for name, value in cell.namespace.items()
        if not (callable(value) or isinstance(value, ModuleType))
    }
    missing = getattr(cell.error, "name", None) if isinstance(cell.error, NameError) else None
    own = {name for statement in old for name in statement.writes if not statement.is_import}
    if all(statement.is_import or isinstance(statement.node, ast.Pass) for statement in added) and not (
        old and added
    ):
        yield "It changes nothing but for deleting code." if len(new) < len(old) else "It changes nothing."
    for statement in added:
        if isinstance(statement.node, ast.Assign | ast.AnnAssign):
            made_up = not statement.reads & (
                data | own | {n for s in added for n in s.binds if not s.is_import}
            ) - statement.stores - {missing}
            for name in sorted(statement.writes & (data | {missing}) - own):
                if made_up and (cell.error or name in statement.binds) and not _computed(statement, name):
                    yield f"It makes up data for `{name}`. Use the variables as they are."
    if not (cell.error and old):
        return
    if _count(new, _is_catcher) > _count(old, _is_catcher):
        yield "It hides the error instead of fixing it."
    if lost := _targets(old) - _targets(new):
        yield f"It no longer sets `{min(lost)}`."
    if rest and rest[0].key not in {statement.key for statement in new}:
        wanted, offered = _words([rest[0]]), _words(added)
        if len(wanted & offered) < len(wanted) / 2 - 1 or not added:
            yield "It drops the statement that failed."
        if unused := rest[0].reads & data - {name for statement in new for name in statement.reads}:
            yield f"It no longer uses `{min(unused)}`."


def doubts(cell: Cell, new: Sequence[Statement]) -> Iterator[str]:
    """Ways in which a repair may mean something else than the user did."""
    ran, rest = split_at(cell.source, cell.failed_at)
    old = ran + rest
    if not cell.error or not old:
        return
    before, after = _words(old), _words(new)
    fresh = after - before
    # An attribute that does not exist has to give way to something else.
    gone = (
        {getattr(cell.error, "name", None)} if isinstance(cell.error, AttributeError | ImportError) else set()
    )
    for word in sorted(before - after - gone):
        if not difflib.get_close_matches(word.lower(), [other.lower() for other in fresh], cutoff=0.8):
            yield f"It does without `{word}`."
    for word in sorted(fresh & _LENIENT):
        yield f"It adds `{word}`, which can hide bad data."
    if _count(new, _is_branch) > _count(old, _is_branch):
        yield "It adds a condition, so some cases are skipped or get a stand-in value."
    if isinstance(cell.error, NameError) and any(
        cell.error.name in s.binds and not s.is_import for s in _added(old, new)
    ):
        yield f"It guesses what `{cell.error.name}` is."
    if isinstance(cell.error, KeyError) and any(
        s.stores - {n for o in old for n in o.stores} for s in _added(old, new)
    ):
        yield "It guesses what the missing key holds."


def _computed(statement: Statement, name: str) -> bool:
    """Whether an item is set from the variable's own content, as in `df["a"] = df["a"].str.strip()`."""
    value = getattr(statement.node, "value", None)
    return value is not None and any(
        isinstance(node, ast.Name) and node.id == name for node in ast.walk(value)
    )


def _added(old: Sequence[Statement], new: Sequence[Statement]) -> list[Statement]:
    known = {statement.key for statement in old}
    return [statement for statement in new if statement.key not in known]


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


def _count(statements: Iterable[Statement], kind: Callable[[ast.AST], bool]) -> int:
    return sum(kind(node) for statement in statements for node in ast.walk(statement.node))


def _is_catcher(node: ast.AST) -> bool:
    return isinstance(node, ast.ExceptHandler) or "suppress" in (
        getattr(node, "id", ""),
        getattr(node, "attr", ""),
    )


def _is_branch(node: ast.AST) -> bool:
    return isinstance(node, ast.If | ast.IfExp) or (isinstance(node, ast.comprehension) and bool(node.ifs))
