"""A tool is a typed function with a declared effect."""

import hashlib
import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, Self, get_args

from nbsolve.checks import Trials
from nbsolve.errors import ToolError, UsageError
from nbsolve.events import Json
from nbsolve.store import Session
from nbsolve.task import CELL, Edits
from nbsolve.tools.parameters import Parameters, described, is_async
from nbsolve.workspace import Workspace, is_notebook

if TYPE_CHECKING:
    from nbsolve.index import Index

Effect = Literal["read", "write", "execute"]
Around = Callable[[Callable[[], str], "Desk", str], str]

_NAME = re.compile(r"[A-Za-z_][\w-]{0,63}", re.ASCII)  # as the services allow


@dataclass
class Desk:
    """The work in progress of one conversation."""

    workspace: Workspace
    trials: Trials
    session: Session
    edits: Edits = field(default_factory=dict)
    hide: Callable[[str], str] = str  # takes the secrets out of a text that is to be logged
    place: str = ""  # of the call in hand, among the model's replies; it is the same after a resume

    @property
    def index(self) -> "Index":
        return index_of(self.workspace, self.edits, lambda done, total: self.trials.tick())

    def once(self, what: str, call: Callable[[], str]) -> str:
        """For a call that acts outside the private copy. A resume acts on the model's whole reply again."""
        log = self.session
        key = hashlib.sha256(f"{self.place} {self.hide(what)}".encode(errors="replace")).hexdigest()[:12]
        if (earlier := log.state.externals.get(key)) == "":
            raise ToolError("The call was cut short, and may or may not have taken effect.")
        if earlier:
            return log.blob(earlier).decode()
        log.log("external", call=key)
        output = call()
        log.log("external", call=key, output=log.keep(self.hide(output).encode(errors="replace")))
        return output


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
    around: Around | None = (
        None  # given the call, the desk, and the arguments once they are known to be valid
    )
    is_foreign: bool = False  # it is not nbsolve's own, so it runs outside the sandbox

    @classmethod
    def of(cls, function: Callable[..., Any], effect: Effect = "execute", name: str = "") -> Self:
        if not (callable(function) and _NAME.fullmatch(name := name or described(function).__name__)):
            raise UsageError(f"A tool is a function with a plain name, and {function!r} is not.")
        if is_async(function):
            raise UsageError(f"The tool {name} is async: give a plain function.")
        if effect not in get_args(Effect):
            raise UsageError(f"A tool's effect is one of {', '.join(get_args(Effect))}, not {effect!r}.")
        return cls(name, effect, function)

    def __call__(self, desk: Desk, arguments: str) -> str:
        try:
            call = self.parameters.from_json(arguments := arguments or "{}", desk)
        except ValueError as error:
            raise ToolError(str(error)) from None
        return self.around(lambda: _text(call()), desk, arguments) if self.around else _text(call())

    @cached_property
    def schema(self) -> Json:
        description = inspect.getdoc(described(self.function)) or self.name
        return {"name": self.name, "description": description, "parameters": self.parameters.schema}

    @cached_property
    def parameters(self) -> Parameters:
        try:
            return Parameters(self.function, Desk)
        except (TypeError, ValueError) as error:
            raise UsageError(str(error)) from None


def jsonable(value: Any) -> Any:
    """As JSON data. Arrays become lists, plotly figures dicts, and whatever has no such form its repr."""
    from pydantic_core import to_jsonable_python

    def plain(odd: Any) -> Any:
        convert = getattr(odd, "tolist", None) or getattr(odd, "to_plotly_json", None)
        return convert() if convert else repr(odd)

    return to_jsonable_python(value, fallback=plain)


def _text(result: Any) -> str:
    from pydantic_core import to_json

    data = result if isinstance(result, str) else jsonable(result)
    return data if isinstance(data, str) else to_json(data).decode()
