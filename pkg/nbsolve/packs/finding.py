"""Finds the packs, and reads their manifests. None of their code is loaded here."""

import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial
from importlib import import_module
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

from nbsolve import config, places
from nbsolve.packs.manifest import MANIFEST, read_manifest
from nbsolve.packs.pack import Pack
from nbsolve.shadows import admit
from nbsolve.task import PACK_NAME
from nbsolve.workspace import is_home

GROUP = "nbsolve.packs"


def installed(
    root: str | os.PathLike[str] = ".",
    settings: config.Settings | None = None,
    options: Mapping[str, Any] = {},
) -> list[Pack]:
    """The project's packs, the user's, those of installed packages, and the built-in ones: the first of each name."""
    root = Path(root).resolve()
    settings = settings or config.load(root, {})[0]
    own = [] if is_home(root) else list(_in_folder(root / places.PROJECT_FOLDER / "packs"))
    trusted = own if settings.trusted.get(str(root)) else []
    found: dict[str, Pack] = {}
    for pack in (
        *(_of_path(path, "project") for path in trusted),
        *(_of_path(path, "user") for path in _in_folder(places.configuration() / "packs")),
        *_of_packages(root, settings),
        *_built_in(),
        # Not even their manifests are read. They come last, so that they put no other out of use.
        *(_withheld(path.stem, "project", f"The project's {path.stem} pack") for path in own if not trusted),
    ):
        if settings.packs.get(pack.name, {}).get("enabled", True):
            found.setdefault(pack.name, pack.for_task(root, settings.packs, options))
    # No pack may make a repair of `nbsolve check`, and the general one claims every task that is left.
    return sorted(found.values(), key=lambda pack: (pack.name != "check", pack.name == "general"))


def _built_in() -> Iterator[Pack]:
    for folder in sorted(manifest.parent for manifest in Path(__file__).parent.glob(f"*/{MANIFEST}")):
        yield _pack(folder.name, "built-in", folder, partial(_register, f"{GROUP}.{folder.name}"))


def _in_folder(folder: Path) -> list[Path]:
    return [path for path in sorted(folder.glob("[!._]*")) if path.is_dir() or path.suffix == ".py"]


def _of_path(path: Path, origin: str) -> Pack:
    if not path.is_dir():
        return _pack(path.stem, origin, None, partial(_register_file, path))
    code = path / "__init__.py"
    return _pack(path.name, origin, path, partial(_register_file, code) if code.exists() else None)


def _of_packages(root: Path, settings: config.Settings) -> Iterator[Pack]:
    """A kernel has its own folder on the path. No project may pass for a package there, or for a package's module."""
    nearby = {root, Path.cwd()}
    path = tuple(entry for entry in sys.path if Path(entry).resolve() not in nearby)
    stamps = tuple(Path(entry).exists() and Path(entry).stat().st_mtime_ns for entry in path)
    for name, target in _entry_points(path, stamps):
        module, _, function = target.partition("[")[0].replace(" ", "").partition(":")
        package, *inner = module.split(".")
        tops = _places_of(package)
        holders = {top.parent.resolve() for top in tops} & nearby
        if not all(settings.trusted.get(str(folder)) for folder in holders):
            yield _withheld(name, "external", f"The {name} pack would be the project's own {package}, which")
        else:
            if tops:
                admit(package)
            folder = next(filter(Path.is_dir, (top.joinpath(*inner) for top in tops)), None)
            yield _pack(name, "external", folder, partial(_register, module, function=function or "register"))


def _places_of(package: str) -> list[Path]:
    """The folders or the file that importing it would load."""
    if not (package.isidentifier() and (spec := find_spec(package))):
        return []
    return [Path(each) for each in spec.submodule_search_locations or [spec.origin or ""] if each]


@cache
def _entry_points(path: tuple[str, ...], stamps: tuple[int, ...]) -> list[tuple[str, str]]:
    """The `stamps` change when a package is installed."""
    from importlib.metadata import distributions

    packages = [
        each for each in distributions(path=list(path)) if GROUP in (each.read_text("entry_points.txt") or "")
    ]
    points = [point for each in packages for point in each.entry_points.select(group=GROUP)]
    return sorted((point.name, point.value) for point in points)


def _withheld(name: str, origin: str, subject: str) -> Pack:
    return Pack(name, origin=origin, fault=f"{subject} is loaded only after `nbsolve trust`.")


def _pack(name: str, origin: str, folder: Path | None, register: Callable[[Pack], object] | None) -> Pack:
    if not re.fullmatch(PACK_NAME, name):
        rule = "its name must be two or more small letters, digits, - and _"
        return Pack(name, origin=origin, fault=f"The {name} pack is broken: {rule}.")
    try:
        manifest = read_manifest(folder) if folder else {}
    except (OSError, ValueError, RecursionError) as error:
        return Pack(name, origin=origin, fault=f"The {name} pack is broken ({MANIFEST}): {error}.")
    return Pack(name, origin=origin, folder=folder, register=register, **manifest)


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
    # A loader would leave bytecode in the project.
    exec(compile(file.read_bytes(), file, "exec", dont_inherit=True), vars(module))
    module.register(pack)
