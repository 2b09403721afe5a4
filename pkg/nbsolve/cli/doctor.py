"""`nbsolve doctor`."""

import json
import os
import shlex
import shutil
import sys
from argparse import ArgumentParser
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any, Literal

from nbsolve import config, places
from nbsolve.cli.outcome import Front, Outcome
from nbsolve.errors import NbsolveError
from nbsolve.events import State
from nbsolve.installing import command_elsewhere, install_command, reinstall_command
from nbsolve.sandbox import Policy, Python, Rules, Sandbox, detect, examined, native, scratch_folder
from nbsolve.sandbox.detection import survey
from nbsolve.sandbox.rules import VARIABLE
from nbsolve.sandbox.system import gpu_devices
from nbsolve.views import printable

_EXTRAS = {
    "local": "the embedded model",
    "operator": "%tune",
    "cpp": "the C++ checks, and exact navigation in C and C++",
    "robotics": "the robotics checks",
    "mcp": "`nbsolve mcp`, and other servers' tools",
    "dask": "--scheduler",
    "e2b": "--sandbox e2b",
}
# The variable that names it, its usual names, its language, a header of its library, and what needs it.
_COMPILERS = {
    "C compiler": ("CC", ("cc", "gcc", "clang"), "c", "math.h", "%tune's CPU kernels"),
    "C++ compiler": ("CXX", ("g++", "clang++"), "c++", "vector", "timing torch.compile"),
}
_COMPILER_SECONDS = 120


@dataclass(frozen=True)
class Finding:
    state: Literal["ok", "note", "problem"]  # a note is something optional that is missing
    detail: str
    mend: str = ""


def declare(command: str, parser: ArgumentParser) -> None:
    parser.epilog = (
        "A hosted model is sent one request of a few hundred tokens, and a remote sandbox is started once."
        " Nothing is downloaded."
    )
    parser.add_argument(
        "--offline",
        action="store_true",
        help="check the settings of the model and of E2B, and send no request",
    )
    parser.add_argument("--model", metavar="M", help="test this model, not the one in the settings")
    parser.add_argument("--base-url", metavar="URL", help="where an openai-compatible server is")
    parser.add_argument("--sandbox", metavar="NAME", help="test this sandbox, not the one in the settings")


def execute(command: str, options: dict[str, Any], front: Front) -> Outcome:
    offline = options.pop("offline")
    rows = []
    for name, examine in _examinations(options, offline, lambda doing: front.watch(State(""), doing, None)):
        try:
            finding = examine()
        except (NbsolveError, OSError) as error:  # these name their own remedy
            finding = Finding("problem", str(error))
        rows.append({"name": name, **asdict(finding)})
    width = max(len(row["name"]) for row in rows)
    lines = []
    for row in rows:
        lines.append(f"{row['state']:<7}  {row['name']:<{width}}  {row['detail']}")
        if row["mend"]:
            lines.append(f"{'':<{width + 11}}{row['mend']}")
    healthy = all(row["state"] != "problem" for row in rows)
    return Outcome({"ok": healthy, "findings": rows}, printable("\n".join(lines)), succeeded=healthy)


def _examinations(
    given: dict[str, Any], offline: bool, say: Callable[[str], None]
) -> Iterator[tuple[str, Callable[[], Finding]]]:
    yield "model", partial(_model, given, offline, say)
    yield "sandbox", partial(_sandbox, given, offline, say)
    yield from ((name, partial(_compiler, given, *facts)) for name, facts in _COMPILERS.items())
    yield "GPU", _gpu
    yield from ((f"extra {name}", partial(_extra, name, use)) for name, use in _EXTRAS.items())
    yield "server extension", _server_extension
    yield "lab extension", _lab_extension


def _settings(given: dict[str, Any]) -> config.Settings:
    return config.load(Path.cwd().resolve(), {"sandbox": given.get("sandbox")})[0]


def _model(given: dict[str, Any], offline: bool, say: Callable[[str], None]) -> Finding:
    from nbsolve.models.probe import probe
    from nbsolve.plan import model_for

    settings, notes = config.load(Path.cwd().resolve(), given)
    if not (model := model_for(settings, notes)):
        mend = "Set NBSOLVE_MODEL to one of `nbsolve models`, or install the extra `local`."
        return Finding(
            "note", " ".join(["There is none, so only quick fixes and searches run.", *notes]), mend
        )
    if offline:
        return Finding("ok", " ".join([f"{model.record.name} is set up, and was not called.", *notes]))
    say(f"Testing {model.record.name} with one short request (--offline sends none)")
    works, detail = probe(model, places.lasting(), settings.weekly_cap)
    return Finding("ok" if works else "problem", " ".join([detail, *notes]))


def _sandbox(given: dict[str, Any], offline: bool, say: Callable[[str], None]) -> Finding:
    settings, rules = _settings(given), Rules.current()
    sandbox = detect(settings.sandbox)
    passed_over = " ".join(f"No {name}: {why}." for name, why in survey() if isinstance(why, str))
    limits = {name: value for name, value in asdict(rules).items() if value != getattr(Rules(), name)}
    ruled = f"The server's rules are {json.dumps(limits)}." if limits else ""
    image = _image(sandbox, offline, say) if sandbox.foreign else ""
    detail = " ".join(filter(None, [f"{sandbox.name}.", image, *sandbox.gaps, passed_over, ruled]))
    if sandbox.name != "none":
        return Finding("ok", detail)
    if settings.sandbox:
        mend = "Take `sandbox` out of your settings."
    elif not all(rules.allows(name) for name, _ in survey()):
        mend = "Ask the server's admin to allow a back end that works here."
    elif sys.platform == "linux":
        mend = "Install bubblewrap and allow user namespaces, or use Linux 5.13 or newer with Landlock on."
    else:
        mend = "Run nbsolve on Linux: on Windows, under WSL 2."
    return Finding("note" if settings.unsandboxed and rules.allows("none") else "problem", detail, mend)


def _image(sandbox: Sandbox, offline: bool, say: Callable[[str], None]) -> str:
    if sandbox.remote and offline:
        return "It is set up, and no machine was started."
    say(f"Starting {sandbox.name} once, with none of your files")
    return f"Its Python is {examined(Python.in_image(None), sandbox, Path.cwd(), live=False).executable}."


def _compiler(
    given: dict[str, Any], variable: str, usual: tuple[str, ...], language: str, header: str, use: str
) -> Finding:
    """It is tried where it is used, since a sandbox may not show all of it."""
    named = os.environ.get(variable, "").strip()
    command = shlex.split(named or next(filter(shutil.which, usual), usual[0]))
    mend = f"Install gcc or clang with its headers, system-wide or in this environment, or set {variable}."
    if not shutil.which(command[0]):
        return Finding("problem" if named else "note", f"There is no {command[0]}, for {use}.", mend)
    with scratch_folder() as folder:
        (folder / "source").write_text(f"#include <{header}>\nint one(void) {{ return 1; }}\n")
        done = native(detect(_settings(given).sandbox)).run(
            [*command, "-shared", "-fPIC", "-x", language, "source", "-o", "built"],
            Policy(folder, runtime=Python.current().runtime),
            cwd=folder,
            seconds=_COMPILER_SECONDS,
        )
    if done.code:
        cause = done.output.strip().partition("\n")[0] or f"it ended with status {done.code}"
        return Finding("problem", f"{command[0]} builds nothing in the sandbox: {cause}", mend)
    return Finding("ok", f"{command[0]} builds a library in the sandbox.")


def _gpu() -> Finding:
    if gpu_devices():
        return Finding("ok", "NVIDIA's devices are there. No kernel was run on them.")
    return Finding("note", "There is no NVIDIA device, so Triton kernels are checked but not timed.")


def _extra(name: str, use: str) -> Finding:
    from packaging.requirements import Requirement

    missing, misfits = [], []
    for need in map(Requirement, metadata.requires("nbsolve") or ()):
        if need.marker and need.marker.evaluate({"extra": name}) and not need.marker.evaluate({"extra": ""}):
            try:
                if not need.specifier.contains(version := metadata.version(need.name), prereleases=True):
                    misfits.append(f"{need.name} is {version}, not {need.specifier}")
            except metadata.PackageNotFoundError:
                missing.append(need.name)
    mend = f"Run `{install_command(name)}`."
    if missing:
        return Finding("note", f"Not installed, for {use}: {', '.join(missing)}.", mend)
    if misfits:
        return Finding("problem", f"For {use}, {'; '.join(misfits)}.", mend)
    return Finding("ok", f"Installed, for {use}.")


def _server_extension() -> Finding:
    from jupyter_core.paths import jupyter_config_path
    from jupyter_server.extension.config import ExtensionConfigManager

    if VARIABLE in os.environ:
        return Finding("ok", "It is running in the server that started this process.")
    extensions = ExtensionConfigManager(read_config_path=jupyter_config_path())
    if not extensions.enabled("nbsolve.server"):  # type: ignore[no-untyped-call]
        mend = "Run `jupyter server extension enable nbsolve.server`, and restart the server."
        return Finding(
            "problem", "It is not enabled, so the panel cannot work. The magics do not need it.", mend
        )
    if "JPY_SESSION_NAME" in os.environ:  # a server started this kernel, and set no rules for it
        return Finding(
            "note",
            "This kernel's server does not run it, so there is no panel. The magics do not need it.",
            f"Restart the server. If it has its own environment, first run `{command_elsewhere()}` there.",
        )
    return Finding("ok", "It is enabled. A server that is older than the install needs a restart.")


def _lab_extension() -> Finding:
    from jupyter_core.paths import jupyter_path
    from jupyterlab_server.config import get_static_page_config

    installed = next(
        filter(Path.exists, map(Path, jupyter_path("labextensions", "nbsolve", "package.json"))), None
    )
    reinstall = f"Run `{reinstall_command()}`."
    if not installed:
        return Finding("problem", "It is not in this environment. The magics do not need it.", reinstall)
    if get_static_page_config(level="all").get("disabledExtensions", {}).get("nbsolve"):
        return Finding(
            "problem", "It is disabled.", "Run `jupyter labextension enable nbsolve`, and reload the page."
        )
    if installed.read_bytes() != (Path(__file__).parents[1] / "labextension" / "package.json").read_bytes():
        return Finding("problem", f"The one in {installed.parent} is of another version.", reinstall)
    return Finding("ok", f"It is enabled, in {installed.parent}.")
