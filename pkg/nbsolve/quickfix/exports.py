"""What installed modules offer, read from their files so that nothing is imported."""

import ast
import pkgutil
import re
import sys
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

from nbsolve.quickfix.tables import table
from nbsolve.quickfix.values import attribute_names

_ALL = re.compile(r"^__all__(?:: [^=]+)? \+?= [\[(]([^\])]*)", re.MULTILINE)
_AUTOSUMMARY = re.compile(r"^ {3,4}(\w+)(?: +-+ .*)?$", re.MULTILINE)
_DEFINITION = re.compile(r"^(?:def|class) ([A-Za-z]\w*)", re.MULTILINE)


def is_installed(module: str) -> bool:
    return module in sys.modules or module in sys.stdlib_module_names or _spec(module) is not None


def submodules(package: str) -> list[str]:
    spec = _spec(package)
    folders = spec and spec.submodule_search_locations
    return [module.name for module in pkgutil.iter_modules(folders)] if folders else []


def exports(module: str) -> frozenset[str]:
    if live := sys.modules.get(module):
        return frozenset(vars(live).get("__all__") or attribute_names(live))
    spec = _spec(module)
    return _listed(spec.origin) if spec and spec.origin and spec.origin.endswith(".py") else frozenset()


def home_of(name: str) -> str:
    """The first module of the well-known libraries that exports the name, if one does."""
    return next((module for module in table("imports")["searched"].split() if name in exports(module)), "")


@cache
def _listed(path: str) -> frozenset[str]:
    """The names in `__all__`. SciPy computes that, but lists the same names in each package's docstring."""
    text = Path(path).read_text(encoding="utf-8", errors="replace")
    if listed := [name for names in _ALL.findall(text) for name in re.findall(r"['\"](\w+)['\"]", names)]:
        return frozenset(listed)
    if ".. autosummary::" in text and path.endswith("__init__.py"):
        return frozenset(_AUTOSUMMARY.findall(ast.get_docstring(ast.parse(text)) or ""))
    return frozenset(_DEFINITION.findall(text))


def _spec(module: str) -> ModuleSpec | None:
    """Unlike `importlib.util.find_spec`, this does not import the parent packages."""
    parent, _, name = module.rpartition(".")
    if not parent:
        return PathFinder.find_spec(name)
    package = _spec(parent)
    folders = package and package.submodule_search_locations
    return PathFinder.find_spec(name, list(folders)) if folders else None
