"""A tool is a typed function with a declared effect."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Literal, Self, get_args

from nbsolve.checks import Trials
from nbsolve.errors import ToolError, UsageError
from nbsolve.events import Json
from nbsolve.store import Session
from nbsolve.task import CELL, Edits
from nbsolve.tools.parameters import Parameters
from nbsolve.workspace import Workspace, is_notebook

if TYPE_CHECKING:
    from nbsolve.index import Index

Effect = Literal["read", "write", "execute"]


@dataclass
class Desk:
    """The work in progress of one conversation."""

    workspace: Workspace
    trials: Trials
    session: Session
    edits: Edits = field(default_factory=dict)
    hide: Callable[[str], str] = str  # takes the secrets out of a text that is to be logged

    @property
    def index(self) -> "Index":
        return index_of(self.workspace, self.edits, lambda done, total: self.trials.tick())


def index_of(workspace: Workspace, edits: Edits, progress: Callable[[int, int], None]) -> "Index":
    """The project as a model may see it: with its edits, and without the hidden tests."""
    from nbsolve.index import Index

    texts = {name: text for name, text in workspace.joined(edits).items() if name != CELL}
    for name in filter(is_notebook, texts):
        [change] = workspace.changes({name: texts[name]})
        texts[name] = (change.after or b"").decode("utf-8-sig", "replace")
    return Index(workspace.root, hide=workspace.hidden, edits=texts, progress=progress)


@dataclass(frozen=True)
class Tool:
    """The model is told the function's docstring, and fills its parameters but for a Desk."""

    name: str
    effect: Effect
    function: Callable[..., Any]
    around: Callable[[Callable[[], str], Desk, str], str] | None = (
        None  # given the call and its valid arguments
    )

    @classmethod
    def of(cls, function: Callable[..., Any], effect: Effect = "execute", name: str = "") -> Self:
        name = name or getattr(function, "__name__", "")
        if not (callable(function) and name.isascii() and name.replace("-", "_").isidentifier()):
            raise UsageError(f"A tool is a function with a plain name, and {function!r} is not.")
        if inspect.iscoroutinefunction(function):
            raise UsageError(f"The tool {name} is async: give a plain function.")
        if effect not in get_args(Effect):
            raise UsageError(f"A tool's effect is one of {', '.join(get_args(Effect))}, not {effect!r}.")
        return cls(name, effect, function)

    def __call__(self, desk: Desk, arguments: str) -> str:
        try:
            call = partial(self._text, self._parameters.from_json(arguments := arguments or "{}", desk))
        except ValueError as error:
            raise ToolError(str(error)) from None
        return self.around(call, desk, arguments) if self.around else call()

    @cached_property
    def schema(self) -> Json:
        description = inspect.getdoc(self.function) or self.name
        return {"name": self.name, "description": description, "parameters": self._parameters.schema}

    @cached_property
    def _parameters(self) -> Parameters:
        try:
            return Parameters(self.function, Desk)
        except Exception as error:  # pydantic has a class for each way in which a type will not do
            reason = str(error).partition(". ")[0]
            raise UsageError(
                f"The parameters of the tool {self.name} must be JSON values: {reason}."
            ) from None

    def _text(self, arguments: Json) -> str:
        from pydantic_core import to_json

        result = self.function(**arguments)
        return result if isinstance(result, str) else to_json(result, fallback=repr).decode()
