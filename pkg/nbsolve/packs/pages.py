"""A Markdown file with front matter: a skill, a prompt template or a card of guidance."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from nbsolve.errors import UsageError

_MAX_DESCRIPTION, _MAX_ENTRY = 1024, 4096
_FRONT_MATTER = re.compile(r"\A\s*---[ \t]*\n(.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)
_ENTRY = re.compile(
    r"^(description|when|user-invocable|disable-model-invocation)[ \t]*:(.*(?:\n(?![\w#]).*)*)", re.MULTILINE
)
_FENCE_OR_PLACE = re.compile(r"^[ \t]*(```|~~~)|\$(ARGUMENTS\b|@|[1-9](?!\w|[.,]\d))", re.MULTILINE)


@dataclass(frozen=True)
class Page:
    path: Path
    front: Mapping[str, Any]
    body: str

    @classmethod
    def of(cls, path: Path, text: str) -> Self:
        if path.name == "AGENTS.md" or not (front := _FRONT_MATTER.match(text)):
            return cls(path, {}, text.strip())
        return cls(path, {key: _value(v) for key, v in _ENTRY.findall(front[1])}, text[front.end() :].strip())

    @property
    def description(self) -> str:
        said = self.front.get("description") or self.body.partition("\n")[0].lstrip("# ")
        return " ".join(str(said).split())[:_MAX_DESCRIPTION]

    def says(self, key: str, default: bool) -> bool:
        return str(self.front.get(key, default)).lower() in ("true", "yes", "on", "1")

    def fits(self, goal: str) -> bool:
        when = self.front.get("when") or ""
        words = [str(each).strip() for each in (when if isinstance(when, list) else str(when).split(","))]
        return not when or any(re.search(rf"(?i)(?<!\w){re.escape(word)}", goal) for word in words if word)

    def filled(self, name: str, given: str) -> str:
        """With what followed `/name` in its places. Whatever has no place goes at the end."""
        words = list(re.finditer(r'"([^"]*)"|\S+', given))
        # In a skill, and in the code of a template that takes its words whole, `$1` is a shell script's.
        is_skill, takes_all = self.path.name == "SKILL.md", "$ARGUMENTS" in self.body
        fenced, used = False, 0

        def fill(place: re.Match[str]) -> str:
            nonlocal fenced, used
            fenced ^= bool(place[1])
            if place[1] or (place[2] != "ARGUMENTS" and (is_skill or (fenced and takes_all))):
                return place[0]
            if place[2] == "ARGUMENTS" or (place[2] == "@" and not fenced):
                used = len(words)
                return given
            if place[2] == "1" and not (words or fenced):
                raise UsageError(f"/{name} takes at least one word.")
            if place[2] == "@" or (number := int(place[2])) > len(words):
                return place[0]
            used, word = max(used, number), words[number - 1]
            return word[0] if word[1] is None else word[1]

        text = _FENCE_OR_PLACE.sub(fill, self.body)
        return f"{text}\n\n{given[words[used].start() :]}".strip() if words[used:] else text


def _value(text: str) -> Any:
    """Each entry stands alone, and is plain text where it is no YAML: many files in the wild have such a line."""
    import yaml

    try:
        tokens = yaml.scan(entry := f"key:{text[:_MAX_ENTRY]}")
        # A few aliases can spell out gigabytes.
        if not any(isinstance(token, yaml.AliasToken) for token in tokens):
            return yaml.safe_load(entry)["key"]
    except (yaml.YAMLError, ValueError, TypeError, LookupError, AttributeError, RecursionError):
        pass
    return text.strip()
