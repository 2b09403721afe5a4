"""Tells the sandbox's refusals from bugs. A refusal is for the user to settle; a model would only work around it."""

import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path

from nbsolve.checks.trials import Trials
from nbsolve.checks.verdict import Verdict
from nbsolve.sandbox import is_secret
from nbsolve.workspace import is_home

_NETWORK = re.compile(
    r"\[Errno -?\d+\] (Network is unreachable|Connection refused|.*name resolution|Name or service|nodename nor)"
    r"|(Permission denied|not permitted).*\(in socket\.py\)|^curl: \([67]\)|^(wget|fatal): .*resolve host",
    re.MULTILINE,
)
_ASSERTED = re.compile(r"^(E +|> +)?(AssertionError|assert )\b.*", re.MULTILINE)
_MISSING = re.compile(
    r"No such file|not found|not exist|non-existent|No module named|unable to open|cannot open", re.I
)
_ABSENT = re.compile(r"(?:No module named '(?:\w+\.)*|cannot import name ')(\w+)'")
_REFUSED = re.compile(r"Permission denied|Read-only file system|Operation not permitted")
_PATH = re.compile(r"'([^'\n]+)'|\"([^\"\n]+)\"|([^\s'\":]*[/\\][^\s'\":]+)")
_VARIABLE = re.compile(r"KeyError: '(\w+)' \(in (?:os\.py|<frozen os>)\)")


def denial(trials: Trials, messages: str, named: Iterable[str] = ()) -> Verdict | None:
    """`messages` come from a failed trial. `named` are texts in its code that may be paths."""
    messages = _ASSERTED.sub("", messages)  # a test may compare anything
    if "EOFError: EOF when reading a line" in messages:
        return Verdict("could not run", "It asks for input, and a trial has no one to ask.")
    if not trials.task.allow_network and _NETWORK.search(messages):
        return Verdict(
            "could not run", "It needs the network, which the sandbox denies without --allow-network."
        )
    if (variable := _VARIABLE.search(messages)) and variable[1] in os.environ:
        return Verdict(
            "could not run", f"It needs ${variable[1]}, and the sandbox is given no such variables."
        )
    lines = [line for line in messages.splitlines() if _MISSING.search(line) or _REFUSED.search(line)]
    mentioned = {"".join(match): line for line in lines for match in _PATH.findall(line)}
    # The kernel may have imported it from a folder that the user added to `sys.path`.
    modules = (
        sys.modules.get(name) for name in re.findall(r"No module named '(\w+)", messages) if trials.task.cell
    )
    origins = [os.path.dirname(file) for module in modules if (file := getattr(module, "__file__", None))]
    absent = _ABSENT.findall(messages)
    origins += [str(path) for path in sorted(trials.withheld) if path.name.partition(".")[0] in absent]
    for text in [*mentioned, *origins, *named]:
        path = _existing(trials, text)
        if path and not trials.policy.view.shows(path):
            if is_secret(path) or path in trials.workspace.hidden:
                return Verdict("could not run", f"It reads {path}, and the sandbox never shows credentials.")
            if trials.withholds(path):
                detail = f"It reads {path}, which is git-ignored, and is uploaded only if you allow that."
                return Verdict("could not run", detail, needs=path)
            # Past the first file of a folder, one more question should cover the rest.
            again = any(each.parent == path.parent for each in trials.task.read) and not is_home(path.parent)
            detail = f"It reads {path}, which the sandbox does not show."
            return Verdict("could not run", detail, needs=path.parent if again and path.is_file() else path)
    for text, line in mentioned.items():
        path = trials.workspace.real(text)
        # To a trial, a folder that it cannot see is missing, though the user could make a file in it.
        unseen = os.path.isdir(path.parent) and not trials.policy.view.shows(path.parent)
        if _REFUSED.search(line) or (unseen and "/" in text and "No module" not in line):
            # A folder such as ../data is copied on writing, once it may be read.
            beside = unseen and text.startswith("..") and not (trials.task.cell or is_home(path.parent))
            needs = path.parent if beside and not is_secret(path.parent) else None
            detail = f"It uses {path}, and the sandbox lets it write only its own copy."
            return Verdict("could not run", detail, needs=needs)
    return None


def _existing(trials: Trials, text: str) -> Path | None:
    if not text.strip("./\\~ ") or "\0" in text or "\n" in text:
        return None
    fixed, *pattern = re.split(r"[*?]", text, maxsplit=1)
    # Inside the sandbox, `~` is a private folder.
    spelt = (os.path.dirname(fixed) if pattern else fixed).replace(str(trials.policy.write / ".home"), "~")
    path = trials.workspace.real(os.path.expanduser(spelt))
    return path if spelt and os.path.exists(path) and not is_home(path) else None
