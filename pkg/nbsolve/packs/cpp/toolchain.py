"""The compilers and build tools of this machine."""

import hashlib
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from nbsolve.packs import Python, UsageError, install_command

_PARTS = ("bin", "lib", "lib64", "libexec", "include", "share/cmake*", "*-linux-gnu")
_COMPILER = "install GCC or Clang, or name one in CC and CXX."


@dataclass(frozen=True)
class Toolchain:
    cc: Path
    cxx: Path
    cmake: Path
    ninja: Path
    versions: tuple[str, ...]
    fingerprint: str  # it changes when any of the programs does

    @property
    def ctest(self) -> Path:
        return self.cmake.with_name("ctest")

    @property
    def runtime(self) -> tuple[Path, ...]:
        programs = (self.cc, self.cxx, self.cmake, self.ninja)
        return (*Python.current().runtime, *(folder for each in programs for folder in installation(each)))

    def __str__(self) -> str:
        return ", ".join(self.versions)


def toolchain() -> Toolchain:
    compilers = (os.environ.get("CC") or "cc", os.environ.get("CXX") or "c++")
    programs = (*(located(name, _COMPILER) for name in compilers), located("cmake"), located("ninja"))
    stamps = tuple((str(each.resolve()), each.stat().st_size, each.stat().st_mtime_ns) for each in programs)
    return _identified(programs, stamps)


def located(name: str, remedy: str = "") -> Path:
    """A kernel's own environment is often not on its PATH."""
    found = shutil.which(name, path=os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()]))
    if not found:
        raise UsageError(f"The cpp pack needs {name}: {remedy or install_command('cpp')}")
    return Path(found).absolute()


def installation(program: Path) -> list[Path]:
    """What a program needs to read. Never its whole prefix, which may be `~/.local`."""
    prefixes = {program.parent.parent, program.resolve().parent.parent}
    return [program, *(folder for prefix in prefixes for part in _PARTS for folder in prefix.glob(part))]


@lru_cache(maxsize=4)
def _identified(programs: tuple[Path, Path, Path, Path], stamps: object) -> Toolchain:
    _, cxx, cmake, ninja = programs
    versions = (_version(cxx), _version(cmake), f"ninja {_version(ninja)}")
    fingerprint = hashlib.sha256(repr((programs, stamps, versions)).encode()).hexdigest()[:12]
    return Toolchain(*programs, versions, fingerprint)


def _version(program: Path) -> str:
    try:
        done = subprocess.run([program, "--version"], capture_output=True, text=True, timeout=60, check=True)
    except (OSError, subprocess.SubprocessError) as error:
        raise UsageError(f"{program} does not run: {error}") from None
    return done.stdout.partition("\n")[0].strip()
