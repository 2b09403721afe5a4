"""Runs delivered text in this process. Only text that has been proved belongs here."""

import hashlib
import linecache
from collections.abc import Callable
from types import MethodType
from typing import Any

from nbsolve.packs.operator.delivery.text import unbound
from nbsolve.packs.operator.edit import Delivery


def load(delivery: Delivery, operator: Callable[..., Any]) -> Callable[..., Any]:
    """Called as `operator` is, which stays as it was."""
    original, receiver = unbound(operator)
    guarded: Callable[..., Any] = execute(delivery.text)[delivery.decorator](original)
    return MethodType(guarded, *receiver) if receiver else guarded


def execute(text: str) -> dict[str, Any]:
    file = f"<kernel {hashlib.sha256(text.encode()).hexdigest()[:12]}>"
    linecache.cache[file] = (len(text), None, text.splitlines(keepends=True), file)  # Triton reads its source
    names: dict[str, Any] = {"__name__": "kernel"}
    exec(compile(text, file, "exec"), names)
    return names
