"""Between messages and tokens: the checkpoint's tokenizer and chat template."""

import json
import re
import time
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

from jinja2 import TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment
from tokenizers import Tokenizer

from nbsolve.errors import ModelError
from nbsolve.models.counting import well_formed
from nbsolve.models.protocol import Message

# Breaks up special-token text while the template is rendered. Well-formed text never holds it.
_WEDGE = "\ud800"


class Chat:
    def __init__(self, folder: Path) -> None:
        self._tokenizer = Tokenizer.from_file(folder / "tokenizer.json").compile()
        added = self._tokenizer.added_tokens.items()
        self._special = {token.content: number for number, token in added if token.special}
        longest_first = sorted(self._special, key=len, reverse=True)
        self._any_special = re.compile(f"({'|'.join(map(re.escape, longest_first)) or '(?!)'})")

        settings = _read(folder / "tokenizer_config.json")
        self._names = {
            name: token["content"] if isinstance(token, dict) else token
            for name in ("bos_token", "eos_token")
            if (token := settings.get(name))
        }
        ends = (_read(folder / "config.json") | _read(folder / "generation_config.json")).get("eos_token_id")
        self.ends = {
            *(ends if isinstance(ends, list) else [ends]),
            self._special.get(self._names.get("eos_token", "")),
        }

        file = folder / "chat_template.jinja"
        source = file.read_text("utf-8") if file.exists() else settings.get("chat_template")
        if not isinstance(source, str):
            raise ValueError("it has no chat template: choose an instruction-tuned model")
        # Generation blocks only mark text for training.
        source = re.sub(r"(\{%-?\s*(?:end)?)generation(?=\s*-?%\})", r"\1with", source)
        jinja = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        self._template = jinja.from_string(
            source, {"strftime_now": time.strftime, "raise_exception": _refuse}
        )

    def encode(self, text: str) -> list[int]:
        """Special-token text stays text."""
        plain = well_formed(text)
        return self._tokenizer.encode(plain, add_special_tokens=False, encode_special_tokens=True).ids

    def decode(self, tokens: Sequence[int]) -> str:
        return self._tokenizer.decode(tokens, skip_special_tokens=False)

    def prompt(self, messages: Sequence[Message], start: str) -> list[int]:
        turns = [{"role": message.role, "content": self._defuse(message.text)} for message in messages]
        try:
            text = self._template.render(
                messages=turns, add_generation_prompt=True, enable_thinking=False, **self._names
            )
        except TemplateError as error:
            raise ModelError(f"the model's chat template refused the conversation: {error}") from error
        tokens = []
        for part in self._any_special.split(text + self._defuse(start)):
            tokens += (
                [self._special[part]] if part in self._special else self.encode(part.replace(_WEDGE, ""))
            )
        return tokens

    def respellings(self, token: int) -> dict[int, int | None]:
        """What may stand for a prompt's last token once text follows, each with the token it leaves owing.

        "\\n" may grow into "\\n   ", and an indent may give its last space to the next word.
        """
        spelling = self._tokenizer.id_to_token(token) or ""
        options: dict[int, int | None] = {
            number: None for piece, number in self._vocabulary.items() if piece.startswith(spelling)
        }
        head, tail = spelling[:-1], spelling[-1:]
        if self.decode([token]).isspace() and head in self._vocabulary and tail in self._vocabulary:
            options[self._vocabulary[head]] = self._vocabulary[tail]
        return options or {token: None}

    @cached_property
    def _vocabulary(self) -> dict[str, int]:
        pieces = self._tokenizer.get_vocab().items()
        return {piece: number for piece, number in pieces if piece not in self._special}

    def _defuse(self, text: str) -> str:
        return self._any_special.sub(lambda found: _WEDGE.join(found[0]), well_formed(text))


def _read(file: Path) -> dict[str, Any]:
    return json.loads(file.read_bytes()) if file.exists() else {}


def _refuse(reason: str) -> NoReturn:
    raise TemplateError(reason)
