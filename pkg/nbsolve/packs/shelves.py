"""The texts that shape a task: skills, prompt templates, guidance and workflows. None is code, so none needs trust."""

import os
import re
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path, PurePosixPath

from nbsolve import places
from nbsolve.decoding import text_of
from nbsolve.errors import ToolError, UsageError
from nbsolve.packs.finding import installed
from nbsolve.packs.pack import Pack
from nbsolve.packs.pages import Page
from nbsolve.sandbox import is_secret
from nbsolve.task import Task
from nbsolve.tools import Tool
from nbsolve.workspace import is_home

MAX_BYTES, MAX_PAGES = 256_000, 200
MAX_GUIDANCE = 64_000  # characters in all, since it goes with every request
_SKILLS = "skills/*/SKILL.md"
_INVOCATION = re.compile(r"/(\w[\w.-]*)(?:\s+(.*))?", re.DOTALL)


class Shelves:
    """The project's folders, the user's, and then each pack's: the first to have a name wins."""

    def __init__(
        self, root: Path, packs: Sequence[Pack], notes: list[str], hidden: Sequence[Path] = ()
    ) -> None:
        self._root, self._notes, self._hidden = root, notes, hidden
        self._project = [] if is_home(root) else [root / name for name in places.SHELVES]
        # What the user's other agents share is left alone by one that has been given a home of its own.
        shared = [] if os.environ.get("NBSOLVE_HOME") else [Path.home() / ".agents"]
        of_packs = [pack.folder for pack in packs if pack.folder and not pack.fault]
        self._folders = [*self._project, places.configuration(), *shared, *of_packs]

    @property
    def invocable(self) -> dict[str, Page]:
        """What a goal may start with, after a slash."""
        pages = self._pages(self._paths(_SKILLS)) | self._pages(self._paths("prompts/*.md"))
        return {name: page for name, page in pages.items() if page.says("user-invocable", True)}

    def expanded(self, goal: str) -> str:
        """Any other goal that starts with a slash may be about a path or a URL."""
        called = _INVOCATION.fullmatch(goal)
        if not called or not (path := (self._paths(_SKILLS) | self._paths("prompts/*.md")).get(called[1])):
            return goal
        if not (page := self._page(path)):
            raise UsageError(self._notes[-1])
        return page.filled(called[1], called[2] or "") if page.says("user-invocable", True) else goal

    def workflow(self, name: str) -> Path | None:
        if (path := self._paths("workflows/*.toml").get(name)) and not self._page(path):
            raise UsageError(self._notes[-1])
        return path

    def guidance(self, task: Task) -> dict[str, str]:
        """By where each text comes from, the most general first. The nearest are the first to get room."""
        cards = [page for page in self._pages(self._paths("guidance/*.md")).values() if page.fits(task.goal)]
        inner = {
            folder for path in task.edit for folder in (PurePosixPath(path), *PurePosixPath(path).parents)
        }
        folders = [self._root / each for each in sorted(inner | {PurePosixPath()})] if self._project else []
        files = [folder / "AGENTS.md" for folder in (places.configuration(), *folders)]
        agents = filter(None, map(self._page, filter(os.path.isfile, reversed(files))))
        texts, room = {}, MAX_GUIDANCE
        for page in (*agents, *cards):
            if len(page.body) > room:
                self._leave_out(page.path, f"guidance may have {MAX_GUIDANCE:,} characters in all")
            elif page.body:
                texts[self._label(page.path)], room = page.body, room - len(page.body)
        return dict(reversed(texts.items()))

    def skill_tool(self) -> Tool | None:
        """The model is told only each skill's description, until it asks for more."""
        skills = self._pages(self._paths(_SKILLS))
        offered = {
            name: page for name, page in skills.items() if not page.says("disable-model-invocation", False)
        }

        def skill(name: str, file: str = "") -> str:
            if not (page := offered.get(name)):
                raise ToolError(f"The skills are: {', '.join(offered)}.")
            if not file:
                return page.body
            try:
                folder, path = page.path.parent.resolve(), page.path.parent / file
                if not path.resolve().is_relative_to(folder):
                    raise ValueError("it is not in the skill's folder")
                return self._text(page.path.parent / path.resolve().relative_to(folder))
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
            if not (name := path.parent.name if pattern == _SKILLS else path.stem).startswith("."):
                found.setdefault(name, path)
        return found

    def _pages(self, paths: Mapping[str, Path]) -> dict[str, Page]:
        for path in islice(paths.values(), MAX_PAGES, MAX_PAGES + 1):
            self._leave_out(path, f"only the first {MAX_PAGES} of {len(paths)} of its kind are listed")
        return {name: page for name, path in islice(paths.items(), MAX_PAGES) if (page := self._page(path))}

    def _page(self, path: Path) -> Page | None:
        try:
            return Page.of(path, self._text(path))
        except (OSError, ValueError, RuntimeError) as error:
            self._leave_out(path, getattr(error, "strerror", error))
            return None

    def _leave_out(self, path: Path, reason: object) -> None:
        self._notes.append(f"{self._label(path)} is left out: {reason}.")

    def _text(self, path: Path) -> str:
        real = path.resolve()
        # A link in a cloned project must not send the user's other files to a model.
        is_projects = bool(self._project) and path.is_relative_to(self._root)
        inner = real.relative_to(self._root) if real.is_relative_to(self._root) else None
        secret = is_secret(self._label(path)) or is_secret(inner or real.name)
        if (is_projects and not inner) or secret or real in self._hidden:
            raise ValueError("it leads to a file that no model may read")
        if not real.is_file() or real.stat().st_size > MAX_BYTES:
            raise ValueError(f"it is not a file of at most {MAX_BYTES // 1000} KB")
        if "\0" in (text := text_of(real.read_bytes(), real.name, "replace")):
            raise ValueError("it is not text")
        return text

    def _label(self, path: Path) -> str:
        if path.is_relative_to(self._root):
            return path.relative_to(self._root).as_posix()
        folder = next((each for each in self._folders if path.is_relative_to(each)), path.parent)
        return path.relative_to(folder.parent).as_posix()


def prompts(root: str | os.PathLike[str] = ".") -> dict[str, str]:
    """The templates and skills that a goal can name as `/NAME`, with their descriptions."""
    shelves = Shelves(Path(root).resolve(), installed(root), [])
    return {name: page.description for name, page in shelves.invocable.items()}
