"""The built-in tools."""

import hashlib
from collections import Counter
from contextlib import suppress

from nbsolve.checks.denials import denial
from nbsolve.checks.evidence import trimmed
from nbsolve.errors import ToolError
from nbsolve.syntax import lines_of
from nbsolve.tools.notebook import edit_notebook, read_notebook
from nbsolve.tools.tool import Desk, Tool
from nbsolve.workspace import is_notebook
from nbsolve.workspace.habits import ended_like

_MAX_ENTRIES, _MAX_MATCHES, _MAX_CHUNK, _MAX_LINE = 200, 60, 16_000, 2000
_MAX_RUN_SECONDS = 600


def list_files(desk: Desk, path: str = ".") -> str:
    """List the files under a folder. Where there are many, subfolders are only counted."""
    prefix = _prefix(desk, path)
    names = [name for name in desk.workspace.files(desk.edits) if name.startswith(prefix)]
    if len(names) > _MAX_ENTRIES:
        heads = Counter(prefix + "".join(name.removeprefix(prefix).partition("/")[:2]) for name in names)
        names = [f"{head} ({count} files)" if head.endswith("/") else head for head, count in heads.items()]
    return first_lines(names, _MAX_ENTRIES) or f"There is no file under {path}."


def read(desk: Desk, path: str, start: int = 1, lines: int = 200) -> str:
    """Read a text file from line `start`. The header has the hash that `edit` needs."""
    name = desk.workspace.name(path)
    text = desk.workspace.read(name, desk.edits)
    whole, first = lines_of(text), max(start, 1)
    chunk: list[str] = []
    for line in whole[first - 1 : first - 1 + max(lines, 1)]:
        chunk.append(line if len(line) <= _MAX_LINE else f"{line[:_MAX_LINE]} [line cut]\n")
        if sum(map(len, chunk)) > _MAX_CHUNK:
            break
    return f"{name}, hash {hash_of(text)}, lines {first}-{first + len(chunk) - 1} of {len(whole)}\n{''.join(chunk)}"


def grep(desk: Desk, pattern: str, path: str = ".") -> str:
    """Find the lines that match a regular expression, in a file or under a folder."""
    import regex  # unlike `re`, it can be given a time limit

    prefix, found = _prefix(desk, path), []
    try:
        compiled = regex.compile(pattern, regex.MULTILINE)
        for name in desk.workspace.sources(desk.edits):
            desk.trials.tick()
            with suppress(ToolError):
                text = desk.workspace.peek(name, desk.edits) if f"{name}/".startswith(prefix) else ""
                for number, line in enumerate(lines_of(text) if compiled.search(text, timeout=2) else (), 1):
                    if compiled.search(line, timeout=2):
                        found.append(f"{name}:{number}: {line.strip()[:200]}")
            if len(found) > 10 * _MAX_MATCHES:
                break
    except (regex.error, TimeoutError) as error:
        raise ToolError(f"The pattern cannot be used: {error}") from None
    return first_lines(found, _MAX_MATCHES) or "Nothing matches."


def edit(desk: Desk, path: str, old: str, new: str, hash: str) -> str:
    """Replace the one place where `old` occurs. `hash` is the file's, from the last read or edit."""
    name = desk.workspace.name(path)
    text = current(desk, name, hash)
    first = text.find(old)
    if first < 0 or first != text.rfind(old):
        raise ToolError(
            f"`old` must occur once in {name}, and it occurs {'more often' if first >= 0 else 'nowhere'}."
        )
    return _save(desk, name, text.replace(old, new))


def write(desk: Desk, path: str, text: str) -> str:
    """Create a file, or replace all of one."""
    name = desk.workspace.name(path)
    with suppress(ToolError):  # a new file has no habits
        text = text if is_notebook(name) else ended_like(desk.workspace.read(name, desk.edits), text)
    return _save(desk, name, text)


def _save(desk: Desk, name: str, text: str) -> str:
    desk.edits = desk.workspace.edited(desk.edits, name, text)
    return f"Wrote {name}, hash {hash_of(desk.workspace.read(name, desk.edits))}."


def run(desk: Desk, command: str, seconds: int = 60) -> str:
    """Run a shell command in a sandboxed copy that has your edits. Files that it changes are not kept."""
    done = desk.trials.command(command, desk.edits, min(max(seconds, 1), _MAX_RUN_SECONDS))
    output = trimmed(done.output)
    ending = "It ran out of time." if done.timed_out else f"Exit status {done.code}."
    if done.code and (refusal := denial(desk.trials, output)):
        ending += f" This is no bug in the code, so do not work around it. {refusal.detail}"
    return f"{output}\n{ending}".strip()


BUILT_IN = (
    Tool("list", "read", list_files),
    Tool("read", "read", read),
    Tool("grep", "read", grep),
    Tool("edit", "write", edit),
    Tool("write", "write", write),
    Tool("notebook", "read", read_notebook),
    Tool("notebook_edit", "write", edit_notebook),
    Tool("run", "execute", run),
)


def _prefix(desk: Desk, path: str) -> str:
    return f"{desk.workspace.name(path)}/".removeprefix("./")


def current(desk: Desk, name: str, hash: str) -> str:
    """A file's text, if the model has seen it as it is now."""
    text = desk.workspace.read(name, desk.edits)
    if hash != hash_of(text):
        raise ToolError(f"{name} does not have that hash now: read it again.")
    return text


def hash_of(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:8]


def first_lines(lines: list[str], count: int) -> str:
    return "\n".join(lines[:count] + ([f"[... and {len(lines) - count} more]"] if len(lines) > count else []))
