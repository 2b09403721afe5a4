"""Python environments, learnt from their files. A project's interpreter is never run to ask it."""

import ast
import os
import re
import shutil
import site
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from nbsolve.decoding import decoded
from nbsolve.errors import UsageError
from nbsolve.sandbox.credentials import homes, is_secret, settings_folders

_EXECUTABLES = ("bin/python", "bin/python3", "Scripts/python.exe", "python.exe")
_STANDARD_LIBRARY = ("lib/python3*/os.py", "lib64/python3*/os.py", "lib/pypy3*/os.py", "Lib/os.py")
_SITES = ("lib*/py*/*-packages", "local/lib/python3*/*-packages", "Lib/site-packages")
_FINDERS = ("__editable___*_finder.py", "_editable_impl_*.py")


@dataclass(frozen=True)
class Python:
    executable: Path
    runtime: tuple[Path, ...]
    """What must be readable for it to start and to import its packages."""
    editable: tuple[Path, ...]
    """Import roots in the user's own folders, from editable installs, .pth files and PYTHONPATH."""
    search_path: str = ""
    """The PATH that leads to it, if it is in an image."""

    @classmethod
    def current(cls) -> Self:
        prefixes = [Path(p) for p in (sys.prefix, sys.exec_prefix, sys.base_prefix, sys.base_exec_prefix)]
        sites = [Path(entry) for entry in sys.path if entry.endswith(("site-packages", "dist-packages"))]
        return cls._assemble(Path(sys.executable), prefixes, sites, Path.cwd())

    @classmethod
    def in_image(cls, named: str | None) -> Self:
        """Only its name, until it is `examined`. A relative path is to an environment that is not there."""
        return cls(
            Path(named if named and (named.startswith("/") or "/" not in named) else "python3"), (), ()
        )

    @classmethod
    def find(cls, root: Path, named: str | None = None) -> Self:
        """The user's environment for the project at `root`. `named` is a path or a command."""
        if named is not None:
            path = root / os.path.expanduser(named)  # noqa: PTH111 (Path's raises)
            executable = _executable(path) or (path if path.is_file() else shutil.which(named))
            if executable is None:
                raise UsageError(f"There is no Python at {named}")
            return cls._read(Path(executable), root)
        active = [Path(os.environ[name]) for name in ("VIRTUAL_ENV", "CONDA_PREFIX") if os.environ.get(name)]
        for prefix in (root / ".venv", root / "venv", *active):
            is_conda_base = (prefix / "condabin").is_dir()
            if not is_conda_base and (executable := _executable(prefix)):
                return cls._read(executable, root)
        return cls.current()

    @classmethod
    def _read(cls, executable: Path, root: Path) -> Self:
        executable = _unshim(Path(os.path.normpath(executable.absolute())), root)
        if executable == Path(sys.executable):
            return cls.current()
        prefix = executable.parent.parent
        settings = _settings(prefix / "pyvenv.cfg")
        # A project can write anything in these, so each counts only if it leads to a real installation.
        folders = [_real(executable).parent, *([Path(settings["home"])] if "home" in settings else [])]
        bases = [base for folder in folders for base in (folder.parent, folder) if _is_installation(base)]
        if not bases:
            raise UsageError(f"{executable} does not belong to a Python installation")
        environment = [prefix] if settings else []
        sites = [path for pattern in _SITES for p in environment for path in p.glob(pattern)]
        if not settings or settings.get("include-system-site-packages", "").lower() == "true":
            versions = {path.parent.name for pattern in _STANDARD_LIBRARY for path in bases[0].glob(pattern)}
            sites += [path for pattern in _SITES for path in bases[0].glob(pattern)]
            sites += [Path(site.getuserbase(), "lib", version, "site-packages") for version in versions]
        return cls._assemble(executable, environment + bases, sites, root)

    @classmethod
    def _assemble(cls, executable: Path, prefixes: list[Path], sites: list[Path], root: Path) -> Self:
        runtime = [part for prefix in prefixes for part in _parts(prefix, root)]
        sites = [path for path in sites if path.is_dir() and _real(path).name.endswith("-packages")]
        runtime += [path for path in sites if not _inside(path, runtime)]
        if _inside(executable, runtime):
            runtime.append(executable)  # for the links that lead from it to the real program
        added = [path for folder in sites for path in _added_by(folder)]
        added += [Path(entry) for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]
        editable = [_real(path) for path in added if _is_import_root(path) and not _inside(path, runtime)]
        return cls(executable, tuple(dict.fromkeys(runtime)), tuple(dict.fromkeys(editable)))


def _executable(prefix: Path) -> Path | None:
    return next((prefix / name for name in _EXECUTABLES if (prefix / name).is_file()), None)


def _unshim(executable: Path, root: Path) -> Path:
    """The interpreter that a pyenv shim would run in `root`."""
    pyenv = executable.parent.parent
    if executable.parent.name != "shims":
        return executable
    files = [*(folder / ".python-version" for folder in (root, *root.absolute().parents)), pyenv / "version"]
    for version in " ".join(
        [os.environ.get("PYENV_VERSION", "").replace(":", " "), *map(_text, files)]
    ).split():
        matching = [path for path in pyenv.glob("versions/*") if f"{path.name}.".startswith(f"{version}.")]
        for prefix in sorted(matching, key=lambda path: (len(path.name), path.name), reverse=True):
            if (found := prefix / "bin" / executable.name).is_file():
                return found
    return executable


def _settings(path: Path) -> dict[str, str]:
    pairs = (line.partition("=") for line in _text(path).splitlines())
    return {key.strip().lower(): value.strip() for key, equals, value in pairs if equals}


def _is_installation(prefix: Path) -> bool:
    return prefix.is_absolute() and any(any(_real(prefix).glob(pattern)) for pattern in _STANDARD_LIBRARY)


def _parts(prefix: Path, root: Path) -> list[Path]:
    """A prefix whole, or only Python's parts of it where it holds other things too."""
    real = _real(prefix)
    if not (_is_broad(real) or _real(root).is_relative_to(real) or str(real) in ("/usr", "/usr/local")):
        return [prefix]
    parts = (prefix / name for name in ("bin", "lib", "lib64", "include", "Scripts", "Lib", "pyvenv.cfg"))
    return [part for part in parts if part.exists() and not part.is_symlink()]


def _is_broad(real: Path) -> bool:
    """Whether granting this would open a home folder, or settings."""
    return any(folder.is_relative_to(real) for folder in homes() | settings_folders())


def _is_import_root(path: Path) -> bool:
    real = _real(path)
    if not os.path.exists(real) or _is_broad(real) or is_secret(real):  # noqa: PTH110
        return False
    if real.name.startswith(".") and real.parent in homes():
        return False
    if real.is_file():
        return real.suffix in (".zip", ".egg", ".whl", ".py")
    return any(
        any(real.glob(pattern)) for pattern in ("*.py", "*/*.py", "*/*/*.py", "*.so", "*/*.so", "*.pyd")
    )


def _added_by(folder: Path) -> Iterator[Path]:
    """The import roots that a site-packages folder adds."""
    for file in sorted(folder.glob("*.pth")):
        for line in _text(file).splitlines():
            if line.strip() and not line.startswith(("#", "import ", "import\t")):
                yield folder / line.rstrip()
    for file in sorted(path for pattern in _FINDERS for path in folder.glob(pattern)):
        for module, location in _mapped(_text(file)):
            package = location.parent if location.name == "__init__.py" else location
            above = package.parents[module.count(".") :]
            if above and package.stem == module.rpartition(".")[2] and not _is_broad(_real(above[0])):
                yield above[0]
            else:  # the package is renamed, or lies right in the home folder
                yield package


def _mapped(source: str) -> Iterator[tuple[str, Path]]:
    """Modules and their places, from setuptools' `MAPPING = {...}` or the `map_module(...)` of editables."""
    literals = re.findall(r"^MAPPING\b[^=\n]*= *(\{.*\})$", source, re.MULTILINE)
    literals += [f"[{pair}]" for pair in re.findall(r"\.map_module(\(.*\))$", source, re.MULTILINE)]
    for literal in literals:
        with suppress(SyntaxError, TypeError, ValueError):
            yield from [(str(name), Path(place)) for name, place in dict(ast.literal_eval(literal)).items()]


def _inside(path: Path, folders: Iterable[Path]) -> bool:
    return any(_real(path).is_relative_to(_real(folder)) for folder in folders)


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _text(path: Path) -> str:
    with suppress(OSError):
        if path.is_file():
            return decoded(path.read_bytes(), errors="replace")[0].replace("\0", "")  # no path has one
    return ""
