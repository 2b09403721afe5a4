"""Applies the pattern rules in `data/`: changed library APIs, and slips that have one reading."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

from nbsolve.quickfix.code import Code, Edit, Fix, name_of, root_of
from nbsolve.quickfix.failure import Failure
from nbsolve.quickfix.patterns import Match
from nbsolve.quickfix.tables import LIBRARIES, table

_WORD = re.compile(r"\b[a-z_]\w*|\b[A-Z]+[a-z]\w*")  # any but a placeholder
_ABOUT_POSITIONS = ("positional argument", "multiple values for")


@dataclass(frozen=True)
class Rule:
    old: str
    new: str
    note: str  # with `{old}` and `{new}`
    example: str = ""  # code that the rule mends, where `old` alone is not
    when: str = ""  # what the error says; by default, a word of `old` that the rule is about
    exact: bool = False  # only for calls with no further arguments
    returns: bool = False  # only where the result is used

    def explains(self, message: str) -> bool:
        if self.when:
            return bool(re.search(self.when, message))
        words = set(_WORD.findall(self.old))
        if dropped := words - set(_WORD.findall(self.new)):
            return any(word in message and re.search(rf"\b{word}\b", message) for word in dropped)
        return any(phrase in message for phrase in (*_ABOUT_POSITIONS, *map(repr, words)))


@cache
def rules(name: str) -> list[Rule]:
    """A table's rules. One with `each` stands for several: `$` is each of those words in turn."""
    found = []
    for entry in table(name)["rules"]:
        fields: dict[str, Any] = {"note": table(name)["note"], **entry}
        for word in fields.pop("each", "$").split():
            found.append(Rule(**{key: _filled(value, word) for key, value in fields.items()}))
    return found


def _filled(value: Any, word: str) -> Any:
    return value.replace("$", word) if isinstance(value, str) else value


def matching_rules(failure: Failure) -> Iterator[Fix]:
    code, node = failure.code, failure.node
    sites = [
        site
        for site in failure.nearby(ast.expr)
        if node in (None, site, *code.ancestors(site)) or (node and site in code.ancestors(node))
    ]
    for rule in (rule for name in (*LIBRARIES, "slips") for rule in rules(name)):
        if not rule.explains(failure.message):
            continue
        old, new = (ast.parse(text, mode="eval").body for text in (rule.old, rule.new))
        for site in [*sites, *failure.configured_calls()]:
            if edits := _apply(failure, rule, old, new, site):
                before, after = _contrast(code, site, edits, rule)
                for other in code.all(type(site)):
                    if other is not site and _is_same_fault(code, old, site, other):
                        edits += _apply(failure, rule, old, new, other)
                yield code.fix(rule.note.format(old=before, new=after), _one_import_each(edits))
                return


def _apply(failure: Failure, rule: Rule, old: ast.expr, new: ast.expr, site: ast.expr) -> list[Edit]:
    code, match = failure.code, Match(failure, rule.exact)
    parent = code.parents[site]
    if rule.returns and isinstance(parent, ast.Expr) and parent is not code.tree.body[-1]:
        return []
    if isinstance(site, ast.Attribute) and not isinstance(site.ctx, ast.Load):
        return []
    try:
        if match.matches(old, site):
            return match.rewrite(old, new, site) + match.imports
    except LookupError:
        return []
    match old, new, site:
        case (ast.Call(args=[]), ast.Call(args=[]), ast.Call()) if ast.dump(old.func) == ast.dump(new.func):
            # The keyword can sit in a `dict(...)` that the call unpacks.
            before, after = (ast.Call(ast.Name("dict"), [], call.keywords) for call in (old, new))
            packed = _unpacked_dicts(code, site) if match.matches_callee(old, site) else []
            return [edit for call in packed for edit in _apply(failure, rule, before, after, call)]
    return []


def _unpacked_dicts(code: Code, call: ast.Call) -> list[ast.expr]:
    names = {name_of(keyword.value) for keyword in call.keywords if keyword.arg is None}
    return [
        assignment.value
        for assignment in code.all(ast.Assign)
        if name_of(assignment.targets[0]) in names and assignment.value is not call
    ]


def _is_same_fault(code: Code, pattern: ast.expr, site: ast.expr, other: ast.expr) -> bool:
    """A keyword that this callee refuses is refused everywhere. Else it takes the same object to be sure."""
    if isinstance(site, ast.Call) and isinstance(other, ast.Call) and isinstance(pattern, ast.Call):
        return name_of(site.func) == name_of(other.func) and (
            bool(pattern.keywords) or root_of(site) == root_of(other)
        )
    if isinstance(site, ast.Constant):
        return _taker(code, site) == _taker(code, other)
    return root_of(site) == root_of(other)


def _taker(code: Code, literal: ast.expr) -> str:
    """The keyword or the function that a literal is given to."""
    parent = code.parents[literal]
    return parent.arg or "" if isinstance(parent, ast.keyword) else name_of(getattr(parent, "func", parent))


def _contrast(code: Code, site: ast.expr, edits: list[Edit], rule: Rule) -> tuple[str, str]:
    """The user's own expression before and after, or the rule's where that would not fit on a line."""
    start, end = code.start(site), code.end(site)
    inside = [Edit(e.start - start, e.end - start, e.text) for e in edits if start <= e.start <= e.end <= end]
    before = code.of(site)
    after = Code(before).fix("", [e for e in inside if not e.text.startswith("import ")]).source
    fits = before != after and len(before) <= 60 and "\n" not in before
    return (before, after) if fits else (rule.old, rule.new)


def _one_import_each(edits: list[Edit]) -> list[Edit]:
    first: dict[object, Edit] = {}
    for edit in sorted(edits, key=lambda edit: edit.start):
        first.setdefault(edit.text if edit.text.startswith("import ") else edit, edit)
    return list(first.values())
