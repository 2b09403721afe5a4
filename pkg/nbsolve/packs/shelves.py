"""The texts that shape a task: skills, prompt templates, guidance and workflows. None is code, so none needs trust."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

from nbsolve import places
from nbsolve.errors import ToolError, UsageError
from nbsolve.packs.finding import installed
from nbsolve.packs.pack import Pack
from nbsolve.sandbox import is_secret
from nbsolve.task import Task
from nbsolve.tools import Tool
from nbsolve.workspace import is_home

MAX_BYTES, MAX_PAGES = 64_000, 200
_MAX_DESCRIPTION = 1024
_FRONT_MATTER = re.compile(r"\A---[ \t]*\n(.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)
_INVOCATION = re.compile(r"/([\w-]+)(?:\s+(.*))?", re.DOTALL)


@dataclass(frozen=True)
class Page:
    path: Path
    front: Mapping[str, Any]
    body: str

    @property
    def description(self) -> str:
        return " ".join(str(self.front.get("description") or self.body.partition("\n")[0]).split())[
            :_MAX_DESCRIPTION
        ]


class Shelves:
    """The project's folders, the user's, and then each pack's: the first to have a name wins."""

    def __init__(
        self, root: Path, packs: Sequence[Pack], notes: list[str], hidden: Sequence[Path] = ()
    ) -> None:
        self._root, self._notes, self._hidden = root, notes, hidden
        self._project = [] if is_home(root) else [root / name for name in places.SHELVES]
        of_packs = [pack.folder for pack in packs if pack.folder and not pack.fault]
        self._folders = [*self._project, places.configuration(), *of_packs]

    @cached_property
    def skills(self) -> dict[str, Page]:
        return self._pages("skills/*/SKILL.md")

    @cached_property
    def invocable(self) -> dict[str, Page]:
        """What a goal may start with, after a slash."""
        skills = {name: page for name, page in self.skills.items() if page.front.get("user-invocable", True)}
        return skills | self._pages("prompts/*.md")

    def expanded(self, goal: str) -> str:
        """Any other goal that starts with a slash may be about a path or a URL."""
        if not ((called := _INVOCATION.fullmatch(goal)) and (page := self.invocable.get(called[1]))):
            return goal
        given = called[2] or ""
        words = [word.strip('"') for word in re.findall(r'"[^"]*"|\S+', given)]

        def filled(place: re.Match[str]) -> str:
            if place[1] == "ARGUMENTS":
                return given
            if int(place[1]) > len(words):
                raise UsageError(f"/{called[1]} takes at least {place[1]} words.")
            return words[int(place[1]) - 1]

        # In a skill, `$1` is far likelier to be a shell script's.
        places = r"\$(ARGUMENTS)\b" if page.path.name == "SKILL.md" else r"\$(ARGUMENTS|[1-9])\b(?![.,]\d)"
        text, count = re.subn(places, filled, page.body)
        return text if count else f"{text}\n\n{given}".strip()

    def workflow(self, name: str) -> Path | None:
        return self._paths("workflows/*.toml").get(name)

    def guidance(self, task: Task) -> dict[str, str]:
        """By where each text comes from, the most general first."""
        cards = [page for page in self._pages("guidance/*.md").values() if self._fits(page, task.goal)]
        inner = {
            folder for path in task.edit for folder in (PurePosixPath(path), *PurePosixPath(path).parents)
        }
        folders = [self._root / each for each in sorted(inner | {PurePosixPath()})] if self._project else []
        files = [folder / "AGENTS.md" for folder in (places.configuration(), *folders)]
        agents = filter(None, map(self._page, filter(os.path.isfile, files)))
        return {self._label(page.path): page.body for page in (*reversed(cards), *agents) if page.body}

    def skill_tool(self) -> Tool | None:
        """The model is told only each skill's description, until it asks for more."""
        offered = {
            name: page for name, page in self.skills.items() if not page.front.get("disable-model-invocation")
        }

        def skill(name: str, file: str = "") -> str:
            if not (page := offered.get(name)):
                raise ToolError(f"The skills are: {', '.join(offered)}.")
            if not file:
                return page.body
            try:
                if not (path := (page.path.parent / file).resolve()).is_relative_to(
                    page.path.parent.resolve()
                ):
                    raise ValueError("it is not in the skill's folder")
                return self._text(path)
            except (OSError, ValueError, RuntimeError) as error:
                raise ToolError(f"{file} cannot be read: {getattr(error, 'strerror', error)}.") from None

        listed = "".join(f"\n- {name}: {page.description}" for name, page in offered.items())
        skill.__doc__ = (
            f"Read a skill that fits the task before you start, or a `file` that it names.{listed}"
        )
        return Tool.of(skill, "read") if offered else None

    def _paths(self, pattern: str) -> dict[str, Path]:
        found: dict[str, Path] = {}
        for path in (path for folder in self._folders for path in sorted(folder.glob(pattern))):
            found.setdefault(path.parent.name if path.name == "SKILL.md" else path.stem, path)
        if len(found) > MAX_PAGES:
            raise UsageError(f"There are over {MAX_PAGES} of {pattern}.")
        return found

    def _pages(self, pattern: str) -> dict[str, Page]:
        return {name: page for name, path in self._paths(pattern).items() if (page := self._page(path))}

    def _page(self, path: Path) -> Page | None:
        try:
            return Page(path, *_split(self._text(path), path.name != "AGENTS.md"))
        except (OSError, ValueError, RuntimeError) as error:
            self._notes.append(f"{self._label(path)} is left out: {getattr(error, 'strerror', error)}.")
            return None

    def _text(self, path: Path) -> str:
        real = path.resolve()
        # A link in a cloned project must not send the user's other files to a model.
        is_projects = bool(self._project) and path.is_relative_to(self._root)
        strays = is_projects and not real.is_relative_to(self._root)
        inner = real.relative_to(self._root) if real.is_relative_to(self._root) else Path(real.name)
        if strays or is_secret(inner) or real in self._hidden:
            raise ValueError("it leads to a file that no model may read")
        if not real.is_file() or real.stat().st_size > MAX_BYTES:
            raise ValueError(f"it is not a file of at most {MAX_BYTES // 1000} KB")
        return real.read_text("utf-8-sig")

    def _fits(self, card: Page, goal: str) -> bool:
        when = card.front.get("when") or ()
        words = map(str, when if isinstance(when, list | tuple) else str(when).split(","))
        return not when or any(re.search(rf"(?i)(?<!\w){re.escape(word.strip())}", goal) for word in words)

    def _label(self, path: Path) -> str:
        if path.is_relative_to(self._root):
            return path.relative_to(self._root).as_posix()
        folder = next((each for each in self._folders if path.is_relative_to(each)), path.parent)
        return path.relative_to(folder.parent).as_posix()


def prompts(root: str | os.PathLike[str] = ".") -> dict[str, str]:
    """The templates and skills that a goal can name as `/NAME`, with their descriptions."""
    shelves = Shelves(Path(root).resolve(), installed(root), [])
    return {name: page.description for name, page in shelves.invocable.items()}


def _split(text: str, has_front: bool) -> tuple[Mapping[str, Any], str]:
    if not (has_front and (front := _FRONT_MATTER.match(text))):
        return {}, text.strip()
    import yaml

    try:
        if any(isinstance(token, yaml.AliasToken) for token in yaml.scan(front[1])):
            raise ValueError("its front matter has an alias")  # a few of them can spell out gigabytes
        values = yaml.safe_load(front[1]) or {}
    except yaml.YAMLError as error:
        raise ValueError(f"its front matter is not YAML ({getattr(error, 'problem', error)})") from None
    if not isinstance(values, dict):
        raise ValueError("its front matter is not `key: value` lines")
    return values, text[front.end() :].strip()
