"""A source text with its syntax tree, and the splices that turn it into a fix."""

import ast
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple, TypeVar

from nbsolve.syntax import MAGIC, lines_of, parse

N = TypeVar("N", bound=ast.AST)
Located = ast.expr | ast.stmt | ast.keyword | ast.alias

_ATOMS = (ast.Name, ast.Attribute, ast.Subscript, ast.Call, ast.List, ast.Dict, ast.Set, ast.ListComp)


@dataclass(frozen=True)
class Fix:
    source: str  # the whole corrected cell or file
    note: str  # one line for the user


class Edit(NamedTuple):
    start: int
    end: int
    text: str


class Code:
    def __init__(self, text: str) -> None:
        self.text = text
        self.lines = lines_of(text)
        self.starts = [0, *accumulate(map(len, self.lines))]
        self.newline = "\r\n" if "\r\n" in text else "\n"

    @cached_property
    def tree(self) -> ast.Module:
        return parse(self.text)

    @cached_property
    def parents(self) -> dict[ast.AST, ast.AST]:
        """Each node's parent, outer nodes first. Masked magics are left out: they are not in the text."""
        parents: dict[ast.AST, ast.AST] = {}
        pending: list[ast.AST] = [self.tree]
        for parent in pending:
            for child in ast.iter_child_nodes(parent):
                if not (isinstance(child, ast.Call) and name_of(child.func) == MAGIC):
                    parents[child] = parent
                    pending.append(child)
        return parents

    def all(self, kind: type[N]) -> list[N]:
        return [node for node in self.parents if isinstance(node, kind)]

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self.parents:
            node = self.parents[node]
            yield node

    def call_of(self, node: ast.AST) -> ast.Call | None:
        parent = self.parents.get(node)
        return parent if isinstance(parent, ast.Call) and parent.func is node else None

    def strings(self, value: str, within: Iterable[ast.AST]) -> list[ast.Constant]:
        """The literals that spell `value`. The text between an f-string's fields is not one."""
        return [
            node
            for node in within
            if isinstance(node, ast.Constant)
            and node.value == value
            and not isinstance(self.parents.get(node), ast.JoinedStr)
        ]

    def offset(self, line: int, byte: int) -> int:
        return self.starts[line - 1] + len(self.lines[line - 1].encode()[:byte].decode())

    def start(self, node: Located) -> int:
        return self.offset(node.lineno, node.col_offset)

    def end(self, node: Located) -> int:
        return self.offset(node.end_lineno or 0, node.end_col_offset or 0)

    def of(self, node: Located) -> str:
        return self.text[self.start(node) : self.end(node)]

    def operand(self, node: ast.expr) -> str:
        """The node's text, in brackets unless it binds as tightly as a name."""
        return self.of(node) if is_atom(node) else f"({self.of(node)})"

    def replace(self, node: Located, text: str) -> Edit:
        return Edit(self.start(node), self.end(node), text)

    def wrap(self, node: Located, before: str, after: str) -> list[Edit]:
        start, end = self.start(node), self.end(node)
        return [Edit(start, start, before), Edit(end, end, after)]

    def suffix(self, node: ast.expr, text: str) -> list[Edit]:
        return self.wrap(node, "", text) if is_atom(node) else self.wrap(node, "(", ")" + text)

    def rename(self, node: ast.Attribute | ast.keyword, name: str) -> Edit:
        if isinstance(node, ast.Attribute):
            return Edit(self.end(node) - len(node.attr), self.end(node), name)
        return Edit(self.start(node), self.start(node) + len(node.arg or ""), name)

    def restring(self, node: ast.expr, value: str) -> Edit:
        """Gives a string literal another value, in the same quotes."""
        quote = self.of(node)[-1]
        plain = value.isprintable() and not {quote, "\\"} & set(value)
        return self.replace(node, quote + value + quote if plain else repr(value))

    def arguments(self, call: ast.Call) -> list[ast.expr | ast.keyword]:
        arguments: list[ast.expr | ast.keyword] = [*call.args, *call.keywords]
        return sorted(arguments, key=self.start)

    def add_argument(self, call: ast.Call, text: str) -> Edit:
        close = self.end(call) - 1
        if not (arguments := self.arguments(call)):
            return Edit(close, close, text)
        end = self.end(arguments[-1])
        end += len(re.split(r"[^\s)]", self.text[end:close])[0].rstrip())  # the argument's own brackets
        return Edit(end, end, f", {text}")

    def remove_argument(self, call: ast.Call, argument: ast.expr | ast.keyword) -> Edit:
        """Takes the argument out with one of its commas, and with its line if it has one to itself."""
        start, end = self.start(argument), self.end(argument)
        before, after = self.text[:start], self.text[end : self.end(call)]
        if comma := re.match(r"\s*,[ \t]*", after):
            end += comma.end()
            indent = before[len(before.rstrip(" \t")) :]
            if self.text.startswith(self.newline, end):
                alone = before.removesuffix(indent).endswith("\n")
                return Edit(start - len(indent), end + len(self.newline) * alone, "")
            return Edit(start, end, "")
        comma = re.search(r",\s*\Z", before[self.start(call) :])
        return Edit(start - len(comma[0]) if comma else start, end, "")

    def fix(self, note: str, edits: Iterable[Edit]) -> Fix:
        """Of two edits that overlap, the first is made: the other fault shows again on the next run."""
        pieces, done = [], 0
        for edit in sorted(dict.fromkeys(edits), key=lambda edit: edit[:2]):
            if edit.start >= done:
                pieces += [self.text[done : edit.start], edit.text]
                done = edit.end
        return Fix("".join(pieces) + self.text[done:], note)


def is_atom(node: ast.expr) -> bool:
    return isinstance(node, _ATOMS) or (isinstance(node, ast.Constant) and isinstance(node.value, str))


def name_of(node: ast.AST) -> str:
    """The last word of a name or an attribute: `mean` for `df.mean`."""
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""


def root_of(node: ast.AST) -> str:
    """The name that a chain of attributes, calls and subscripts starts from."""
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    return name_of(node)


def same(first: ast.AST, second: ast.AST) -> bool:
    return ast.unparse(first) == ast.unparse(second)
