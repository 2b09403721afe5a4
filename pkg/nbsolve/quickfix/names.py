"""Undefined names: a missing import, a slip, or, most often, a variable that an earlier cell never made."""

import ast
import builtins
import keyword
import re
from collections.abc import Iterator

from nbsolve.quickfix.code import Code, Fix
from nbsolve.quickfix.exports import exports, home_of, is_installed, submodules
from nbsolve.quickfix.failure import Failure, bound_in
from nbsolve.quickfix.imports import add_import, import_statement
from nbsolve.quickfix.spelling import is_typo, near_misses, words_of
from nbsolve.quickfix.tables import table
from nbsolve.quickfix.values import is_a, is_array

_CLASS_NAME = re.compile(r"[A-Z]\w{2,}")


def undefined_names(failure: Failure) -> Iterator[Fix]:
    code, name = failure.code, undefined_name(failure.error)
    uses = [node for node in code.all(ast.Name) if node.id == name]
    if not uses or name in bound_in(code.tree):
        return
    uses.sort(key=code.start)
    statements = _imports(failure, name, uses)
    for statement in statements:
        yield code.fix(f"`{name}` needs `{statement}`", [add_import(code, statement, uses[0])])
    for right in [] if statements else _intended(failure, name, uses):
        yield code.fix(f"`{name}` is not defined; `{right}` is", [code.replace(use, right) for use in uses])


def undefined_name(error: BaseException) -> str:
    return error.name or "" if type(error) is NameError else ""


def _imports(failure: Failure, name: str, uses: list[ast.Name]) -> list[str]:
    """The imports that fit every use of the name."""
    code, known = failure.code, table("imports")
    parents = [code.parents[use] for use in uses]
    members = {parent.attr for parent in parents if isinstance(parent, ast.Attribute)}
    dotted = all(isinstance(parent, ast.Attribute) for parent in parents)
    called = any(_is_called(code, use) for use in uses)

    if dotted and name in known["aliases"]:
        module = known["aliases"][name]
        if is_installed(module.partition(".")[0]) and (
            name in known["unmistakable"] or _has(module, members)
        ):
            return [import_statement(module, name)]
    if dotted:
        packages = [f"{package}.{name}" for package in known["packages"]]
        if modules := [module for module in (name, *packages) if _has(module, members)]:
            return [import_statement(module, name) for module in modules[: 1 if modules[0] == name else None]]
    homes = [module for module, names in known["names"].items() if name in names.split()]
    if any(is_array(failure.value(node)) for use in uses for node in ast.walk(code.parents[use])):
        homes.sort(key="math".__eq__)  # numpy's `sqrt` for an array
    for module in homes:
        # `date` and `product` are as likely to be variables, unless they are used as only the import can be.
        constructs = members & set(known["factories"].get(name, "").split())
        if (called or constructs or name in known["unmistakable"]) and is_installed(module.partition(".")[0]):
            return [import_statement(f"{module}.{name}", name)]
    if homes or not (called or (dotted and _CLASS_NAME.fullmatch(name))):
        return []
    # A plain word such as `test` or `scale` could be the user's own function.
    module = "" if name.isalpha() and name.islower() else home_of(name)
    return [import_statement(f"{module}.{name}", name)] if module and _is_in_context(code, module) else []


def _has(module: str, members: set[str]) -> bool:
    """Whether this is a module with all these members, and none that a variable of its name would have."""
    if not is_installed(module) or members <= set(table("imports")["data_members"].split()):
        return False
    listed = set(table("imports")["members"].get(module, "").split())
    return members <= listed | exports(module) or members <= exports(module) | set(submodules(module))


def _is_in_context(code: Code, module: str) -> bool:
    return bool(re.search(table("imports")["context"].get(module, ""), code.text))


def _intended(failure: Failure, name: str, uses: list[ast.Name]) -> list[str]:
    code, known = failure.code, table("imports")
    if name in known["foreign"] and (name not in known["constants"]) == all(map(code.call_of, uses)):
        return [known["foreign"][name]]
    if any(code.call_of(use) for use in uses):
        names = [n for scope in failure.scopes for n in list(scope) if callable(scope[n])]
    else:
        names = [n for scope in failure.scopes[:-1] for n in list(scope)] + ["True", "False", "None"]
    names = [n for n in names if not n.startswith("_")]
    return [
        right
        for right in near_misses(name, names)
        if (is_typo(name, right) or _differs_in_form(name, right, failure)) and _fits(failure, right, uses)
    ]


def _differs_in_form(name: str, right: str, failure: Failure) -> bool:
    """`totalSales` for `total_sales`. But `Xfit` and `xfit`, or `pca` and `PCA`, are two things each."""
    if name.replace("_", "").lower() != right.replace("_", "").lower():
        return False
    if keyword.iskeyword(right) or hasattr(builtins, right):
        return not name.islower()
    value = failure.variable(right)
    if is_a(value, "type"):
        return name[0].isupper()
    lettered = name[0] in "xyXY" or any(len(word) == 1 for word in words_of(name) + words_of(right))
    marked = name.isupper() != right.isupper() or name.strip("_") != name or right.strip("_") != right
    return len(name) >= 4 and not (lettered or marked or is_a(value, "module"))


def _fits(failure: Failure, right: str, uses: list[ast.Name]) -> bool:
    """A name that stands beside its look-alike in one expression is not meant to be that look-alike."""
    code = failure.code
    siblings = [node for use in uses for node in ast.iter_child_nodes(code.parents[use])]
    return not any(
        isinstance(n, ast.Name) and n.id == right and isinstance(n.ctx, ast.Load) for n in siblings
    )


def _is_called(code: Code, use: ast.Name) -> bool:
    parent = code.parents[use]
    return bool(code.call_of(use)) or use in (
        *getattr(parent, "decorator_list", ()),
        *getattr(parent, "bases", ()),
    )
