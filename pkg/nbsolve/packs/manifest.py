"""What `pack.toml` says of a pack. It is read without loading any code."""

import os
import re
import shutil
import sys
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from nbsolve.decoding import text_of

MANIFEST = "pack.toml"


@dataclass(kw_only=True, eq=False)
class Manifest:
    description: str = ""
    requires: Sequence[str] = field(default_factory=list)  # modules
    programs: Sequence[str] = field(default_factory=list)
    install: str = ""  # the line that meets those
    extra: str = ""  # or the extra of nbsolve's that does
    route: Mapping[str, str] = field(default_factory=dict)  # patterns for the `goal` and the `code`
    always: bool = False  # it is on even for a task that its route does not match
    declines: str = ""  # why a task that is routed to it may not be claimed

    @property
    def is_for_all(self) -> bool:
        return self.always or not self.route


def read_manifest(folder: Path) -> dict[str, Any]:
    """Raises OSError or ValueError."""
    if not (file := folder / MANIFEST).is_file():
        return {}
    manifest = tomllib.loads(text_of(file.read_bytes()))
    kinds = {key: type(default) for key, default in vars(Manifest()).items()}
    for key, value in manifest.items():
        if not (kind := kinds.get(key)):
            raise ValueError(f"it has {', '.join(kinds)}, and no {key}")
        items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
        if not isinstance(value, kind) or not all(isinstance(item, str) for item in items):
            raise ValueError(f"{key} must be a {kind.__name__}{' of text' if kind in (list, dict) else ''}")
    for part, pattern in manifest.get("route", {}).items():
        if part not in ("goal", "code"):
            raise ValueError(f"a route has a goal and a code, and no {part}")
        try:
            rule(part, pattern)
        except re.error as error:
            raise ValueError(f"the route's {part} is no regular expression: {error.msg}") from None
    return manifest


def rule(part: str, pattern: str) -> re.Pattern[str]:
    if part == "goal":
        return re.compile(rf"\b(?:{pattern})\b", re.IGNORECASE)
    return re.compile(pattern, re.MULTILINE)


def missing(modules: Sequence[str], programs: Sequence[str]) -> list[str]:
    path = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    # Only a package's top is looked for, since to look inside it would import it.
    tops = {module: module.partition(".")[0] for module in modules}
    absent = [module for module, top in tops.items() if not (top in sys.modules or find_spec(top))]
    return absent + [program for program in programs if not shutil.which(program, path=path)]
