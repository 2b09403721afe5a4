"""The cache of read-only answers. Its entries are the answered sessions themselves."""

import hashlib
import json
import re
import time
from collections.abc import Container
from contextlib import suppress
from dataclasses import asdict
from difflib import SequenceMatcher
from types import SimpleNamespace

import cloudpickle

from nbsolve.errors import NbsolveError
from nbsolve.events import State
from nbsolve.packs import Cell, Ending, Run, home
from nbsolve.store import Store
from nbsolve.strategies.answer import Answer
from nbsolve.workspace import is_home
from nbsolve.workspace.examination import relevant
from nbsolve.workspace.footing import fingerprints
from nbsolve.workspace.variables import Handed

CACHE = "answer cache"
SIMILARITY, DAYS, ENTRIES = 0.97, 7, 512

_TOKEN = re.compile(r"""`[^`]*`|"[^"]*"|(?<!\w)'[^']*'(?!\w)|\S+""")
_OPENER = re.compile(r"\A(?:What|Why|How|Where|When|Which|Who|Is|Are|Does|Do|Can|Explain|Please)(?= )")
# Any other word may be a name, a number or a negation. So may "a" and "an".
_FILLERS = frozenset({"the", "please"})


class CachedAnswer(Answer):
    def carry(self, run: Run) -> Ending:
        state = run.session.state
        if not (_is_plain(state) and (key := self._key(state))):
            return super().carry(run)
        run.mark(CACHE, "activated")
        if earlier := self._lookup(key):
            run.mark(CACHE, "delivered")
            reason = f"From the cache: session {earlier.session} asked the same of the same code."
            return Ending("answered", reason, answer=earlier.answer, citations=earlier.citations)
        ending = super().carry(run)
        if ending.status == "answered" and _is_plain(state) and self._key(state) == key:
            run.session.log("memo", answer_key=key)
        return ending

    def _key(self, state: State) -> str | None:
        """Of all that an answer depends on but the question. None if the variables cannot be told apart."""
        assert self.model
        root, cell = self.task.root, self.task.cell
        prompt = {name: text for name, text in self.opening().sections.items() if name != "goal"}
        files = {} if is_home(root) else fingerprints(root, (".",))
        model = asdict(self.model.record), state.arguments.get("base_url"), state.arguments.get("profile")
        known = [
            str(root),
            files,
            model,
            prompt,
            [tool.schema for tool in self.tools],
            self.task.budget.context,
        ]
        digest = hashlib.sha256(json.dumps(known).encode())
        if cell:
            if isinstance(cell.namespace, Handed):  # a worker has only stand-ins
                return None
            try:
                cloudpickle.dump(_values(cell, self.task.goal), SimpleNamespace(write=digest.update))
            except Exception:  # pickling runs the user's code
                return None
        return digest.hexdigest()

    def _lookup(self, key: str) -> State | None:
        store, names = Store(home()), self.task.cell.namespace if self.task.cell else ()
        entries = [row for row in store.summaries() if "answer_key" in row["memo"]][:ENTRIES]
        for row in entries:
            is_fresh = 0 <= time.time() - row["started"] <= DAYS * 86_400
            if is_fresh and row["memo"]["answer_key"] == key and is_same(row["goal"], self.task.goal, names):
                with suppress(NbsolveError):
                    (log := store.open(row["session"])).require_intact()
                    if log.state.status == "answered" and _is_plain(log.state):
                        return log.state
        return None


def is_same(one: str, other: str, names: Container[str] = ()) -> bool:
    """Whether two questions are as alike as `SIMILARITY`, and differ in no word that could matter."""
    first, second = _tokens(one), _tokens(other)
    kept = [[word for word in words if word not in _FILLERS or word in names] for words in (first, second)]
    if kept[0] != kept[1]:
        return False
    return SequenceMatcher(None, " ".join(first), " ".join(second), autojunk=False).ratio() >= SIMILARITY


def _tokens(question: str) -> list[str]:
    """Of prose. Where there are several lines, some may be code, whose spaces matter."""
    if "\n" in (question := question.strip()):
        return [question]
    return _TOKEN.findall(_OPENER.sub(lambda word: word[0].lower(), question.removesuffix("?")))


def _is_plain(state: State) -> bool:
    """Whether the question is all that the user has said."""
    return state.version == 1 and not (state.steering or state.answers)


def _values(cell: Cell, question: str) -> list[tuple[str, object]]:
    return [(name, cell.namespace[name]) for name in relevant(cell, f"{cell.source}\n{question}")]
