"""The Python of an image or template, which can only be learnt by asking it."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

from nbsolve.errors import UsageError
from nbsolve.phrases import last_line
from nbsolve.sandbox.base import Sandbox
from nbsolve.sandbox.policy import Policy
from nbsolve.sandbox.python import Python
from nbsolve.sandbox.scratch import scratch_folder

# It lists what is importable from outside the environment: a project that was installed as editable.
_QUESTION = """
import json, os, pkgutil, sys
roots = [entry for entry in sys.path if entry]
for name, finder in list(sys.modules.items()):
    if name.startswith("__editable___"):
        for module, place in getattr(finder, "MAPPING", {}).items():
            roots.append(place.rsplit("/", module.count(".") + 1)[0])
installed = tuple(os.path.join(prefix, "lib") for prefix in (sys.prefix, getattr(sys, "base_prefix", sys.prefix)))
outside = [root for root in roots if not root.startswith(installed) and not root.endswith("-packages")]
modules = [[root, [found[1] for found in pkgutil.iter_modules([root])]] for root in outside]
print(json.dumps([sys.executable, "%d.%d" % sys.version_info[:2], os.environ.get("PATH", os.defpath), modules]))
"""
_SECONDS = 120


def examined(python: Python, sandbox: Sandbox, root: Path, live: bool) -> Python:
    """For the project at `root`. If `live`, it is to be given this process's objects."""
    if not sandbox.foreign or python.search_path:
        return python
    program = python.executable
    with scratch_folder() as folder:
        done = sandbox.run([program, "-c", _QUESTION], Policy(folder), cwd=folder, seconds=_SECONDS)
    answer = last_line(done.output)
    try:
        executable, version, path, modules = json.loads(answer)
    except (TypeError, ValueError):
        raise UsageError(
            f"{program} does not run in {sandbox.name} (--python names another): {answer}"
        ) from None
    ours = "{}.{}".format(*sys.version_info)
    if live and version != ours:
        raise UsageError(f"This kernel's variables need Python {ours}, and {sandbox.name} has {version}.")
    editable = (found for place, names in modules for found in _counterpart(root, Path(place), names))
    return Python(Path(executable), (), tuple(dict.fromkeys(editable)), f"{Path(executable).parent}:{path}")


def _counterpart(root: Path, place: Path, modules: list[str]) -> Iterator[Path]:
    """The workspace's folder for one in the image's copy of the project, which no candidate changes."""
    for start in range(1, len(place.parts) + 1):
        folder = root.joinpath(*place.parts[start:])
        has_one = any((folder / name).is_dir() or (folder / f"{name}.py").is_file() for name in modules)
        if (has_one or not modules) and folder.is_dir() and folder.resolve().is_relative_to(root):
            yield folder
            return
