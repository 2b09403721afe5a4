"""A typed function's parameters, filled from what a model or a user wrote."""

import inspect
import sys
from collections.abc import Callable, Mapping
from functools import partial
from typing import Annotated, Any

from nbsolve.events import Json


def described(function: Callable[..., Any]) -> Any:
    """What has the name and the docstring: a partial's function, or a callable object's class."""
    while isinstance(function, partial) and "__name__" not in vars(function):
        function = function.func
    return function if hasattr(function, "__name__") else type(function)


def is_async(function: Callable[..., Any]) -> bool:
    return any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))


class Parameters:
    """The caller writes neither one that is annotated with a type of `provided`, nor one that a partial binds."""

    def __init__(self, function: Callable[..., Any], *provided: type) -> None:
        """Raises TypeError, with one line."""
        from pydantic import create_model

        self._function, self._bound = function, function.keywords if isinstance(function, partial) else {}
        self._signature = inspect.signature(function)
        takes_any = any(each.kind == each.VAR_KEYWORD for each in self._signature.parameters.values())
        named = [
            each
            for each in self._signature.parameters.values()
            if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD) and each.name not in self._bound
        ]
        try:
            kinds = {each.name: _annotation(each, function, provided) for each in named}
            self._provided = {name: kind for name, kind in kinds.items() if kind in provided}
            self._written = [each for each in named if each.name not in self._provided]
            # Under aliases, since a name such as `json` or `model_config` is pydantic's own.
            fields: dict[str, Any] = {f"field_{p.name}": _field(p, kinds[p.name]) for p in self._written}
            self._model = create_model(
                "Arguments", __config__={"extra": "allow" if takes_any else "forbid"}, **fields
            )
            self.schema: Json = self._model.model_json_schema()
        except Exception as error:  # pydantic has a class for each way in which a type will not do
            name, reason = described(function).__name__, str(error).partition(". ")[0].partition("\n")[0]
            wanted = "types that its module imports" if isinstance(error, NameError) else "JSON values"
            raise TypeError(f"The parameters of {name} must be {wanted}: {reason}.") from None
        for part in (self.schema, *self.schema["properties"].values()):
            part.pop("title", None)

    @property
    def is_given_anything(self) -> bool:
        return bool(self._provided)

    def from_json(self, text: str, *provided: object) -> Callable[[], Any]:
        """The call, ready to be made. Raises ValueError, with one line."""
        return self._call(self._model.model_validate_json, text, provided)

    def from_words(self, words: Mapping[str, Any], *provided: object) -> Callable[[], Any]:
        """The same, where a list is written `a,b,c`."""
        values = {
            name: self._meant(name, word) if isinstance(word, str) else word for name, word in words.items()
        }
        return self._call(self._model.model_validate, values, provided)

    def forms(self, name: str) -> list[Json]:
        """The schemas of what a parameter may be, other than None."""
        schema, defined = self.schema["properties"].get(name, {}), self.schema.get("$defs", {})
        forms = [defined.get(e.get("$ref", "").rpartition("/")[2], e) for e in schema.get("anyOf", [schema])]
        return [form for form in forms if form.get("type") != "null"]

    def _meant(self, name: str, word: str) -> Any:
        kinds = {form.get("type") for form in self.forms(name)}
        if "array" in kinds and ("," in word or len(kinds) == 1):
            return list(filter(None, map(str.strip, word.split(","))))
        choices = [each for form in self.forms(name) for each in form.get("enum", ())]
        return next((each for each in choices if str(each) == word), word)  # a choice may be a number

    def _call(
        self, validate: Callable[[Any], Any], given: object, provided: tuple[object, ...]
    ) -> Callable[[], Any]:
        from pydantic import ValidationError
        from pydantic.fields import FieldInfo

        try:
            valid = validate(given)
        except ValidationError as error:
            problems = (f"{'.'.join(map(str, e['loc'])) or 'arguments'}: {e['msg']}" for e in error.errors())
            raise ValueError("; ".join(problems)) from None
        values = dict(valid.model_extra or {})
        for each in self._written:
            is_set = f"field_{each.name}" in valid.model_fields_set or isinstance(each.default, FieldInfo)
            values[each.name] = getattr(valid, f"field_{each.name}") if is_set else each.default
        values |= {name: e for name, kind in self._provided.items() for e in provided if isinstance(e, kind)}
        by_place = [each for each in self._signature.parameters.values() if each.kind == each.POSITIONAL_ONLY]
        first = [values.pop(each.name) for each in by_place]
        return partial(self._function, *first, **{**values, **self._bound})


def _annotation(
    parameter: inspect.Parameter, function: Callable[..., Any], provided: tuple[type, ...]
) -> Any:
    """One at a time, since any other may name what is imported only for a type checker."""
    kind, owner = parameter.annotation, inspect.unwrap(described(function))
    names = getattr(owner, "__globals__", None) or getattr(sys.modules.get(owner.__module__), "__dict__", {})
    for _ in range(2):  # it may be quoted under `from __future__ import annotations`
        if isinstance(kind, str):
            kind = eval(kind, {each.__name__: each for each in provided} | names)
    return Any if kind is parameter.empty else kind


def _field(parameter: inspect.Parameter, kind: Any) -> tuple[Any, Any]:
    """A default is shown only if it is plain data. The function is given its own, and never a copy."""
    from pydantic import Field
    from pydantic.fields import FieldInfo

    aliased, default = Annotated[kind, Field(alias=parameter.name)], parameter.default
    if default is parameter.empty:
        return aliased, ...
    if default is None or isinstance(default, FieldInfo | str | int | float):
        return aliased, default
    return aliased, Field(default_factory=lambda: None)
