"""The functions that a lifecycle declares, and the resources that their calls acquire and release."""

from __future__ import annotations

import inspect
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial, reduce, wraps
from typing import Any
from unittest.mock import patch

from nbsolve.packs.framework.jobs.loading import Data, is_own, module_of, own_modules

_FRAMES_TO_THE_CALLER = 3  # from a role: the interceptor, the wrapper, and what called that


class Unsupported(BaseException):
    """The fault is in the check's settings, so no handler of the scenario's may take it."""


class Declared:
    def __init__(self, setting: str, target: Data) -> None:
        self.setting, self.label = setting, target["expression"]
        *path, self._name = self.label.split(".")
        module = module_of(target)
        try:
            self._owner: object = reduce(getattr, path, module)
            self._original = getattr(self._owner, self._name)
        except AttributeError:
            raise Unsupported(
                f"{setting} names {self.label}, which {target['place']} does not have."
            ) from None
        self.constructs = inspect.isclass(self._original)
        if self.constructs:
            self._owner, self._name, self._original = self._original, "__init__", self._original.__init__
        self._stored = inspect.getattr_static(self._owner, self._name, self._original)
        self._decorated = isinstance(self._stored, (classmethod, staticmethod)) and inspect.isclass(
            self._owner
        )
        self._function = self._stored.__func__ if self._decorated else self._original
        self.is_method = inspect.isclass(self._owner) and not isinstance(self._stored, staticmethod)
        inner = inspect.unwrap(self._function)
        if setting != "fails" and (inspect.iscoroutinefunction(inner) or inspect.isgeneratorfunction(inner)):
            raise Unsupported(
                f"{setting} names {self.label}, which does its work only after it has returned. "
                "Name the plain function that it calls."
            )

    @property
    def required(self) -> int:
        """How many arguments a call must have."""
        with suppress(ValueError):  # some that are built in do not say
            given = inspect.signature(self._function).parameters.values()
            return sum(
                each.default is each.empty and each.kind <= each.POSITIONAL_OR_KEYWORD for each in given
            )
        return 1

    @contextmanager
    def replaced(self, intercept: Callable[[Callable[[], Any], list[Any]], Any]) -> Iterator[None]:
        """`intercept` is given each call, to make, and its arguments."""

        @wraps(self._function)
        def wrapper(*arguments: Any, **keywords: Any) -> Any:
            return intercept(
                partial(self._function, *arguments, **keywords), [*arguments, *keywords.values()]
            )

        stand_in = type(self._stored)(wrapper) if self._decorated else wrapper
        # `__enter__ = acquire` and `from pool import take` are names of their own.
        aliases = [
            name for name, value in getattr(self._owner, "__dict__", {}).items() if value is self._stored
        ]
        with ExitStack() as stack:
            try:
                for name in {self._name, *aliases}:
                    stack.enter_context(patch.object(self._owner, name, stand_in))
            except (TypeError, AttributeError):
                raise Unsupported(
                    f"{self.setting} names {self.label}, which is built in. Name a function that calls it."
                ) from None
            for module in own_modules().values():
                vars(module).update(
                    {name: wrapper for name, value in vars(module).items() if value is self._original}
                )
            yield


class Resources:
    """One declared function may call another, as `__exit__` does `close`. For one resource, the two count once."""

    def __init__(self, by_arguments: bool, note: Callable[[str, str, str], None]) -> None:
        self._by_arguments, self._note = by_arguments, note
        self._key_size = sys.maxsize  # how many arguments the declared functions have in common
        self._names: dict[object, str] = {}
        self._kept: list[object] = []  # so that no id is used twice
        self._kinds: Counter[str] = Counter()
        self._acquired: list[tuple[int, str]] = []  # each with its thread
        self._releasing: list[tuple[int, str]] = []

    def declare(self, declared: Declared) -> None:
        if declared.setting != "fails":
            self._key_size = min(self._key_size, declared.required or sys.maxsize)

    def acquire(self, declared: Declared, call: Callable[[], Any], arguments: list[Any]) -> Any:
        earlier = len(self._acquired)
        result = call()
        if self._by_arguments:
            handles: list[object] = [] if result is False else [tuple(arguments[: self._key_size])]
        else:
            handles = _handles(arguments[0] if declared.constructs else result)
        within = self._acquired[earlier:]
        for resource in map(self._name, handles):
            if (entry := (threading.get_ident(), resource)) not in within:
                self._acquired.append(entry)
                self._note("acquire", f"acquires {resource}", resource)
        return result

    def release(self, declared: Declared, call: Callable[[], Any], arguments: list[Any]) -> Any:
        if self._by_arguments:
            handles: list[object] = [tuple(arguments[: self._key_size])]
        else:
            # A pool may be a resource itself, which giving something back to it does not release.
            handles = self._known(arguments[declared.is_method :]) or self._known(arguments[:1])
            # A library's function, such as os.close, is also called for what the scenario did not acquire.
            if not handles and arguments and is_own(sys._getframe(_FRAMES_TO_THE_CALLER).f_code.co_filename):
                handles = _handles(arguments[: max(1, declared.required)][-1])
        entries = [(threading.get_ident(), self._name(handle)) for handle in handles]
        for entry in entries:
            if entry in self._releasing:
                self._releasing.remove(entry)
            else:
                self._note("release", f"releases {entry[1]}", entry[1])
        self._releasing += entries
        try:
            return call()
        finally:
            self._releasing = [entry for entry in self._releasing if entry not in entries]

    def _known(self, arguments: list[Any]) -> list[object]:
        return [each for argument in arguments for each in _handles(argument) if _key(each) in self._names]

    def _name(self, handle: object) -> str:
        if (key := _key(handle)) not in self._names:
            self._kept.append(handle)
            last = handle[-1] if type(handle) is tuple and handle else handle
            kind = "handle" if isinstance(last, (int, str, bytes)) else type(last).__name__
            self._kinds[kind] += 1
            self._names[key] = f"{kind} #{self._kinds[kind]}"
        return self._names[key]


def _key(handle: object) -> object:
    if type(handle) is tuple:
        return tuple(map(_key, handle))
    is_value = isinstance(handle, (int, str, bytes)) and handle is not True  # a flag is not handle 1
    return handle if is_value else ("id", id(handle))


def _handles(value: object) -> list[object]:
    """A list is several resources, and None is none."""
    return [
        each for each in (value if type(value) is list else [value]) if each is not None and each is not False
    ]
