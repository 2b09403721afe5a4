"""The README and the pages under docs/, as data, and a reader who follows their examples.

docs/contributing.md says what each kind of fence means.
"""

import re
import shlex
import subprocess
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from markdown_it import MarkdownIt

import nbsolve
from kernel import Kernel
from nbsolve import config
from nbsolve.events import SUCCESSES

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]


@dataclass
class Example:
    language: str
    marks: list
    text: str

    @property
    def file(self):
        return next((mark.removeprefix("file=") for mark in self.marks if mark.startswith("file=")), "")

    @property
    def runs(self):
        return "not-run" not in self.marks and (self.file or self.language in ("sh", "console", "python"))

    def commands(self):
        """Each command of a shell example, with the lines of output that are shown for it."""
        found, goes_on = [], False
        for line in self.text.splitlines():
            if goes_on:
                found[-1][0] += f"\n{line}"
            elif self.language == "sh" or line.startswith("$ "):
                found.append([line.removeprefix("$ "), []])
            else:
                found[-1][1].append(line)
            goes_on = is_unfinished(found[-1][0])
        return found


def is_unfinished(command):
    try:
        shlex.split(command, comments=True)
    except ValueError:  # an open quote, or a last backslash
        return True
    return False


class Page:
    def __init__(self, text):
        tokens = MarkdownIt("commonmark").enable("table").parse(text)
        inline = [child for token in tokens for child in token.children or ()]
        self.spans = [each.content for each in inline if each.type == "code_inline"]
        self.links = [link for each in inline if (link := each.attrs.get("href") or each.attrs.get("src"))]
        fences = [(token.info.split() or [""], token.content) for token in tokens if token.type == "fence"]
        self.examples = [Example(language, marks, content) for (language, *marks), content in fences]
        headings = [tokens[at + 1].content for at, token in enumerate(tokens) if token.type == "heading_open"]
        self.anchors = {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


@cache
def page(path):
    return Page(path.read_text("utf-8"))


class Reader(ExitStack):
    """Has one shell and one kernel. The kernel starts where the shell is when the first cell comes."""

    def __init__(self, folder):
        super().__init__()
        self.folder, self.kernel = folder, None

    def follow(self, example):
        if example.file:
            self.save(example.file, example.text)
        elif example.language == "python":
            self.run_cell(example.text, raises="raises" in example.marks)
        else:
            for command, shown in example.commands():
                self.run_command(command, shown)

    def save(self, name, text):
        path = config.user_file() if name == "settings.toml" else self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8")
        config.load(self.folder, {})

    def run_cell(self, code, raises):
        self.kernel = self.kernel or self.enter_context(Kernel(self.folder))
        earlier = {each.session for each in nbsolve.sessions()}
        ran = self.kernel.run(code)
        assert bool(ran.error) == raises, f"{code}\n{ran.error}"
        for result in nbsolve.sessions():
            assert result.session in earlier or result.status in SUCCESSES, f"{code}\n{result}"

    def run_command(self, command, shown):
        assert command.startswith(("nbsolve ", "cd ", "echo ")), f"Mark this example not-run: {command}"
        if command.startswith("cd "):
            self.folder = (self.folder / command.removeprefix("cd ")).resolve(strict=True)
            return
        shell = ["bash", "-o", "pipefail", "-c", command]
        done = subprocess.run(shell, cwd=self.folder, input="", capture_output=True, text=True)
        said = f"{command}\n{done.stdout}{done.stderr}"
        assert done.returncode in ((0, 1) if shown else (0,)), said  # a page may show a check that fails
        lines = (line.strip() for line in done.stdout.splitlines())
        for expected in shown:
            pattern = ".*".join(re.escape(part.strip()) for part in expected.split("..."))
            assert any(re.fullmatch(pattern, line) for line in lines), f"No line {expected!r} in: {said}"
