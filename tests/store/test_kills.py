"""A process is killed, or its disk fills, at seeded points of a run, an Apply and an Undo."""

import errno
import os
import random
import resource
import signal
import sys
import traceback
from itertools import count
from pathlib import Path

import pytest

import nbsolve
from nbsolve.checks import Check, Verdict
from nbsolve.packs import Pack
from nbsolve.store import Session
from nbsolve.stored import NEWEST
from scripted import ScriptedModel

BEFORE = {"a.txt": "old a\n", "b.txt": "old b\n", "linked.txt": "old link\n"}
AFTER = {"a.txt": "new a\n", "b.txt": "new b\n", "linked.txt": "new link\n", "new/deep/c.txt": "c\n"}
CALLS = 3  # a run takes two, and a kill can lose one
PACKAGE = Path(nbsolve.__file__).parent
RECORDING = tuple(
    str(PACKAGE / name)
    for name in (
        "store/s",
        "changes.py",
        "runs.py",
        "work.py",
        "result.py",
        "agent/meter.py",
        "models/ledger.py",
    )
)


class Renewed(Check):
    name = "renewed"

    def run(self, trials, edits, seconds):
        return Verdict("passed" if edits == AFTER else "failed")


PACK = Pack("kills", checks={"renewed": Renewed})


def reply(request):
    if any(message["role"] == "tool" for message in request["messages"]):
        return "Done."
    return [{"tool": "write", "arguments": {"path": name, "text": text}} for name, text in AFTER.items()]


def files(root):
    """With any temporary file, and with None for an empty folder."""
    found = [path for path in root.rglob("*") if path.is_file() or not any(path.iterdir())]
    return {path.relative_to(root).as_posix(): path.read_text() if path.is_file() else None for path in found}


def texts(root):
    return {name: text for name, text in files(root).items() if text is not None}


@pytest.fixture
def root(project, tmp_path):
    (tmp_path / "twin").hardlink_to(project(BEFORE) / "linked.txt")  # so it is written in place
    return project()


@pytest.fixture
def server():
    with ScriptedModel([reply]) as running:
        yield running


@pytest.fixture
def solve(root, server):
    options = {"check": "kills:renewed", "model": "openai-compatible:m", "base_url": server.url}
    return lambda: nbsolve.solve("renew", workspace=root, packs=[PACK], max_calls=CALLS, **options)


def traced(action, at=0, then=None):
    """Count the lines that run in the modules which keep records, and call `then` at one of them."""
    lines = count(1)

    def on_line(frame, event, argument):
        if event == "line" and next(lines) == at:
            then()
        return on_line

    earlier = sys.gettrace()
    sys.settrace(lambda frame, *_: on_line if frame.f_code.co_filename.startswith(RECORDING) else None)
    try:
        action()
    finally:
        sys.settrace(earlier)
    return next(lines)


def forked(action):
    """The exit code of a child that has all of this process's imports."""
    if not (child := os.fork()):
        NEWEST.clear()  # as in a new process
        try:
            action()
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def killed(action, at):
    assert forked(lambda: traced(action, at, lambda: os.kill(os.getpid(), signal.SIGKILL))) in (0, -9)


def killed_at_rename(action, number):
    renames = count(1)

    def hook(event, arguments):
        if event == "os.rename" and str(arguments[0]).endswith(".nbsolve") and next(renames) == number:
            os.kill(os.getpid(), signal.SIGKILL)

    assert forked(lambda: sys.addaudithook(hook) or action()) == -9


@pytest.mark.slow
def test_a_killed_run_resumes_with_all_of_its_events_and_no_new_budget(root, server, solve, home):
    solve()  # the first also fills the caches
    lines = traced(solve)
    for point in random.Random(1).sample(range(1, lines), 100):
        nbsolve.clean("0s")
        server.requests.clear()
        killed(solve, point)
        if not (found := nbsolve.sessions()):
            assert not server.requests, point
            continue
        log = home / "sessions" / found[0].session / "log.jsonl"
        kept, spent = log.read_bytes().rpartition(b"\n")[0], found[0].state
        result = nbsolve.sessions()[0]
        if result.status != "verified":
            assert result.status == "paused", point
            result = nbsolve.resume(result, packs=[PACK])
        assert (result.status, result.standing["status"], files(root)) == ("verified", "current", BEFORE), (
            point
        )
        assert log.read_bytes().startswith(kept), point
        assert len(server.requests) <= result.calls <= CALLS, point
        assert result.state.tokens_spent >= spent.tokens_spent, point
        assert result.state.seconds >= spent.seconds, point


@pytest.mark.slow
def test_a_run_that_is_killed_around_a_role_gets_no_new_budget(root, home):
    def delegating(request):
        may_delegate = any(tool["function"]["name"] == "delegate" for tool in request["tools"])
        if may_delegate and len(request["messages"]) == 2:
            return {"tool": "delegate", "arguments": {"role": "implementer", "goal": "renew them"}}
        return reply(request)

    with ScriptedModel([delegating]) as server:
        options = {"check": "kills:renewed", "model": "openai-compatible:m", "base_url": server.url}

        def solve():
            nbsolve.solve("renew", workspace=root, packs=[PACK], role="implementer", max_calls=5, **options)

        solve()
        lines = traced(solve)
        for point in random.Random(3).sample(range(lines // 4, lines), 25):
            nbsolve.clean("0s")
            server.requests.clear()
            killed(solve, point)
            if nbsolve.sessions()[0].status != "verified":
                nbsolve.resume(nbsolve.sessions()[0], packs=[PACK])
            parent, child = nbsolve.sessions()
            assert (parent.status, child.status, child.parent) == ("verified", "answered", parent.session), (
                point
            )
            assert 2 <= child.calls < len(server.requests) <= parent.calls <= 5, point


@pytest.mark.slow
def test_a_killed_apply_or_undo_is_finished_or_taken_back(root, solve, home):
    name, generator, outcomes = solve().session, random.Random(2), set()

    def apply():
        nbsolve.session(name).apply()

    def undo():
        nbsolve.session(name).undo()

    for _ in range(50):
        for applies in (True, False):
            forth, back = (apply, undo) if applies else (undo, apply)
            lines = traced(forth)
            back()
            reading = traced(lambda: nbsolve.session(name))  # most lines only read the log, which grows
            killed(forth, point := generator.randrange(reading, lines))
            was_half = texts(root) not in (BEFORE, AFTER)
            if generator.random() < 0.3:  # so is the process that tidies up
                killed(nbsolve.sessions, generator.randrange(1, 300))
            applied = nbsolve.session(name).applied
            assert texts(root) == (AFTER if applied else BEFORE), point
            assert not any((home / "changing").iterdir()), point
            outcomes.add((applies, was_half, applied))
            if applied != applies:
                forth()
    assert len(outcomes) == 8


@pytest.mark.parametrize(
    ("mine", "rest"), [("a.txt", AFTER), ("b.txt", BEFORE)], ids=["already written", "not yet written"]
)
def test_what_the_user_changes_after_a_kill_stays(root, solve, mine, rest):
    result = solve()
    killed_at_rename(lambda: nbsolve.session(result.session).apply(), 2)
    (root / mine).write_text("mine\n")
    nbsolve.solve("another task", workspace=root)
    assert files(root) == rest | {mine: "mine\n"}
    reopened = nbsolve.session(result.session)
    assert (reopened.applied, bool(reopened.remarks)) == (rest is AFTER, rest is BEFORE)


def test_a_killed_apply_is_taken_back_if_a_front_end_held_part_of_it(root, solve):
    result = solve()
    killed_at_rename(lambda: nbsolve.session(result.session).apply(held=["linked.txt"]), 2)
    assert (nbsolve.session(result.session).applied, files(root)) == (False, BEFORE)


def test_a_disk_that_fills_during_a_run_pauses_it(root, solve, home):
    size = (home / "sessions" / solve().session / "log.jsonl").stat().st_size

    def cramped(room, log=Session.log):
        def limited(*arguments, **data):
            # The kernel cuts a write short, as on a full disk, and leaves a torn record.
            resource.setrlimit(resource.RLIMIT_FSIZE, (room, -1))
            try:
                log(*arguments, **data)
            finally:
                resource.setrlimit(resource.RLIMIT_FSIZE, (-1, -1))

        Session.log = limited  # in the fork alone
        result = solve()
        assert (result.status, "cannot be saved" in result.reason) == ("paused", True), result

    for room in (size * 5 // 10, size * 8 // 10, size - 100):
        assert forked(lambda room=room: cramped(room)) == 0
        result = nbsolve.resume(nbsolve.sessions()[0], packs=[PACK])
        assert (result.status, result.standing["status"]) == ("verified", "current")


@pytest.mark.parametrize("lasting", [False, True], ids=["for a moment", "for good"])
def test_a_disk_that_fills_during_apply_leaves_all_or_nothing(root, solve, lasting):
    name = solve().session
    for last in range(1, 16):

        def apply(last=last):
            writes = count(1)

            def refuse(event, arguments):
                number = next(writes) if event == "open" and set(arguments[1] or "") & set("w+") else 0
                if number == last or (lasting and number > last):
                    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

            result = nbsolve.session(name)
            sys.addaudithook(refuse)
            try:
                result.apply()
            except nbsolve.Conflict as refusal:
                assert "No space left" in str(refusal)
                assert files(root) == BEFORE or (lasting and "cannot be taken back yet" in str(refusal))
            else:
                assert (result.applied, files(root)) == (True, AFTER)

        assert forked(apply) == 0
        result = nbsolve.session(name)
        assert texts(root) == (AFTER if result.applied else BEFORE)
        if result.applied:
            result.undo()
            os.removedirs(root / "new/deep")
