"""What goes to another machine, and what may come back from it."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from nbsolve.errors import SandboxError
from nbsolve.sandbox.credentials import KEYS, is_secret_entry
from nbsolve.sandbox.policy import Policy
from nbsolve.sandbox.warden.ferry import MAX_BYTES, MAX_FILES, Change, Ferry, Listing, TooMuch, listing


class Cargo:
    def __init__(self, policy: Policy, key: str) -> None:
        """`key` is the service's own. Raises if the files are too much, before anything has left."""
        view, self._ferry = policy.granted, Ferry()
        self._private = str(view.write)
        self._rules = {str(path): readable for path, readable in view.rules.items()}
        # Each by its own name too: nbsolve may lie in a project's environment, which is otherwise left out.
        granted = (*view.rules, *map(Path.resolve, (*policy.runtime, *policy.read)), view.write)
        self._roots = [str(path) for path in (*view.links, *filter(view.shows, granted))]
        self._keys = re.compile(b"%b | %b" % (KEYS.encode(), re.escape(os.fsencode(key))))
        self._room = self._places = 0
        self._listing()

    def outgoing(self) -> Iterator[Change]:
        """What has changed here since it was last sent or received."""
        self._room, self._places = MAX_BYTES, 2 * MAX_FILES  # for those that go, and those that come
        return iter(list(self._ferry.changes(self._listing(), self.censor)))

    def censor(self, data: bytes) -> bytes:
        """Keys keep their length, so that a pickle or a request stays whole."""
        return self._keys.sub(lambda found: _blanked(found[0]), data)

    def receive(self, change: Change) -> None:
        """The other machine is not trusted: it may change the private folder's content, and only so much."""
        path = change[1]
        if os.path.normpath(path) != path or Path(self._private) not in Path(path).parents:
            raise ValueError(f"it sent {path!r}, which is not in its folder")
        self._places -= 1
        if self._places < 0:
            raise TooMuch(path)
        self._room -= self._ferry.apply(change, self._room)

    def _listing(self) -> Listing:
        try:
            return listing(self._roots, self._is_sent)
        except TooMuch as error:
            raise SandboxError(
                f"The files to upload come to {error}. List data in .gitignore, or use a sandbox on this machine."
            ) from None

    def _is_sent(self, path: str) -> bool:
        if path.startswith(self._private + os.sep):
            return True
        folder, name = os.path.split(path)
        if path in self._rules:
            return self._rules[path]
        return name != "__pycache__" and not is_secret_entry(os.path.basename(folder), name)


def _blanked(key: bytes) -> bytes:
    """Line ends and escapes stay, or the source around a key would no longer parse."""
    return re.sub(rb"(\\.)|[A-Za-z0-9]", lambda found: found[1] or b"x", key)
