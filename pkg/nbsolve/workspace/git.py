"""Git, by plumbing. It adds objects and refs of its own, and never changes HEAD, the index, the stash or a file.

A repository's settings can name programs: hooks, a file monitor, filters, a signer, a transport. None is run.
"""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from nbsolve.changes import Change
from nbsolve.errors import NbsolveError
from nbsolve.phrases import listed
from nbsolve.sandbox import is_secret

_NOTICE_SECONDS, _RECORD_SECONDS = 2, 60
_SUBMODULE = "160000 "  # its mode in the index
_SETTINGS = {
    "core.hooksPath": os.devnull,
    "core.fsmonitor": "",
    "core.splitIndex": "false",
    "core.safecrlf": "false",  # a file's line ends are as the user had them
}
_STAND_IN = {"user.name": "nbsolve", "user.email": "nbsolve@localhost"}
_ENVIRONMENT = {
    "GIT_ALLOW_PROTOCOL": "none",  # a partial clone would fetch what it lacks
    "GIT_OPTIONAL_LOCKS": "0",  # `status` would refresh the index
    "GIT_LITERAL_PATHSPECS": "1",
}
_USERS_OWN = (
    "GIT_AUTHOR_",
    "GIT_COMMITTER_",
    "GIT_CONFIG_GLOBAL",
    "GIT_CONFIG_SYSTEM",
    "GIT_CONFIG_NOSYSTEM",
)


class _Refusal(NbsolveError):
    pass


def dirty_notes(root: Path) -> list[str]:
    """For a plan. There is none where git is not there, or is slow to answer."""
    if any((folder / ".git").exists() for folder in (root, *root.parents)):
        with suppress(_Refusal):
            if names := _Repository(root, _NOTICE_SECONDS).uncommitted(root, untracked="normal"):
                return [
                    f"Git has uncommitted changes ({listed(names)}). The task starts from the files as they are."
                ]
    return []


def record(kind: str, root: Path, changes: Sequence[Change], session: str, message: str) -> str:
    """Keep applied `changes` as a checkpoint or a commit. The result tells the user where, or why not."""
    try:
        repository = _Repository(root, _RECORD_SECONDS)
        return (repository.commit if kind == "commit" else repository.checkpoint)(changes, session, message)
    except (_Refusal, OSError) as refusal:
        return f"No git {kind} was made: {refusal}"


class _Repository:
    def __init__(self, root: Path, seconds: float) -> None:
        self._top, self._seconds, self._settings = root, seconds, dict(_SETTINGS)
        top = Path(self._git("rev-parse", "--show-toplevel")).resolve()
        if not root.is_relative_to(top):
            raise _Refusal(f"the repository's files are elsewhere, in {top}.")
        self._top = top
        keys = self._git("config", "--list", "--name-only", "-z").split("\0")
        for driver in {key.rpartition(".")[0] for key in keys if key.startswith("filter.")}:
            if "=" in driver:
                raise _Refusal(f"{driver} cannot be turned off.")
            self._settings |= {f"{driver}.{key}": "" for key in ("clean", "smudge", "process", "required")}
        self._settings |= {key: value for key, value in _STAND_IN.items() if key not in keys}

    def uncommitted(self, under: Path, untracked: str) -> list[str]:
        """Submodules are not entered, since each has settings of its own.

        Files with a filter are left out: unfiltered, one that was only touched would look changed.
        """
        options = (
            "--porcelain",
            "-z",
            "--no-renames",
            "--ignore-submodules=all",
            f"--untracked-files={untracked}",
        )
        names = [line[3:] for line in self._git("status", *options, "--", str(under)).split("\0") if line]
        filtered = self._filtered(names) if names else ()
        return [name for name in names if name not in filtered]

    def commit(self, changes: Sequence[Change], session: str, message: str) -> str:
        """On a branch of its own: if HEAD moved, the user's index would hold the fix's reversal."""
        head, (before, after) = self._head(), self._sides(changes)
        if self._tree(head, before) != self._tree(head, {}):
            raise _Refusal("the fix changes a file with uncommitted work, which would be committed with it.")
        others = self._others(after)
        commit = self._commit(self._tree(head, after), head, message)
        branch = self._new_ref(f"refs/heads/nbsolve/{session}", commit).removeprefix("refs/heads/")
        told = (
            f"The fix is committed on the git branch `{branch}`. Your own branch and index are as they were."
        )
        if others:
            told += f" It lacks your uncommitted changes ({listed(others)}), which the checks saw."
        return told

    def checkpoint(self, changes: Sequence[Change], session: str, message: str) -> str:
        """Two commits on no branch: the tracked files as they were before, and as they are after."""
        head, (before, after) = self._head(), self._sides(changes)
        others = [name for name in self._others(after) if not is_secret(Path(name))]
        start = self._commit(self._tree(head, before, others), head, f"Before: {message}")
        ref = self._new_ref(
            f"refs/nbsolve/{session}", self._commit(self._tree(head, after, others), start, message)
        )
        return f"The git checkpoint `{ref}` has the files after the fix, and its parent has them before."

    def _others(self, fixed: Collection[str]) -> list[str]:
        """The tracked files with uncommitted work, but for the fix's own."""
        return [name for name in self.uncommitted(self._top, untracked="no") if name not in fixed]

    def _new_ref(self, name: str, commit: str) -> str:
        """An earlier Apply's is never moved: the user may have built on it."""
        taken = self._git("for-each-ref", "--format=%(refname)", f"{name}*").split()
        ref = next(
            each for each in (name, *(f"{name}-{n + 2}" for n in range(len(taken)))) if each not in taken
        )
        self._git("update-ref", ref, commit, "")
        return ref

    def _sides(self, changes: Sequence[Change]) -> tuple[dict[str, bytes | None], dict[str, bytes | None]]:
        named = {change.path.relative_to(self._top).as_posix(): change for change in changes}
        entries = self._git("ls-files", "--stage", "-z").split("\0")
        submodules = {entry.partition("\t")[2] for entry in entries if entry.startswith(_SUBMODULE)}
        # In this repository's tree, a file in one would take its place, even if it is not checked out.
        for folder in (each.as_posix() for name in named for each in Path(name).parents[:-1]):
            if folder in submodules or (self._top / folder / ".git").exists():
                raise _Refusal(f"{folder} is a repository of its own: give it as --workspace.")
        if ignored := self._git(
            "ls-files", "--others", "--ignored", "--exclude-standard", "-z", "--", *named
        ):
            raise _Refusal("git ignores {}.".format(*ignored.split("\0")))
        if filtered := self._filtered(named):  # as for encryption, or for stripping a notebook's outputs
            raise _Refusal(f"{min(filtered)} has a filter, and nbsolve runs none.")
        return {name: each.before for name, each in named.items()}, {
            name: each.after for name, each in named.items()
        }

    def _filtered(self, names: Collection[str]) -> set[str]:
        fields = self._git("check-attr", "-z", "--stdin", "filter", given=_terminated(names)).split("\0")
        pairs = zip(fields[::3], fields[2::3], strict=False)
        return {name for name, driver in pairs if f"filter.{driver}.clean" in self._settings}

    def _head(self) -> str:
        """Empty before the first commit."""
        return self._git("rev-list", "--ignore-missing", "--max-count=1", "HEAD", "--")

    def _tree(self, base: str, contents: Mapping[str, bytes | None], from_disk: Collection[str] = ()) -> str:
        with tempfile.TemporaryDirectory() as folder:
            index = Path(folder, "index")
            self._git("read-tree", base or "--empty", index=index)
            files = [name for name in from_disk if _can_be_file(self._top / name)]
            gone = dict.fromkeys(set(from_disk) - set(files))
            update = ("update-index", "--add", "--remove", "--replace", "-z")
            self._git(*update, "--stdin", given=_terminated(files), index=index)
            entries = [self._entry(name, content, index) for name, content in {**gone, **contents}.items()]
            self._git(*update, "--index-info", given=_terminated(entries), index=index)
            return self._git("write-tree", index=index)

    def _entry(self, name: str, content: bytes | None, index: Path) -> str:
        known = self._git("ls-files", "--stage", "--eol", "--", name, index=index).split()[:4]
        # As `git add` does, leave the line ends alone in a file that was committed with CRLF.
        converted = "--no-filters" if {"i/crlf", "i/mixed"} & set(known) else f"--path={name}"
        blob = self._git("hash-object", "-w", "--stdin", converted, given=content or b"", index=index)
        mode = "100755" if "100755" in known else "100644"
        return f"{0 if content is None else mode} {blob}\t{name}"  # mode 0 removes it

    def _commit(self, tree: str, parent: str, message: str) -> str:
        parents = ["-p", parent] if parent else []
        text = message.replace("\0", "").encode(errors="replace")
        return self._git("commit-tree", "--no-gpg-sign", *parents, tree, given=text)

    def _git(self, *words: str, given: bytes = b"", index: Path | None = None) -> str:
        if not (program := shutil.which("git")):
            raise _Refusal("git is not installed.")
        # Started from a hook, this process would have the variables of some other repository.
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("GIT_") or name.startswith(_USERS_OWN)
        }
        environment = inherited | _ENVIRONMENT | ({"GIT_INDEX_FILE": str(index)} if index else {})
        settings = [word for key, value in self._settings.items() for word in ("-c", f"{key}={value}")]
        command = [program, "-C", str(self._top), *settings, *words]
        try:
            done = subprocess.run(
                command, input=given, env=environment, capture_output=True, timeout=self._seconds
            )
        except (OSError, subprocess.TimeoutExpired):
            raise _Refusal(f"git {words[0]} did not answer.") from None
        if done.returncode:
            said = done.stderr.decode(errors="replace")
            cause = re.search(r"^(?:fatal|error): (.+)", said, re.MULTILINE)
            raise _Refusal(cause[1] if cause else said.strip().partition("\n")[0])
        return os.fsdecode(done.stdout).removesuffix("\n")


def _can_be_file(path: Path) -> bool:
    """To git, which follows no link."""
    return path.parent.resolve() == path.parent and (path.is_symlink() or not path.is_dir())


def _terminated(names: Collection[str]) -> bytes:
    return b"".join(os.fsencode(name) + b"\0" for name in names)
