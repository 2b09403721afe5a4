"""What to build, and how. With the toolchain, a recipe is the key of a cached build."""

import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

PROGRAM = "program"
_KINDS = {
    "executable": f"add_executable({PROGRAM}",
    "static": f"add_library({PROGRAM} STATIC",
    "shared": f"add_library({PROGRAM} SHARED",
}
# As an object library, the header is compiled with the same flags as the sources, and its includes are tracked.
_PRECOMPILED = """
configure_file({source} {name} COPYONLY)
set_source_files_properties(${{CMAKE_BINARY_DIR}}/{name} PROPERTIES LANGUAGE CXX COMPILE_OPTIONS -xc++-header)
add_library(header OBJECT ${{CMAKE_BINARY_DIR}}/{name})
add_custom_command(OUTPUT {name}.gch DEPENDS header $<TARGET_OBJECTS:header> VERBATIM
  COMMAND ${{CMAKE_COMMAND}} -E create_symlink $<TARGET_OBJECTS:header> {name}.gch)
add_custom_target(precompiled ALL DEPENDS {name}.gch)
"""


@dataclass(frozen=True)
class Recipe:
    source: str = "."  # the workspace's folder with the top CMakeLists.txt
    project: str = ""  # or the text of one that is not the workspace's
    files: Mapping[str, str | bytes] = field(default_factory=dict)  # laid over the snapshot
    type: str = ""  # CMAKE_BUILD_TYPE
    defines: tuple[str, ...] = ()  # CMake's variables, as NAME=VALUE
    flags: tuple[str, ...] = ()  # for the compiler and the linker
    read: tuple[Path, ...] = ()  # dependencies, which the sandbox is to show

    @property
    def options(self) -> list[str]:
        """CMake's arguments. As one `SHELL:` group, flags that repeat are not merged."""
        flags = f"SHELL:{shlex.join(self.flags)}".replace(">", "$<ANGLE-R>") if self.flags else ""
        settings = (f"CMAKE_BUILD_TYPE={self.type}", f"NBSOLVE_FLAGS={flags}", *self.defines)
        return [f"-D{setting}" for setting in settings]


@dataclass(frozen=True)
class Preset(Recipe):
    """With the variables of one of the project's configure presets. The generator and the folder stay nbsolve's."""

    name: str = ""

    @property
    def options(self) -> list[str]:
        return [f"--preset={self.name}", *(each for each in super().options if each != "-DCMAKE_BUILD_TYPE=")]


def program(
    sources: Sequence[str],
    *,
    files: Mapping[str, str | bytes] = {},
    include: Sequence[str | Path] = (),
    link: Sequence[str | Path] = (),
    flags: Sequence[str] = (),
    read: Sequence[Path] = (),
    kind: Literal["executable", "static", "shared"] = "executable",
    header: str = "",
) -> Recipe:
    """One target, `PROGRAM`, with no CMakeLists.txt of the user's.

    A text names something in the workspace or in `files` (in `link`, a library), and a Path a dependency.
    `header` is precompiled, into the build's folder.
    """
    own = [_in_tree(each) for each in include if isinstance(each, str)]
    others = [each for each in include if isinstance(each, Path)]
    languages = "C CXX" if any(source.endswith(".c") for source in sources) else "CXX"
    lines = [
        "cmake_minimum_required(VERSION 3.24)",
        f"project({PROGRAM} {languages})",
        "add_compile_options(-fPIC)",
        f"include_directories({' '.join(own)})",
        f"include_directories(SYSTEM {_words(others)})",
        f"link_libraries({_words(link)})",
        f"{_KINDS[kind]} {' '.join(map(_in_tree, sources))})" if sources else "",
        _PRECOMPILED.format(source=_in_tree(header), name=Path(header).name) if header else "",
    ]
    shown = (*others, *(each.parent for each in link if isinstance(each, Path)), *read)
    return Recipe(project="\n".join(lines), files=files, flags=tuple(flags), read=shown)


def _in_tree(name: str) -> str:
    return f'"${{NBSOLVE_TREE}}/{_escaped(name)}"'


def _words(values: Iterable[str | Path]) -> str:
    return " ".join(f'"{_escaped(str(value))}"' for value in values)


def _escaped(text: str) -> str:
    return re.sub(r'[\\"$;]', r"\\\g<0>", text)
