"""A typed function's parameters, filled from what a model or a user wrote."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from nbsolve.events import Json


class Parameters:
    """One that is annotated with a type of `provided` is not for the caller to write."""

    def __init__(self, function: Callable[..., Any], *provided: type) -> None:
        from pydantic import Field, create_model

        declared = inspect.signature(function, eval_str=True).parameters.values()
        named = [each for each in declared if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
        self._provided = {each.name: each.annotation for each in named if each.annotation in provided}
        # Under aliases, since a name such as `json` or `model_config` is pydantic's own.
        fields: dict[str, Any] = {
            f"field_{each.name}": (
                Any if each.annotation is each.empty else each.annotation,
                Field(... if each.default is each.empty else each.default, alias=each.name),
            )
            for each in named
            if each.name not in self._provided
        }
        takes_any = any(each.kind == each.VAR_KEYWORD for each in declared)
        self._model = create_model(
            "Arguments", __config__={"extra": "allow" if takes_any else "forbid"}, **fields
        )
        self.schema: Json = self._model.model_json_schema()
        for part in (self.schema, *self.schema["properties"].values()):
            part.pop("title", None)

    def from_json(self, text: str, *provided: object) -> Json:
        """Raises ValueError, with one line."""
        return self._valid(self._model.model_validate_json, text, provided)

    def from_words(self, words: Mapping[str, Any], *provided: object) -> Json:
        """A list is written `a,b,c`. Raises ValueError, with one line."""
        values = {
            name: list(filter(None, map(str.strip, word.split(",")))) if self._is_list(name, word) else word
            for name, word in words.items()
        }
        return self._valid(self._model.model_validate, values, provided)

    def _is_list(self, name: str, word: object) -> bool:
        schema = self.schema["properties"].get(name, {})
        kinds = {each.get("type") for each in schema.get("anyOf", [schema])} - {"null"}
        return isinstance(word, str) and "array" in kinds and ("," in word or len(kinds) == 1)

    def _valid(self, validate: Callable[[Any], Any], given: object, provided: tuple[object, ...]) -> Json:
        from pydantic import ValidationError

        try:
            valid = validate(given)
        except ValidationError as error:
            problems = (f"{'.'.join(map(str, e['loc'])) or 'arguments'}: {e['msg']}" for e in error.errors())
            raise ValueError("; ".join(problems)) from None
        values = {name.removeprefix("field_"): value for name, value in valid}
        return values | {
            name: each for name, kind in self._provided.items() for each in provided if isinstance(each, kind)
        }
