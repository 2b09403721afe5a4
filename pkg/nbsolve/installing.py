"""The commands that messages give for installing nbsolve and its extras.

None may send pip to a registry for nbsolve itself, where that name could be anyone's.
"""

import json
import os
import shlex
import subprocess
import sys
from importlib.util import find_spec


def install_command(extra: str) -> str:
    """It names this Python, whose pip knows nbsolve already. The `pip` on PATH may be another's."""
    return _installing(f"nbsolve[{extra}]")


def reinstall_command() -> str:
    return _installing("--force-reinstall", "--no-deps", *_source())


def command_elsewhere() -> str:
    """For another environment, which gets nbsolve from where this one did."""
    return _line("pip", "install", *_source())


def _source() -> list[str]:
    """As the installer recorded it (PEP 610). There is no record of an index, which then has this version."""
    from importlib import metadata

    installed = metadata.distribution("nbsolve")
    if not (recorded := installed.read_text("direct_url.json")):
        return [f"nbsolve=={installed.version}"]
    origin = json.loads(recorded)
    url = origin["url"]
    if repository := origin.get("vcs_info"):
        url = f"{repository['vcs']}+{url}@{repository['commit_id']}"
    if "subdirectory" in origin:
        url += f"#subdirectory={origin['subdirectory']}"
    return ["--editable", url] if origin.get("dir_info", {}).get("editable") else [url]


def _installing(*arguments: str) -> str:
    if not find_spec("pip"):  # as in uv's environments
        return _line("uv", "pip", "install", "--python", sys.executable, *arguments)
    return _line(sys.executable, "-m", "pip", "install", *arguments)


def _line(*words: str) -> str:
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)
