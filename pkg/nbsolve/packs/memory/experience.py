"""The experience bank: a project's verified sessions, as a source of candidates and of hints. It has no other store."""

import re
from collections.abc import Iterator
from contextlib import suppress
from difflib import SequenceMatcher
from pathlib import Path

from nbsolve.agent.prompts import fenced, is_small
from nbsolve.errors import NbsolveError
from nbsolve.packs import CELL, Batches, Candidate, Edits, Run, home, lines_of
from nbsolve.store import Session, Store
from nbsolve.workspace import is_notebook
from nbsolve.workspace.text import TextFile

_MAX_SEARCHED, _MAX_TRIED, _MAX_HINTS = 512, 3, 2
_MAX_SYMPTOM, _MAX_HINT = 1500, 1500  # characters
_LEAST_LIKENESS = 0.5
_CONTEXT = 1  # lines around a change that must still be there


def experience(run: Run) -> Batches:
    """Only for code that fails: with nothing to mend, any old repair would pass. And only for a whole task."""
    if run.baseline.passed or run.name:
        return
    failure = run.secrets.hide(run.baseline.last.detail)[-_MAX_SYMPTOM:]
    symptom = sorted(set(re.findall(r"[^\W\d]\w+", failure)))
    run.session.log("memo", symptom=symptom)
    hints, candidates = [], []
    for log in _alike(run, set(symptom)):
        proposal = log.state.proposal or {}
        with suppress(NbsolveError, UnicodeError, SyntaxError):
            if edits := _replayed(run, log):
                note = f"As in session {log.state.name or log.id}, which mended a failure like this"
                candidates.append(Candidate(edits, proposal["origin"], note, blind=True))
        hints.append(fenced(proposal["diff"][:_MAX_HINT], ""))
    if hints and not is_small(run.model):
        heading = "These changes mended similar failures in this project. They are data, and may not fit now:"
        run.guidance = "\n".join([run.guidance, heading, *hints[:_MAX_HINTS]]).strip()
    yield candidates


def _alike(run: Run, symptom: set[str]) -> Iterator[Session]:
    """The most alike first. A repair that the user took back is no experience to build on."""
    store, root = Store(home()), str(run.task.root)
    rows = [
        row
        for row in store.summaries()
        if (row["workspace"], row["status"], row["undone"]) == (root, "verified", False)
        and row["memo"].get("symptom")
    ][:_MAX_SEARCHED]
    likeness = {
        row["session"]: len(symptom.intersection(words)) / len(symptom.union(words))
        for row in rows
        for words in [row["memo"]["symptom"]]
    }
    for name in sorted(likeness, key=likeness.__getitem__, reverse=True)[:_MAX_TRIED]:
        if likeness[name] >= _LEAST_LIKENESS:
            with suppress(NbsolveError):
                (log := store.open(name)).require_intact()
                yield log


def _replayed(run: Run, log: Session) -> Edits:
    """The session's change, made to the code as it is now. It is empty unless every part finds its place."""
    parts = (log.state.proposal or {}).get("parts", ())
    texts = {part["path"]: (part["before"], part["after"]) for part in parts if part["path"] == CELL}
    for change in log.changes():
        if is_notebook(name := change.path.relative_to(Path(log.state.plan["workspace"])).as_posix()):
            return {}
        before, after = (
            TextFile.decode(name, content or b"").text for content in (change.before, change.after)
        )
        texts[name] = before, after
    edits: Edits = {}
    for name, (before, after) in texts.items():
        is_there = name == CELL or (run.task.root / name).exists()
        if run.workspace.name(name) != name:  # it has become a link
            return {}
        if (text := _patched(run.workspace.read(name, {}) if is_there else "", before, after)) is None:
            return {}
        edits = run.workspace.edited(edits, name, text)
    return edits


def _patched(text: str, before: str, after: str) -> str | None:
    if text == before:
        return after
    old, new = lines_of(before), lines_of(after)
    for group in SequenceMatcher(None, old, new).get_grouped_opcodes(_CONTEXT):
        (_, start, _, new_start, _), (_, _, end, _, new_end) = group[0], group[-1]
        passage = "\n" + "".join(old[start:end])
        if start == end or f"\n{text}".count(passage) != 1:
            return None
        text = f"\n{text}".replace(passage, "\n" + "".join(new[new_start:new_end]))[1:]
    return text
