"""Navigation by libclang. Whatever it does not resolve is answered by the index, as a candidate."""

import json
import os
import re
import sys
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from importlib.util import find_spec
from pathlib import Path

from nbsolve.analysis.candidates import ambiguous, by_name, call_notes, guesses, last_part, namesakes
from nbsolve.analysis.native.flags import Database
from nbsolve.analysis.project import NATIVE, Answer, Hit, Place, Project
from nbsolve.index import language
from nbsolve.installing import install_command
from nbsolve.sandbox import Policy, Python, detect, native, scratch_folder

MAX_SECONDS, MAX_FILES = 60, 200
_LAUNCH = re.compile(r"(?<!operator)<<<[^;]*?>>>")
_WORKER = Path(__file__).with_name("worker.py")


@dataclass(frozen=True)
class Named:
    """One name in a file."""

    path: str
    certain: bool  # after an error, the compiler may choose the wrong overload
    line: int
    name: str
    role: str  # definition, call or use
    key: str  # the same for all names of one thing
    symbol: str
    file: str
    at: int
    overrides: list[str]
    caller: str
    inside: str


@lru_cache(maxsize=2)
def _parsed(root: Path, revision: str) -> dict[tuple[str, ...], list[Named]]:
    """By path and flags. Any change may be to a header, so each revision starts afresh."""
    return {}


class Compiler:
    def __init__(self, project: Project) -> None:
        self._project, self._index = project, project.index
        self._notes: list[str] = []

    def definitions(self, name: str, places: list[Place]) -> Answer:
        if not (targets := self._at(name, places)):
            return Answer(self._namesakes(name, places), self._notes)
        keys = {target.key for target in targets}
        homes = [
            path
            for path, symbol in self._index.symbols(last_part(name))
            if any(f".{target.symbol}".endswith(f".{symbol.qualified}") for target in targets)
        ]
        found = [each for each in self._names(homes) if each.role == "definition" and each.key in keys]
        certain = len(keys) == 1 and all(target.certain for target in targets)
        hits = [self._hit(each, each.symbol, certain) for each in found]
        declared = [hit for target in targets for hit in self._declaration(target, certain)]
        outside = [] if declared else [f"{name} is outside the project."]
        return Answer(hits + declared, self._notes + outside)

    def uses(self, name: str, places: list[Place], calls_only: bool) -> Answer:
        last, targets = last_part(name), self._one(name, places)
        paths = self._project.mentioning(last, like=places[0].path)
        names = [each for each in self._names(paths) if each.name == last] if targets else []
        keys = {target.key for target in targets}
        bases = {base for each in names if each.key in keys for base in each.overrides}
        hits = [
            self._hit(each, each.inside, each.certain and each.key in keys)
            for each in names
            if each.key in keys | bases and each.role in ("call", "call" if calls_only else "use")
        ]
        # What is left stands in a template, a macro or a branch that is not compiled.
        symbols = {target.symbol for target in targets}
        settled = Counter(
            Place(each.path, each.line)
            for each in names
            if (each.role == "call" or not calls_only) and (each.certain or each.symbol not in symbols)
        )
        written = by_name(self._project, last, paths, calls_only)
        unsettled = Counter(hit.place for hit in written) - settled
        defined = {Place(each.path, each.line) for each in names if each.role == "definition"}
        rest = [hit for hit in written if hit.place in unsettled and hit.place not in defined]
        return Answer(hits + rest, self._notes)

    def callees(self, name: str, places: list[Place]) -> Answer:
        keys = {target.key for target in self._one(name, places)}
        guessed = {hit.place for hit in self._namesakes(name, places)}
        hits: list[Hit] = []
        outside, unknown = [], []
        for path, symbol in self._index.symbols(last_part(name)):
            body = range(symbol.start, symbol.end + 1)
            names = [each for each in self._names([path] if keys else []) if each.line in body]
            if (
                keys.isdisjoint(each.caller for each in names)
                if keys
                else Place(path, symbol.line) not in guessed
            ):
                continue
            for call in (each for each in names if each.role == "call"):
                hits += (declared := self._declaration(call, call.certain))
                # A macro from a file that may not be shown can expand to any name.
                if not declared and call.name in self._hit(call, "", False).code:
                    outside.append(call.name)
            settled = {(each.line, each.name) for each in names}
            for use in self._index.references(path):
                if use.called and use.line in body and (use.line, use.name) not in settled:
                    hits += guesses(self._project, use.name)
                    unknown.append(f"{Place(path, use.line)} {use.name}")
        return Answer(hits, self._notes + call_notes(outside, unknown))

    def _one(self, name: str, places: list[Place]) -> list[Named]:
        targets = self._at(name, places)
        if len({target.key for target in targets}) > 1:
            raise ambiguous(name, [hit for target in targets for hit in self._declaration(target, False)])
        return targets

    def _at(self, name: str, places: list[Place]) -> list[Named]:
        names = self._names(place.path for place in places)
        found = [
            each for each in names if each.name == last_part(name) and Place(each.path, each.line) in places
        ]
        found = [each for each in found if f".{each.symbol}".endswith(f".{name}")] or found
        defined = [each for each in found if each.role == "definition"]
        # A class has the name of its constructors, and is what that name means beside one.
        classes = [each for each in defined or found if not each.symbol.endswith(f"{each.name}.{each.name}")]
        return classes or defined or found

    def _namesakes(self, name: str, places: list[Place]) -> list[Hit]:
        hits = namesakes(self._project, last_part(name))
        return [hit for hit in hits if hit.place in places] or hits

    def _declaration(self, named: Named, certain: bool) -> list[Hit]:
        real = Path(os.path.realpath(named.file))
        path = real.relative_to(self._index.root).as_posix() if real.is_relative_to(self._index.root) else ""
        if path not in self._index.lengths or not language(path):
            return []
        return [self._project.file(path).hit(named.at, named.symbol, certain)]

    def _hit(self, named: Named, symbol: str, certain: bool) -> Hit:
        return self._project.file(named.path).hit(named.line, symbol, certain)

    @cached_property
    def _database(self) -> Database | None:
        if not (find_spec("clang") and find_spec("clangd")):
            self._notes.append(f"Matched by name only: libclang needs `{install_command('cpp')}`.")
        elif not (database := Database(self._index.root)):
            self._notes.append("Matched by name only: the project has no usable compile_commands.json.")
        else:
            return database
        return None

    def _names(self, paths: Iterable[str]) -> list[Named]:
        native = [path for path in dict.fromkeys(paths) if language(path) in NATIVE]
        if not native or not (database := self._database):
            return []
        known = _parsed(self._index.root, self._index.revision)
        keys = [(path, *database.flags(path)) for path in native[:MAX_FILES]]
        if missing := {key[0]: key for key in keys if key not in known}:
            known |= {missing[path]: names for path, names in self._parse(list(missing.values())).items()}
        names = [each for key in keys for each in known.get(key, ())]
        if failed := len(native) - sum(key in known for key in keys):
            self._notes.append(f"libclang did not get through {failed} files: they are matched by name only.")
        if broken := list(dict.fromkeys(each.path for each in names if not each.certain)):
            self._notes.append(f"Candidates only, because of compile errors: {', '.join(broken[:5])}")
        return names

    def _texts(self) -> dict[str, str]:
        """What stands in for files: unsaved edits, and CUDA without the `<<<...>>>` that C++ does not have."""
        index = self._index
        kernels = {path: index.text(path) for path in index.paths if language(path) == "cuda"}
        launching = {path: text for path, text in kernels.items() if "<<<" in text}
        blanked = {
            path: _LAUNCH.sub(lambda m: "\n" * m[0].count("\n"), text) for path, text in launching.items()
        }
        return index.edits | blanked

    def _parse(self, files: list[tuple[str, ...]]) -> dict[str, list[Named]]:
        project, root = self._project, self._index.root
        paths = {str(root / path): path for path, *_ in files}
        order = {
            "files": {str(root / path): flags for path, *flags in files},
            "edits": {str(root / path): text for path, text in self._texts().items()},
        }
        found = {}
        with scratch_folder() as folder:
            given, results = folder / "order.json", folder / "results.jsonl"
            given.write_text(json.dumps(order), "utf-8")
            results.touch()
            runtime = (*Python.current().runtime, _WORKER.parent)
            policy = Policy(folder, (root, *project.readable), runtime, project.hidden)
            command = [sys.executable, "-P", *map(str, (_WORKER, given, results))]
            native(project.sandbox or detect()).run(
                command, policy, cwd=folder, seconds=MAX_SECONDS, tick=project.tick
            )
            for line in results.read_text("utf-8").splitlines():
                with suppress(ValueError):  # the last line may be cut short
                    result = json.loads(line)
                    path = paths[result["file"]]
                    found[path] = [Named(path, not result["errors"], **each) for each in result["names"]]
        return found
