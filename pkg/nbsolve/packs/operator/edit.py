"""Puts a delivery into a cell or file by adding lines. The original stays as it is, and is the fallback.

This is apart from `delivery`, since the process that tunes a file never imports torch.
"""

import ast
import io
import re
from dataclasses import dataclass

from nbsolve.errors import Conflict

_MAGIC = re.compile(r"^([ \t]*)([%!](?=[%!]?[A-Za-z])|[\w, ]+=\s*[%!]).*")
_OUTERMOST = ("staticmethod", "classmethod")


@dataclass(frozen=True)
class Delivery:
    text: str
    decorator: str  # the one name that the text defines
    target: str  # the qualified name of the function to decorate, such as "Model.forward"
    is_method: bool


def insert(source: str, delivery: Delivery, variable: str = "") -> str:
    """Decorates the definition. Where `source` has none, it wraps `variable` at the end.

    A kernel that was delivered before for the same code is replaced.
    """
    mark = "\ufeff" if source.startswith("\ufeff") else ""
    lines = list(io.StringIO(source.removeprefix(mark), newline=""))
    newline = "\r\n" if lines and lines[0].endswith("\r\n") else "\n"
    tree, block = _parsed(lines), delivery.text.replace("\n", newline)
    path = _definition(tree, [name for name in delivery.target.split(".") if name != "<locals>"])
    earlier = _definition(tree, [delivery.decorator])
    if path:
        function, use = path[-1], f"@{delivery.decorator}"
        decorators = [f"@{ast.unparse(one)}" for one in function.decorator_list]
        if use not in decorators:
            inner = [one for one in function.decorator_list if ast.unparse(one) not in _OUTERMOST]
            at = (inner[0] if inner else function).lineno - 1
            lines.insert(at, lines[function.lineno - 1][: function.col_offset] + use + newline)
        place = _start(path[0], lines)
    elif variable:
        place, use = len(lines), _wrapping(delivery, variable)
        if not any(line.strip() == use for line in lines):
            if lines:
                lines[-1] = lines[-1].rstrip("\r\n") + newline * (1 if earlier else 3)
            lines.append(use + newline)
    else:
        raise Conflict(f"{delivery.target} is not defined in this source.")
    if earlier:
        moved = bool(path) and use not in decorators and path[0].lineno < earlier[0].lineno
        start, end = earlier[0].lineno - 1 + moved, (earlier[0].end_lineno or 0) + moved
        lines[start:end] = [block]
    else:
        lines.insert(place, block + newline * 2)
    return mark + "".join(lines)


def _parsed(lines: list[str]) -> ast.Module:
    for attempt in (lines, [_MAGIC.sub(r"\1pass", line) for line in lines]):
        try:
            return ast.parse("".join(attempt))
        except SyntaxError as error:
            problem = f"line {error.lineno}: {error.msg}"
    raise Conflict(f"The source cannot be parsed ({problem}).")


def _definition(scope: ast.AST, names: list[str]) -> list[ast.FunctionDef | ast.ClassDef]:
    """The definitions on the way to a qualified name. Of two with one name, the later counts."""
    for node in reversed(getattr(scope, "body", ())):
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and node.name == names[0]:
            rest = _definition(node, names[1:]) if names[1:] else []
            return [node, *rest] if len(rest) == len(names) - 1 else []
    return []


def _start(node: ast.FunctionDef | ast.ClassDef, lines: list[str]) -> int:
    """Above its decorators and its comment, but never above a file's first comments."""
    start = top = min(one.lineno for one in (node, *node.decorator_list)) - 1
    while top and lines[top - 1].startswith("#"):
        top -= 1
    return top or start


def _wrapping(delivery: Delivery, variable: str) -> str:
    if not delivery.is_method:
        return f"{variable} = {delivery.decorator}({variable})"
    method = delivery.target.rpartition(".")[2]
    owner = variable.removesuffix(f".{method}")
    return f"{owner}.{method} = {delivery.decorator}(type({owner}).{method}).__get__({owner})"


def unwrapping(cell: str, delivery: Delivery) -> str:
    """The statement that undoes a cell from `insert` once it has run, or nothing if it wraps no variable."""
    variable, wraps, _ = cell.rstrip().rpartition("\n")[2].partition(f" = {delivery.decorator}(")
    if not wraps:
        return ""
    return f"del {variable}" if delivery.is_method else f"{variable} = {variable}.__wrapped__"
