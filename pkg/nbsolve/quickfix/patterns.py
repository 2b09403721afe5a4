"""The rule language: two Python expressions, one to match and one to put in its place.

A capital letter stands for any expression, and a word of `KINDS` for one of that kind (`FRAME`, `FRAME2`).
Dotted names are spelt in full (`numpy.sum`) and match however the user imported them.
A plain name that is called matches a function or a method of that name.
A call's other keywords are kept, and so are its positional arguments where the rule lists none.
"""

import ast
import builtins
import re
from dataclasses import dataclass, field
from typing import Any

from nbsolve.quickfix.code import Edit, is_atom, name_of, root_of, same
from nbsolve.quickfix.failure import Failure
from nbsolve.quickfix.imports import dotted_name, imported_names, spell
from nbsolve.quickfix.samples import sample
from nbsolve.quickfix.values import is_a, loaded

KINDS = {
    "FRAME": ("pandas.DataFrame",),
    "SERIES": ("pandas.Series",),
    "DATA": ("pandas.DataFrame", "pandas.Series"),
    "INDEX": ("pandas.Index",),
    "STAMP": ("pandas.Timestamp",),
    "ARRAY": ("numpy.ndarray",),
    "EVEN": ("numpy.ndarray",),  # of numbers at equal steps
    "AXES": ("matplotlib.Axes",),
    "FIGURE": ("matplotlib.Figure",),
    "DICT": ("dict",),
    "LIST": ("list",),
    "SET": ("set",),
    "TEXT": ("str",),
    "INT": ("int",),
}
_PLACEHOLDER = re.compile(rf"([A-Z]|{'|'.join(KINDS)})\d?")


def is_placeholder(node: ast.AST) -> bool:
    return isinstance(node, ast.Name) and bool(_PLACEHOLDER.fullmatch(node.id))


def library_name(node: ast.AST) -> str:
    """The dotted name that this part of a pattern is, if it is one."""
    text = ast.unparse(node) if isinstance(node, ast.Attribute) else ""
    plain = re.fullmatch(r"[a-z_]+(\.\w+)+", text) and not hasattr(builtins, root_of(node))
    return text if plain else ""


@dataclass
class Match:
    """One attempt to match a pattern, and the edits that then turn the code into the replacement."""

    failure: Failure
    exact: bool  # the rule holds only for calls with no further arguments
    bound: dict[str, ast.expr] = field(default_factory=dict)
    imports: list[Edit] = field(default_factory=list)

    def matches(self, pattern: ast.expr, node: ast.expr) -> bool:
        match pattern, node:
            case ast.Name(name), _ if is_placeholder(pattern):
                kinds = KINDS.get(name.rstrip("0123456789"))
                fits = not isinstance(node, ast.Starred) and (
                    not kinds or is_a(sample(self.failure, node), *kinds)
                )
                fits = fits and (not name.startswith("EVEN") or _is_even(self.failure.value(node)))
                return fits and same(self.bound.setdefault(name, node), node)
            case _ if dotted := library_name(pattern):
                return dotted_name(node, imported_names(self.failure)) == dotted or (
                    callable(value := self.failure.value(node)) and value is loaded(dotted)
                )
            case ast.Attribute(), ast.Attribute():
                return pattern.attr == node.attr and self.matches(pattern.value, node.value)
            case ast.Subscript(), ast.Subscript():
                return self.matches(pattern.value, node.value) and self.matches(pattern.slice, node.slice)
            case ast.Call(), ast.Call():
                return self.matches_callee(pattern, node) and self._matches_arguments(pattern, node)
            case (ast.BinOp(), ast.BinOp()) if type(pattern.op) is type(node.op):
                return self.matches(pattern.left, node.left) and self.matches(pattern.right, node.right)
            case (ast.Tuple(wanted), ast.Tuple(items)) | (ast.List(wanted), ast.List(items)):
                return len(wanted) == len(items) and all(map(self.matches, wanted, items))
        return same(pattern, node)

    def matches_callee(self, pattern: ast.Call, call: ast.Call) -> bool:
        if isinstance(pattern.func, ast.Name) and not is_placeholder(pattern.func):
            return name_of(call.func) == pattern.func.id
        return self.matches(pattern.func, call.func)

    def _matches_arguments(self, pattern: ast.Call, call: ast.Call) -> bool:
        given = {keyword.arg: keyword.value for keyword in call.keywords}
        if (pattern.args or self.exact) and len(pattern.args) != len(call.args):
            return False
        if self.exact and len(pattern.keywords) != len(given):
            return False
        return all(map(self.matches, pattern.args, call.args)) and all(
            keyword.arg in given and self.matches(keyword.value, given[keyword.arg])
            for keyword in pattern.keywords
        )

    def rewrite(self, old: ast.expr, new: ast.expr, node: ast.expr) -> list[Edit]:
        """Changes only where the two patterns differ. Raises LookupError where that would lose code."""
        code = self.failure.code
        match old, new, node:
            case _ if same(old, new):
                return []
            case ast.Constant(str()), ast.Constant(str(text)), _:
                return [code.restring(node, text)]
            case (ast.Attribute(), ast.Attribute(), ast.Attribute()) if same(old.value, new.value):
                return [code.rename(node, new.attr)]
            case (ast.Name(), ast.Name(name), ast.Attribute()) if not is_placeholder(old):
                return [code.rename(node, name)]
            case ast.BinOp(), ast.BinOp(), ast.BinOp():
                return self.rewrite(old.left, new.left, node.left) + self.rewrite(
                    old.right, new.right, node.right
                )
            case (ast.Call(), ast.Call(), ast.Call()) if self._lines_up(old, new):
                return self.rewrite(old.func, new.func, node.func) + self._rewrite_arguments(old, new, node)
        text = self._render(new, node)
        if isinstance(old, ast.Call) and isinstance(node, ast.Call):
            named = {keyword.arg for keyword in old.keywords}
            rest = [code.of(keyword) for keyword in node.keywords if keyword.arg not in named]
            if len(node.args) > len(old.args) or (rest and not isinstance(new, ast.Call)):
                raise LookupError("the replacement has no place for the other arguments")
            if rest:
                text = text[:-1] + ("" if text.endswith("()") else ", ") + ", ".join(rest) + ")"
        if text.count("#") < code.of(node).count("#"):
            raise LookupError("the replacement has no place for a comment")
        parent = code.parents[node]
        if (
            isinstance(node, ast.GeneratorExp)
            and isinstance(parent, ast.Call)
            and code.end(node) == code.end(parent)
        ):
            return [code.replace(node, f"({text})")]  # its brackets are the call's too
        return [code.replace(node, _bracketed(text, new, parent, node))]

    def _lines_up(self, old: ast.Call, new: ast.Call) -> bool:
        """Whether the call can be edited in place: nothing moves between the callee and its arguments."""
        kept = all(_placeholders(a) == _placeholders(b) for a, b in zip(old.args, new.args, strict=False))
        return kept and len(new.args) <= len(old.args) and _placeholders(old.func) == _placeholders(new.func)

    def _rewrite_arguments(self, old: ast.Call, new: ast.Call, call: ast.Call) -> list[Edit]:
        code, kept = self.failure.code, len(new.args)
        edits = [
            e for triple in zip(old.args, new.args, call.args, strict=False) for e in self.rewrite(*triple)
        ]
        given = {keyword.arg: keyword for keyword in call.keywords}
        wanted = {keyword.arg: keyword.value for keyword in new.keywords}
        spare: list[tuple[ast.expr, ast.expr | ast.keyword]] = [
            *zip(old.args[kept:], call.args[kept:], strict=False)
        ]
        for keyword in old.keywords:
            if keyword.arg in wanted:
                edits += self.rewrite(keyword.value, wanted.pop(keyword.arg), given[keyword.arg].value)
            else:
                spare.append((keyword.value, given[keyword.arg]))
        if wanted.keys() & given.keys():
            raise LookupError("the call already has the new keyword")
        for name, value in wanted.items():
            if not spare or _placeholders(spare[0][0]) != _placeholders(value):
                edits.append(code.add_argument(call, f"{name}={self._render(value, call)}"))
                continue
            before, argument = spare.pop(0)
            if isinstance(argument, ast.keyword):
                edits += [code.rename(argument, name or ""), *self.rewrite(before, value, argument.value)]
            else:
                edits += [*code.wrap(argument, f"{name}=", ""), *self.rewrite(before, value, argument)]
        return edits + [code.remove_argument(call, argument) for _, argument in spare]

    def _render(self, template: ast.expr, site: ast.expr) -> str:
        code, match, used = self.failure.code, self, set()

        class Filler(ast.NodeTransformer):
            def generic_visit(self, node: ast.AST) -> ast.AST:
                for child in ast.iter_child_nodes(node):
                    parents[child] = node
                if dotted := library_name(node):
                    text, imports = spell(match.failure, dotted, site)
                    match.imports += imports
                    return ast.Name(text)
                if not (isinstance(node, ast.Name) and is_placeholder(node)):
                    return super().generic_visit(node)
                part = match.bound[node.id]
                if node.id in used and any(isinstance(inner, ast.Call) for inner in ast.walk(part)):
                    raise LookupError("a call would run twice")
                used.add(node.id)
                return ast.Name(_bracketed(code.of(part), part, parents.get(node), node))

        parents: dict[ast.AST, ast.AST] = {}
        return ast.unparse(Filler().visit(ast.parse(ast.unparse(template), mode="eval").body))


def _is_even(values: Any) -> bool:
    if not (is_a(values, "numpy.ndarray") and values.ndim == 1 and len(values) > 1):
        return False
    steps = values[1:] - values[:-1]
    return bool(steps.max() - steps.min() < 0.01 * abs(steps.mean()))  # as matplotlib judges it


def _placeholders(pattern: ast.AST) -> set[str]:
    return {ast.unparse(node) for node in ast.walk(pattern) if is_placeholder(node)}


def _bracketed(text: str, content: ast.expr, parent: ast.AST | None, place: ast.AST) -> str:
    """Brackets `text`, which spells `content`, if it would bind too loosely at `place`."""
    operand = isinstance(parent, ast.BinOp | ast.UnaryOp | ast.Compare | ast.Attribute)
    owner = isinstance(parent, ast.Subscript) and parent.value is place
    number = isinstance(content, ast.Constant) and not isinstance(parent, ast.Attribute)
    return f"({text})" if (operand or owner) and not (is_atom(content) or number) else text
