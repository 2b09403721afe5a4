"""A whole pack: a tool for the model, a check for `--check "words:absent ..."`, and the command `nbsolve count`."""

from dataclasses import dataclass
from pathlib import Path

from nbsolve.packs import Check, Desk, Verdict


def register(api):
    @api.check
    @dataclass
    class Absent(Check):
        word: str
        file: str

        def run(self, trials, edits, seconds):
            found = trials.workspace.read(self.file, edits).count(self.word)
            return Verdict("failed", f"{self.word} is there {found} times.") if found else Verdict("passed")

    @api.tool
    def words_in(desk: Desk, path: str) -> int:
        """Count the words of a file, with your edits."""
        return len(desk.workspace.read(desk.workspace.name(path), desk.edits).split())

    @api.command
    def count(file: Path) -> int:
        """count the words of a file"""
        return len(file.read_text().split())
