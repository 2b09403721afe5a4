"""What is to be tuned: a call in this process, or a file that only the sandbox runs."""

import ast
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self

from nbsolve.installing import install_command
from nbsolve.packs import Json, UsageError, located, read_text
from nbsolve.packs.operator.functions import called, declared
from nbsolve.pool import validate_pool
from nbsolve.sandbox import is_secret

BACKENDS = ("auto", "triton", "c")
_PROBLEM = ("Model", "get_inputs", "get_init_inputs")


@dataclass(frozen=True, eq=False)
class Request:
    operator: Callable[..., Any] | None = None
    inputs: tuple[Any, ...] = field(default=(), repr=False)
    keywords: Mapping[str, Any] = field(default_factory=dict, repr=False)
    variable: str = ""  # what the user's kernel calls the operator
    file: Path | None = None
    backend: str = "auto"
    compile: bool = True
    reason: str = "It was asked for by name."
    workers: int | None = None
    scheduler: str | None = None

    @classmethod
    def of(
        cls,
        operator: Callable[..., Any] | str | os.PathLike[str],
        inputs: Sequence[Any] = (),
        keywords: Mapping[str, Any] = {},
        backend: str = "auto",
        compile: bool = True,
        variable: str = "",
        workers: int | None = None,
        scheduler: str | None = None,
    ) -> Self:
        """Raises UsageError for whatever is wrong with it."""
        if backend not in BACKENDS:
            raise UsageError(f"The backend is one of {', '.join(BACKENDS)}, not {backend!r}.")
        if module := missing(backend):
            raise UsageError(f"Tuning needs {module}: run `{install_command('operator')}`.")
        validate_pool(workers, scheduler)
        request = cls(backend=backend, compile=compile, workers=workers, scheduler=scheduler)
        if isinstance(operator, str | os.PathLike):
            if inputs or keywords:
                raise UsageError("A file brings its own inputs, from get_inputs.")
            return replace(request, file=_file(operator))
        if isinstance(operator, type) or not callable(operator):
            kind = (
                "a class: make an instance" if isinstance(operator, type) else f"a {type(operator).__name__}"
            )
            raise UsageError(f"A function or a module can be tuned, and this is {kind}.")
        inputs, keywords = _in_order(operator, inputs, keywords)
        request = replace(request, operator=operator, inputs=inputs, keywords=keywords, variable=variable)
        if not request.devices:
            raise UsageError("Give example inputs, with at least one tensor among them.")
        if others := request.devices - {"cpu", "cuda", "meta"}:
            raise UsageError(f"There is no back end for tensors on {min(others)}.")
        if backend == "c" and "cuda" in request.devices:
            raise UsageError("The C back end is for CPU tensors, and these are on a GPU.")
        return request

    @property
    def name(self) -> str:
        if self.file:
            return self.file.name
        return self.variable or getattr(self.operator, "__name__", type(self.operator).__name__)

    @property
    def is_spread(self) -> bool:
        return bool(self.workers or self.scheduler)

    @property
    def devices(self) -> set[str]:
        """The kinds of device that the example's tensors are on. A file's are on none yet."""
        if self.file:
            return {"meta"}
        if not (torch := sys.modules.get("torch")):
            return set()
        leaves = torch.utils._pytree.tree_leaves((self.inputs, dict(self.keywords)))
        return {leaf.device.type for leaf in leaves if isinstance(leaf, torch.Tensor)}

    @property
    def settings(self) -> Json:
        """Enough for `of` to ask for a file again."""
        named = {name: getattr(self, name) for name in ("backend", "compile", "workers", "scheduler")}
        return {"operator": self.file and str(self.file), **named}

    def loaded(self, delivered: Json | None) -> Callable[..., Any]:
        """The operator behind this kernel's guards, or just the operator."""
        if self.operator is None:
            return self._loaded_when_called(delivered)
        if not delivered:
            return self.operator
        from nbsolve.packs.operator import delivery

        return delivery.load(delivery.Delivery(**delivered), self.operator)

    def _loaded_when_called(self, delivered: Json | None) -> Callable[..., Any]:
        """A file runs in this process only once the user calls it. Its model goes where the inputs are."""

        @cache
        def on(device: str) -> Callable[..., Any]:
            from nbsolve.packs.operator.compiler import load_problem

            assert self.file
            sys.path.insert(0, folder := str(self.file.parent))
            try:
                model = load_problem(self.file, device, with_inputs=False).model
            finally:
                sys.path.remove(folder)
            return Request(model).loaded(delivered)

        def call(*inputs: Any, **keywords: Any) -> Any:
            devices = Request(inputs=inputs, keywords=keywords).devices
            return on(min(devices - {"cpu"}, default="cpu"))(*inputs, **keywords)

        return call


def missing(backend: str) -> str | None:
    needed = ["torch", "triton"] if backend == "triton" else ["torch"]
    return next((module for module in needed if not find_spec(module)), None)


def _file(path: str | os.PathLike[str]) -> Path:
    file = located(path)
    if not (file.is_file() and os.access(file, os.R_OK)):
        raise UsageError(f"There is no file {path} to read.")
    if is_secret(file):
        raise UsageError(f"{path}: credentials are never read or changed.")
    try:
        nodes = list(ast.walk(ast.parse(read_text(file, "replace"), file.name)))
    except (SyntaxError, ValueError) as error:
        raise UsageError(f"{path} is not Python: {error}.") from None
    names = {getattr(node, field, None) for node in nodes for field in ("name", "asname", "id")}
    if "*" not in names and (absent := [name for name in _PROBLEM if name not in names]):
        raise UsageError(f"{path} does not define {' or '.join(absent)}, as a KernelBench-style file does.")
    return file


def _in_order(
    operator: Any, inputs: Sequence[Any], keywords: Mapping[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """The same call with its arguments in the signature's order, which is the order that guards see."""
    if not (signature := declared(called(operator))):
        return tuple(inputs), dict(keywords)
    try:
        bound = signature.bind(*inputs, **keywords)
    except TypeError as error:
        raise UsageError(f"These inputs do not fit the operator: {error}.") from None
    return bound.args, bound.kwargs
