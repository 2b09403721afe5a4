"""Keeps keys and passwords out of what a model is sent and what the log keeps of it."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from typing import Any

from nbsolve.errors import NbsolveError
from nbsolve.models import Model
from nbsolve.sandbox.credentials import KEYS
from nbsolve.sandbox.passwords import passwords_in
from nbsolve.task import Task
from nbsolve.trial.values import sounds_secret

_SHORTEST, _MAX_SEARCHED = 6, 2000
MARK = re.compile(r"<secret-(\d+)>")


class Secrets:
    def __init__(self, *holders: Mapping[str, object]) -> None:
        """`holders` have values by name, as a kernel's namespace does. The environment is always one."""
        self._known: dict[str, int] = {}
        self._scanned: set[int] = set()
        for holder in (os.environ, *holders):
            self._search(holder, depth=3)

    @classmethod
    def around(cls, task: Task, model: Model | None) -> "Secrets":
        key = {"api_key": os.environ.get(model.record.api_key_env)} if model else {}  # its name may be any
        return cls(key, task.cell.namespace if task.cell else {})

    @property
    def values(self) -> list[str]:
        return list(self._known)

    def hide(self, text: str) -> str:
        if hash(text) not in self._scanned:  # each request brings all of the earlier messages again
            self._scan(text)
            self._scanned.add(hash(text))
        for value in sorted(self._known, key=len, reverse=True):
            # A short one may also be an ordinary word, so it goes only where it stands as a value.
            place = (
                re.escape(value) if len(value) > 10 else rf"(?<=[:= \"']){re.escape(value)}(?=[@&;\"'\s]|$)"
            )
            text = re.sub(place, f"<secret-{self._known[value]}>", text) if value in text else text
        return text

    def restore(self, text: str, allowed: Callable[[str], bool]) -> str:
        """Put back those that are `allowed`, so that an edit does not replace a user's literal with a mark."""
        values = {str(number): value for value, number in self._known.items()}
        return MARK.sub(
            lambda mark: values[mark[1]] if mark[1] in values and allowed(values[mark[1]]) else mark[0], text
        )

    def are_in(self, text: str, allowed: Callable[[str], bool]) -> bool:
        """Whether `restore` may have put one there."""
        return any(len(value) >= _SHORTEST and value in text and allowed(value) for value in self._known)

    def _scan(self, text: str) -> None:
        for match in re.finditer(KEYS, text):
            self._learn(match[0])
        for password in passwords_in(text):
            self._learn(password)

    def _search(self, holder: Mapping[Any, object], depth: int) -> None:
        for name, value in list(islice(holder.items(), _MAX_SEARCHED)):
            if isinstance(value, str) and len(value) >= _SHORTEST and name != "PWD" and sounds_secret(name):
                self._learn(value)
            elif type(value) is dict and depth:
                self._search(value, depth - 1)

    def hide_all(self, data: Any) -> Any:
        """The same for each text in JSON data."""
        if isinstance(data, dict):
            return {key: item if key == "figures" else self.hide_all(item) for key, item in data.items()}
        if isinstance(data, list | tuple):
            return [self.hide_all(item) for item in data]
        return self.hide(data) if isinstance(data, str) else data

    def _learn(self, value: str) -> None:
        if not MARK.fullmatch(value):
            self._known.setdefault(value, len(self._known) + 1)


@contextmanager
def discreet() -> Iterator[None]:
    """An error may quote what the user typed, or what a pack said."""
    try:
        yield
    except NbsolveError as error:
        error.args = (MARK.sub("<secret>", Secrets().hide(str(error))),)
        raise
