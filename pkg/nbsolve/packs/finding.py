"""Finds the packs, and reads their manifests. None of their code is loaded here."""

import os
import re
import sys
import tomllib
from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial
from importlib import import_module
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

from nbsolve import config, places
from nbsolve.packs.pack import Pack
from nbsolve.packs.routing import rule
from nbsolve.task import PACK_NAME
from nbsolve.workspace import is_home

GROUP, MANIFEST = "nbsolve.packs", "pack.toml"
_KEYS = {
    "description": str,
    "requires": list,
    "programs": list,
    "install": str,
    "route": dict,
    "always": bool,
    "declines": str,
}


def installed(
    root: str | os.PathLike[str] = ".",
    settings: config.Settings | None = None,
    options: Mapping[str, Any] = {},
) -> list[Pack]:
    """The project's packs, the user's, those of installed packages, and the built-in ones: the first of each name."""
    root = Path(root).resolve()
    settings = settings or config.load(root, {})[0]
    own = [] if is_home(root) else list(_in_folder(root / places.PROJECT_FOLDER / "packs", "project"))
    withheld = [] if settings.trusted.get(str(root)) else own
    for pack in withheld:
        pack.fault = f"The project's {pack.name} pack is loaded only after `nbsolve trust`."
    found: dict[str, Pack] = {}
    for pack in (
        *(pack for pack in own if pack not in withheld),
        *_in_folder(places.configuration() / "packs", "user"),
        *_of_packages(root),
        *_built_in(),
        *withheld,  # last, so that they put no other out of use
    ):
        pack.root, pack.options, pack.settings = root, options, settings.packs.get(pack.name, {})
        if pack.settings.get("enabled", True):
            found.setdefault(pack.name, pack)
    return list(found.values())


def _built_in() -> Iterator[Pack]:
    folders = [manifest.parent for manifest in Path(__file__).parent.glob(f"*/{MANIFEST}")]
    for folder in sorted(
        folders, key=lambda each: (each.name == "general", each.name)
    ):  # it claims every task
        yield _pack(folder.name, "built-in", folder, partial(_register, f"{GROUP}.{folder.name}"))


def _in_folder(folder: Path, origin: str) -> Iterator[Pack]:
    for path in sorted(folder.glob("[!._]*")):
        if path.is_dir():
            code = path / "__init__.py"
            yield _pack(path.name, origin, path, partial(_register_file, code) if code.exists() else None)
        elif path.suffix == ".py":
            yield _pack(path.stem, origin, None, partial(_register_file, path))


def _of_packages(root: Path) -> Iterator[Pack]:
    # A kernel has its own folder on the path, and a project must not pass for an installed package.
    path = tuple(entry for entry in sys.path if Path(entry).resolve() not in (root, Path.cwd()))
    stamps = tuple(Path(entry).exists() and Path(entry).stat().st_mtime_ns for entry in path)
    for name, module, function in _entry_points(path, stamps):
        package, *inner = module.split(".")
        spec = find_spec(package)
        folders = [Path(each, *inner) for each in (spec and spec.submodule_search_locations) or ()]
        folder = next(filter(Path.is_dir, folders), None)
        yield _pack(name, "external", folder, partial(_register, module, function=function or "register"))


@cache
def _entry_points(path: tuple[str, ...], stamps: tuple[int, ...]) -> list[tuple[str, str, str]]:
    """The `stamps` change when a package is installed."""
    from importlib.metadata import distributions

    packages = [
        each for each in distributions(path=list(path)) if GROUP in (each.read_text("entry_points.txt") or "")
    ]
    points = [point for each in packages for point in each.entry_points.select(group=GROUP)]
    return [(point.name, point.module, point.attr) for point in sorted(points, key=lambda point: point.name)]


def _pack(name: str, origin: str, folder: Path | None, register: Callable[[Pack], object] | None) -> Pack:
    try:
        if not re.fullmatch(PACK_NAME, name):
            raise ValueError("a pack's name is two or more small letters, digits, - and _")
        manifest = _manifest(folder / MANIFEST) if folder and (folder / MANIFEST).is_file() else {}
    except (OSError, ValueError, RecursionError, re.error) as error:
        return Pack(name, origin=origin, fault=f"The {name} pack is broken ({MANIFEST}): {error}.")
    return Pack(name, origin=origin, folder=folder, register=register, **manifest)


def _manifest(file: Path) -> dict[str, Any]:
    manifest = tomllib.loads(file.read_text("utf-8-sig"))
    for key, value in manifest.items():
        if key not in _KEYS:
            raise ValueError(f"it has {', '.join(_KEYS)}, and no {key}")
        items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
        if not isinstance(value, _KEYS[key]) or not all(isinstance(item, str) for item in items):
            raise ValueError(
                f"{key} must be a {_KEYS[key].__name__}{' of text' * (_KEYS[key] in (list, dict))}"
            )
    for part, pattern in manifest.get("route", {}).items():
        if part not in ("goal", "code"):
            raise ValueError(f"a route has a goal and a code, and no {part}")
        rule(part, pattern)
    return manifest


def _register(module: str, pack: Pack, function: str = "register") -> None:
    getattr(import_module(module), function)(pack)


def _register_file(file: Path, pack: Pack) -> None:
    """Read afresh for each task, so that an edit counts without restarting the kernel."""
    name = f"nbsolve_{pack.origin}_pack_{pack.name.replace('-', '_')}"
    for stale in [each for each in sys.modules if each.startswith(f"{name}.")]:
        del sys.modules[stale]
    spec = spec_from_file_location(name, file)
    assert spec
    module = sys.modules[name] = module_from_spec(spec)
    exec(
        compile(file.read_bytes(), file, "exec"), vars(module)
    )  # a loader would leave bytecode in the project
    module.register(pack)
