"""The thin unit that a candidate compiles, and the costly parts that are compiled once for it."""

import hashlib
import os
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from nbsolve.packs import Task, Trials, UsageError, install_command, read_text
from nbsolve.packs.cpp.builds import prebuilt
from nbsolve.packs.cpp.languages import uncommented
from nbsolve.packs.cpp.recipe import Recipe, program
from nbsolve.packs.cpp.toolchain import toolchain

MAIN = "nbsolve_numerics.cpp"
CPPAD = ("cppad/cppad.hpp", "cppad/cg.hpp", "eigen3/Eigen/Core")
PINOCCHIO, CROCODDYL = "pinocchio/codegen/cppadcg.hpp", "crocoddyl/core/solvers/box-fddp.hpp"
_NATIVE = Path(__file__).with_name("native")
_HEADER = "precompiled.hpp"
_FLAGS = (
    *("-std=c++20", "-DNDEBUG", "-w", "-pie"),
    # What Pinocchio's own CMake files define, for a function that calls it.
    *("-DBOOST_MPL_LIMIT_LIST_SIZE=30", "-DBOOST_MPL_LIMIT_VECTOR_SIZE=30"),
    *("-DBOOST_MPL_CFG_NO_PREPROCESSED_HEADERS", "-DBOOST_FUSION_INVOKE_MAX_ARITY=12"),
)
_PLACES = ("-g1", "-fno-optimize-sibling-calls")  # so that a call can be traced to its line
_COVERAGE = ("--coverage", "-fprofile-filter-files=/tree/")  # of the workspace's lines alone
_RPATH = "-Wl,--disable-new-dtags"  # so that the search path serves the libraries' own dependencies too
_SYMBOL = re.compile(r'(?P<path>[^"\n]+?):(?P<name>(?:[A-Za-z_]\w*::)*[A-Za-z_]\w*)')


@dataclass(frozen=True)
class Symbol:
    path: str
    name: str
    text: str = ""  # of a file outside the workspace, which only its own build is given

    @classmethod
    def of(cls, text: str, task: Task, may_be_outside: bool = False) -> "Symbol":
        if not (found := _SYMBOL.fullmatch(text)):
            raise UsageError(f"Name a function as FILE:NAME, such as arm.hpp:arm::step, not {text!r}.")
        path = named(found["path"], task, "file", may_be_outside)
        if path.startswith("../"):
            source = read_text(task.root / path, "replace")
            return cls(
                f"nbsolve_{hashlib.sha256(source.encode()).hexdigest()[:8]}.hpp", found["name"], source
            )
        return cls(path, found["name"])

    def is_template(self, source: str) -> bool:
        """So it is taken to be, unless this text of its file declares it as a plain function."""
        name = re.compile(rf"[\w>&*](?<!\breturn)\s*\b{self.name.rpartition('::')[2]}\s*\(")
        statements = re.split(r"[;{}]", re.sub(r"(?m)^[ \t]*#.*", "", uncommented(source)))
        heads = (each[: found.start() + 1] for each in statements if (found := name.search(each)))
        return bool(re.search(r"\btemplate\b", next(heads, "template")))


@dataclass(frozen=True)
class Unit:
    """A `main` that serves these commands of `native/`."""

    commands: Sequence[str]
    symbols: Sequence[Symbol] = ()
    definitions: Sequence[str] = ()
    role: str = "candidate"  # builds of different roles can be open at once

    @property
    def paths(self) -> list[str]:
        return list(dict.fromkeys(each.path for each in self.symbols))

    @property
    def source(self) -> str:
        commands = ", ".join(f"nbsolve::{command}" for command in self.commands)
        return "\n".join(
            [
                f"// The {self.role}.",
                "#define main nbsolve_unused_main",
                *(f'#include "{path}"' for path in self.paths),
                "#undef main",
                *self.definitions,
                f"int main() {{ const nbsolve::Command all[] = {{{commands}}};",
                "  return nbsolve::serve(all, std::size(all)); }\n",
            ]
        )

    def also(self, *commands: str, definition: str = "", symbol: Symbol | None = None) -> "Unit":
        return replace(
            self,
            commands=[*self.commands, *commands],
            symbols=[*self.symbols, *filter(None, [symbol])],
            definitions=[*self.definitions, definition],
        )

    def uses(self, command: str) -> bool:
        return any(each.startswith(f"{command}(") for each in self.commands)


def named(text: str, task: Task, kind: Literal["file", "folder"], may_be_outside: bool = False) -> str:
    """A path, from the workspace's root."""
    path = Path(os.path.relpath(task.root / text, task.root))
    if ".." in path.parts and not may_be_outside:
        raise UsageError(f"{text} is outside the workspace.")
    exists = (task.root / path).is_file() if kind == "file" else (task.root / path).is_dir()
    if not (exists or path.as_posix() in task.edit):  # the task may be to write it
        raise UsageError(f"There is no {kind} {text}.")
    return path.as_posix()


def on_scalar(name: str, scalar: str, callee: str) -> str:
    """The definition of a `Function`."""
    parameters = f"const {scalar}* x, std::vector<{scalar}>& y"
    return f"static void {name}({parameters}) {{ nbsolve::function(&::{callee}, x, y); }}"


def as_jacobian(name: str, callee: str) -> str:
    parameters = "const double* x, double* matrix, double* stored"
    return f"static void {name}({parameters}) {{ nbsolve::jacobian(&::{callee}, x, matrix, stored); }}"


def generating(function: str, is_timed: bool) -> str:
    return f'generate({function}, R"path({toolchain().cc})path", "{_level(is_timed)}")'


class Libraries:
    """Finds the headers at once, and builds on them when a unit first needs it."""

    def __init__(self, headers: Sequence[str]) -> None:
        self._prefixes = list(dict.fromkeys(map(_prefix_with, headers)))
        folders = (prefix / name for prefix in self._prefixes for name in ("include", "include/eigen3"))
        self._include = [_NATIVE, *filter(Path.is_dir, folders)]
        self._built: dict[tuple[str, ...], Path] = {}

    def recipe(
        self, trials: Trials, unit: Unit, include: Sequence[str], sources: Sequence[str], link: Sequence[str]
    ) -> Recipe:
        is_timed = unit.uses("control")
        # GCC silently ignores a precompiled header whose -O or -g is not the unit's.
        flags = [*_FLAGS, _level(is_timed), *_PLACES]
        header = self._part(trials, [], flags, _HEADER) / _HEADER
        extras = ([["mpc.cpp"]] if is_timed else []) + ([["rnea.cpp"]] if unit.uses("joint") else [])
        parts = [self._part(trials, names, [*_FLAGS, _level(is_timed)]) for names in extras]
        parts.append(self._part(trials, ["driver.cpp", "tapes.cpp"], [*_FLAGS, _level(is_timed=False)]))
        libraries = ["cppad_lib", "dl", *(["crocoddyl"] if is_timed else []), *link]
        outside = {each.path: each.text for each in unit.symbols if each.text}
        # The unit has its own files already, and the workspace's must not define an outside file's names.
        others = [each for each in sources if not (outside or each in unit.paths)]
        return program(
            [MAIN, *others],
            files={MAIN: f'#include "{header}"\n{unit.source}', **outside},
            include=[".", *include, *self._include],
            link=[*(part / "libprogram.a" for part in parts), *map(self._library, libraries), _RPATH],
            flags=[*flags, *_COVERAGE * unit.uses("coverage")],
            read=[header.parent],
        )

    def _part(self, trials: Trials, names: Sequence[str], flags: Sequence[str], header: str = "") -> Path:
        if (key := (*names, *flags)) not in self._built:
            files = {name: f"#include <{name}>\n" for name in names} | {_HEADER: "#include <scalars.hpp>\n"}
            recipe = program(
                names, files=files, include=self._include, flags=flags, kind="static", header=header
            )
            self._built[key] = prebuilt(trials, recipe)
        return self._built[key]

    def _library(self, name: str) -> Path | str:
        files = (
            prefix / folder / f"lib{name}.so" for prefix in self._prefixes for folder in ("lib", "lib64")
        )
        return next(filter(Path.exists, files), name)


def _level(is_timed: bool) -> str:
    return "-O2" if is_timed else "-O0"


def _prefix_with(header: str) -> Path:
    """PyPI's builds come first, then the user's own."""
    announced = filter(None, os.environ.get("CMAKE_PREFIX_PATH", "").split(os.pathsep))
    wheels = (f"{folder}/cmeel.prefix" for folder in sys.path if folder)
    for prefix in map(Path, (*wheels, *announced, sys.prefix, "/usr/local", "/usr")):
        if (prefix / "include" / header).exists():
            return prefix
    raise UsageError(f"This check needs the header {header}, which cannot be found: {install_command('cpp')}")
