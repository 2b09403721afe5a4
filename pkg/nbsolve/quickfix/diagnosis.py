"""Explains errors that a quick fix cannot mend."""

import errno
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import islice
from pathlib import Path

from nbsolve.quickfix.exports import is_installed
from nbsolve.quickfix.failure import causes_of, message_of, traceback_of
from nbsolve.quickfix.keys import labels_of, missing_keys
from nbsolve.quickfix.moves import missing_name, moves, removals
from nbsolve.quickfix.names import undefined_name
from nbsolve.quickfix.spelling import near_misses
from nbsolve.quickfix.tables import LIBRARIES, table
from nbsolve.quickfix.values import is_a, is_frame, table_of

_MAX_FILES = 500
_MAX_SHOWN = 12
_NETWORK_ERRORS = (
    "socket.gaierror",
    "urllib.URLError",
    "requests.ConnectionError",
    "requests.Timeout",
    "httpx.NetworkError",
    "httpx.TimeoutException",
    "ConnectionRefusedError",
)
_UNREACHABLE = (errno.ENETUNREACH, errno.EHOSTUNREACH)
_OPTIONAL = re.compile(r"optional dependency '([\w.-]+)'|`Import ([\w.-]+)` failed")


@dataclass(frozen=True)
class Diagnosis:
    text: str  # one or two lines for the user
    external: bool  # no change to the code can mend it


def diagnose(error: BaseException, namespace: Mapping[str, object]) -> Diagnosis | None:
    """What is known about the error's cause, if anything is. Never raises."""
    with suppress(Exception):  # as in `propose`
        known = (explain(error) for explain in (_removed, _package, _network, _file, _utf16))
        return next(filter(None, known), None) or _absent(error, namespace)
    return None


def _removed(error: BaseException) -> Diagnosis | None:
    message = message_of(error)
    missing = missing_name(error, message)
    # scikit-learn raises an ImportError of its own for `load_boston`.
    quoted = [name for name in removals() if f"`{name.rpartition('.')[2]}` has been removed" in message]
    for name in [missing, *quoted]:
        if name in removals():
            removal = removals()[name]
            return Diagnosis(
                f"`{name}` has been removed. {removal['advice']}", removal.get("external", False)
            )
    if missing in moves():
        changed = [
            removal["advice"] for name, removal in removals().items() if name.startswith(f"{missing}.")
        ]
        return Diagnosis(
            " ".join([f"`{missing}` is now `{moves()[missing]}`.", *changed[:1]]), external=False
        )
    return None


def _package(error: BaseException) -> Diagnosis | None:
    distributions = table("imports")["distributions"]
    optional = _OPTIONAL.search(message_of(error))
    if isinstance(error, ImportError) and optional:
        module = optional[1] or optional[2]
    elif isinstance(error, ModuleNotFoundError) and error.name:
        module = error.name
    else:
        return None
    package = module.partition(".")[0]
    if host := table("imports")["hosted"].get(module):
        return Diagnosis(f"`{module}` exists only on {host}.", external=True)
    if module not in distributions and is_installed(package):
        return Diagnosis(f"The installed `{package}` has no module `{module}`.", external=False)
    if similar := near_misses(module, [name for name in LIBRARIES if is_installed(name)]):
        return Diagnosis(f"There is no module `{module}`, but there is `{similar[0]}`.", external=False)
    if module in distributions or optional:
        text = f"`{module}` is not installed. Run `%pip install {distributions.get(module, module)}`."
        return Diagnosis(text, external=True)
    advice = f"If it is a published package of that name, run `%pip install {package}`."
    return Diagnosis(f"`{module}` is not installed, and is not a file here. {advice}", external=True)


def _network(error: BaseException) -> Diagnosis | None:
    if is_a(error, "urllib.HTTPError"):
        return Diagnosis(f"The server answered with status {vars(error).get('code')}.", external=True)
    if is_a(error, *_NETWORK_ERRORS) or (isinstance(error, OSError) and error.errno in _UNREACHABLE):
        reasons = [
            cause.strerror for cause in causes_of(error) if isinstance(cause, OSError) and cause.strerror
        ]
        reason = f" ({reasons[-1]})" if reasons and isinstance(reasons[-1], str) else ""
        return Diagnosis(f"The code needs the network, and could not connect{reason}.", external=True)
    return None


def _utf16(error: BaseException) -> Diagnosis | None:
    if not re.search(r"source code (string )?cannot contain null bytes", message_of(error)):
        return None
    text = "A Python file seems to be saved as UTF-16, which Python cannot run. Save it as UTF-8."
    return Diagnosis(text, external=True)


def _file(error: BaseException) -> Diagnosis | None:
    if not isinstance(error, FileNotFoundError):
        return None
    said = re.fullmatch(r"(?:File )?(.+) (?:not found\.|does not exist)", message_of(error))
    if not (name := error.filename or (said and said[1])):
        return Diagnosis(f"A file is missing: {message_of(error).strip().splitlines()[0]}", external=True)
    if os.fsdecode(name).lstrip().startswith(("[", "{", "<")):
        return Diagnosis("pandas took this text for a file name. Wrap it in `io.StringIO`.", external=False)
    path = Path(name := os.fsdecode(name))
    text = f"There is no `{name}`" + (
        "." if path.is_absolute() else f": it was looked for at {path.absolute()}."
    )
    # A notebook from another machine has that one's folders, and its data may lie beside it here.
    for place in (path.absolute(), Path(path.name).absolute()):
        folder = next(parent for parent in place.parents if parent.is_dir())
        if similar := _similar_files(folder, place):
            return Diagnosis(f"{text}\nSimilar, in {folder}: {_listed(similar)}.", external=True)
    return Diagnosis(text, external=True)


def _similar_files(folder: Path, path: Path) -> list[str]:
    wanted = path.relative_to(folder).parts[0]
    with os.scandir(folder) as entries:
        present = {entry.name.lower(): entry for entry in islice(entries, _MAX_FILES)}
    similar = [present[close].name for close in get_close_matches(wanted.lower(), present, cutoff=0.8)]
    folders = [entry.name for entry in present.values() if entry.is_dir()][:_MAX_SHOWN]
    similar += [
        f"{inner}/{path.name}".removeprefix("./")
        for inner in (".", *folders)
        if os.access(folder / inner / path.name, os.F_OK)
    ]
    return list(dict.fromkeys(similar))


def _absent(error: BaseException, namespace: Mapping[str, object]) -> Diagnosis | None:
    if name := undefined_name(error):
        text = f"`{name}` is not defined. Perhaps the cell that makes it failed, or has not been run."
        similar = get_close_matches(
            name, [known for known in namespace if not known.startswith("_")], cutoff=0.8
        )
        return Diagnosis(
            f"{text}\nDefined, with a similar name: {_listed(similar)}." if similar else text, False
        )
    if is_a(error, "sklearn.NotFittedError"):
        return Diagnosis("The model is not fitted. Perhaps the cell that fits it has not been run.", False)
    if isinstance(error, AttributeError) and is_frame(error.obj) and error.name:
        return Diagnosis(f"`{error.name}` is neither a column nor a method. {_columns(error.obj)}", False)
    tables = [table_of(step.tb_frame.f_locals.get("self")) for step in traceback_of(error)]
    frames = [frame for frame in tables if is_frame(frame)]
    if isinstance(error, KeyError) and frames and (keys := missing_keys(error)):
        key = min(keys, key=len)
        if key in labels_of(frames[-1:]):
            return Diagnosis(f"`{key}` is a column, but was looked for among the rows.", external=False)
        return Diagnosis(f"There is no column or label `{key}`. {_columns(frames[-1])}", False)
    return None


def _columns(frame: object) -> str:
    return f"The columns are {_listed(labels_of([frame]))}."


def _listed(names: Iterable[str]) -> str:
    names = list(names)
    more = f" and {len(names) - _MAX_SHOWN} more" if len(names) > _MAX_SHOWN else ""
    return ", ".join(f"`{name}`" for name in names[:_MAX_SHOWN]) + more
