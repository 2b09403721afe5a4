"""The sandbox's steps on a pool's workers, each of which starts a sandbox of its own."""

import json
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from nbsolve import config
from nbsolve.errors import SandboxError
from nbsolve.packs import Json, Python, Task, Trials
from nbsolve.packs.operator.tuning.steps import step
from nbsolve.pool import Job, Submit, as_they_end
from nbsolve.sandbox import detect
from nbsolve.workspace import Workspace

_STARTING_SECONDS = 60


@dataclass(frozen=True)
class Subject:
    """The operator, as a worker that shares no folder needs it."""

    kind: str  # "file" or "example"
    path: Path
    content: bytes
    gpu: bool
    sandbox: str | None


class Remote:
    def __init__(self, submit: Submit, subject: Subject, tick: Callable[[], None]) -> None:
        self._submit, self._subject, self._tick = submit, subject, tick
        self._sent: dict[str, tuple[Future[Json], int]] = {}  # by order: its job, and its place in that
        self.sandboxes: set[str] = set()

    def send(self, orders: Sequence[Json], limit: float) -> None:
        """Starts these steps on one worker, which imports torch once for them all."""
        seconds = limit * len(orders) + _STARTING_SECONDS
        future = self._submit(Job(_work, (self._subject, orders, limit), seconds, self._subject.gpu))
        self._sent |= {_key(order): (future, place) for place, order in enumerate(orders)}

    def wait(self) -> None:
        """Until no worker is busy with what was sent."""
        list(as_they_end(dict(self._sent.values()), self._tick))

    def report(self, order: Json, limit: float) -> Json:
        """Each report is used once: to ask for a timing again is to have it made again."""
        if (key := _key(order)) not in self._sent:
            self.send([order], limit)
        future, place = self._sent.pop(key)
        [(_, outcome)] = as_they_end({future: place}, self._tick)
        if "error" in outcome:
            return outcome
        self.sandboxes.add(outcome["sandbox"])
        return dict(outcome["reports"][min(place, len(outcome["reports"]) - 1)])


def _key(order: Json) -> str:
    return json.dumps(order, sort_keys=True)


def _work(folder: Path, subject: Subject, orders: Sequence[Json], limit: float) -> Json:
    path = subject.path
    # Where the same file is at hand, so are the modules beside it.
    if subject.kind != "file" or not path.is_file() or path.read_bytes() != subject.content:
        (path := folder / "subject" / path.name).parent.mkdir()
        path.write_bytes(subject.content)
    settings, _ = config.load(folder, {"sandbox": subject.sandbox})
    if (sandbox := detect(settings.sandbox)).name == "none" and not settings.unsandboxed:
        raise SandboxError("A worker has no sandbox. To run without one, set unsandboxed in its settings.")
    task, scratch = Task("", path.parent, read=(path,), gpu=subject.gpu), folder / "scratch"
    reports = []
    with closing(
        Trials(task, Workspace(task, scratch / "write"), sandbox, Python.current(), scratch)
    ) as trials:
        for order in orders:
            reports.append(report := step(trials, {**order, subject.kind: str(path)}, limit))
            if "error" in report or not all(each["passed"] for each in report.get("candidates", ())):
                break  # a kernel that is wrong is not timed
    return {"sandbox": sandbox.name, "reports": reports}
