import json
import venv
from textwrap import dedent

import pytest

import nbsolve
from scripted import ScriptedModel

POOL = """
    class Buffer:
        pass

    class Pool:
        def take(self):
            return Buffer()

        def give(self, buffer):
            pass

    def work():
        pass
"""
DECLARED = "acquire=pool.py:Pool.take release=pool.py:Pool.give"
IMPORTS = """
import os, queue, threading, time
from concurrent.futures import ThreadPoolExecutor
from pool import Pool, work
"""


@pytest.fixture
def explore(project):
    def checked(code, settings=""):
        root = project({"pool.py": POOL, "app.py": code})
        (root / "app.py").write_text(IMPORTS + (root / "app.py").read_text())
        run = "" if "run=" in settings else "run=app.py:main"
        result = nbsolve.check(f"framework:lifecycle {run} {settings}", workspace=root)
        return result.checks[0] | {"figures": result.figures}

    return checked


def test_the_trace_to_a_leak_is_the_shortest_though_a_longer_one_comes_first(explore):
    code = """
        def main():
            pool = Pool()
            for _ in range(3):
                buffer = pool.take()
                work()
                pool.give(buffer)
            pool.take()
    """
    assert explore(code, DECLARED)["metrics"]["trace_steps"] == 7
    found = explore(code, f"{DECLARED} fails=pool.py:work")
    assert found["detail"].splitlines() == [
        "Leak: Buffer #1 (from app.py:9) is never released. The shortest trace has 2 steps:",
        "1. main acquires Buffer #1 (app.py:9)",
        "2. main gets an error from work (app.py:10)",
    ]
    [figure] = found["figures"]
    assert "gets an error from work" in json.dumps(figure.to_dict(), default=str)


def test_calls_are_tried_in_every_order_and_may_be_refused(explore):
    code = """
        class Stream:
            buffer = None

            def open(self):
                if self.buffer:
                    raise ValueError("open already")
                self.buffer = Pool().take()

            def abort(self):
                if self.buffer:
                    Pool().give(self.buffer)

            def close(self):
                self.abort()
                self.buffer = None
    """
    line = f'{DECLARED} run="app.py:Stream()" end=close'
    assert explore(code, f'{line} calls="open; close"')["metrics"] == {"runs": 31, "complete": 1}
    detail = explore(code, f'{line} calls="open; close; abort"')["detail"]
    assert detail.startswith("Double release")
    assert [row.split()[-1] for row in detail.splitlines() if " calls " in row] == [
        "open()",
        "abort()",
        "close()",
    ]


def test_a_consumer_that_is_never_told_to_stop_is_a_deadlock(explore):
    code = """
        def main():
            items = queue.Queue(1)

            def produce():
                work()
                items.put(None)

            threading.Thread(target=produce).start()
            items.get()
    """
    assert explore(code)["passed"]
    detail = explore(code, "fails=pool.py:work")["detail"]
    assert detail.startswith("Deadlock") and "main waits at app.py:14 for a signal" in detail


def test_a_thread_that_nobody_joins_is_still_watched(explore):
    code = """
        def main():
            lock = threading.RLock()
            lock.acquire()
            threading.Thread(target=lock.acquire).start()
    """
    assert "lock #1, which main has ended and holds" in explore(code)["detail"]


def test_ordinary_concurrency_is_no_fault_and_takes_no_real_time(explore):
    code = """
        def main():
            pool, done, slots = Pool(), [], threading.Semaphore(1)

            def use():
                with slots:
                    buffer = pool.take()
                    time.sleep(3600)
                    pool.give(buffer)
                done.append(1)

            threading.Thread(target=threading.Event().wait, daemon=True).start()
            ThreadPoolExecutor(1).submit(use)
            guard = threading.Lock()
            while not done:
                with guard:
                    pass
            try:
                queue.Queue().get(timeout=3600)
            except queue.Empty:
                pass
    """
    found = explore(code, f"{DECLARED} runs=20")
    assert found["passed"] and found["metrics"] == {"runs": 20, "complete": 0}
    assert "cut off" in found["weaknesses"][0]


def test_polling_for_what_never_comes_is_a_deadlock(explore):
    code = """
        def main():
            while True:
                time.sleep(1)
    """
    assert explore(code)["detail"].startswith("Deadlock: the threads never end")


def test_a_race_within_a_function_needs_lines(explore):
    code = """
        closed = False

        def close(pool, buffer):
            global closed
            if not closed:
                closed = True
                pool.give(buffer)

        def main():
            pool = Pool()
            buffer = pool.take()
            threading.Thread(target=close, args=(pool, buffer)).start()
            close(pool, buffer)
    """
    assert explore(code, DECLARED)["passed"]
    assert explore(code, f"{DECLARED} lines=true")["detail"].startswith("Double release")


def test_a_librarys_functions_can_be_declared(explore):
    code = """
        def main():
            file = os.open(os.devnull, os.O_RDONLY)
            work()
            os.close(file)
    """
    line = "acquire=os:open release=os:close"
    assert explore(code, line)["passed"]
    assert explore(code, f"{line} fails=pool.py:work")["detail"].startswith("Leak: handle #1")


def test_a_resource_may_be_named_by_the_arguments_and_counted(explore):
    code = """
        def pin(block): pass
        def unpin(block): pass

        def main():
            pin(1), pin(1), pin(2), unpin(1), unpin(2)
    """
    line = "acquire=app.py:pin release=app.py:unpin"
    assert explore(code, f"{line} handle=arguments")["detail"].startswith("Leak: handle #1")


def test_a_scenario_that_acquires_nothing_proves_nothing(explore):
    assert explore("def main(): pass", DECLARED)["detail"].startswith("Nothing was acquired")


STYLES = """
    import asyncio, contextlib, multiprocessing, sys

    class File:
        def __enter__(self):
            pass

        def __exit__(self, kind, error, trace):
            self.close()

        def close(self):
            pass

    class Arena(Pool):
        def close(self):
            pass

        @contextlib.contextmanager
        def lease(self):
            buffer = self.take()
            yield buffer
            self.give(buffer)

    def entered():
        with File():
            work()

    def twice():
        with File(), contextlib.closing(File()) as file, file:
            pass

    def leased():
        with contextlib.closing(Arena()) as arena, arena.lease():
            work()

    def slots():
        with threading.Semaphore():
            work()

    def pooled():
        with ThreadPoolExecutor(1) as threads:
            threads.submit(lambda: threads.submit(work).result()).result()

    def raced():
        threading.Thread(target=slots).start()
        slots()

    def impatient():
        items, buffer = queue.Queue(), Pool().take()
        threading.Thread(target=items.put, args=[1]).start()
        with contextlib.suppress(queue.Empty):
            items.get(timeout=1)
            Pool().give(buffer)

    def crossed():
        def both(one, other):
            with one, other:
                pass

        left, right = threading.Semaphore(), threading.Semaphore()
        threading.Thread(target=both, args=(left, right)).start()
        both(right, left)

    def forked():
        multiprocessing.Pool(1)

    class Job:
        def __call__(self):
            queue.Queue().get()

        def fine(self):
            pass

        def broken(self):
            raise ValueError("never")

        def checked(self):
            assert not self, "an invariant"

    job, number = Job(), 3

    async def later():
        await asyncio.sleep(1)

    def looped():
        asyncio.run(later())

    def exits():
        sys.exit("no such option")
"""
FILE = "acquire=app.py:File release=app.py:File.close,app.py:File.__exit__"
ARENA = "acquire=app.py:Arena,pool.py:Pool.take,pool.py:Buffer release=app.py:Arena.close,pool.py:Pool.give"
SLOTS = "acquire=threading:Semaphore.acquire release=threading:Semaphore.release handle=arguments"
SOUND = {
    f"entered {FILE} fails=pool.py:work faults=0": "beyond faults=0",
    "entered acquire=app.py:File.__enter__ release=app.py:File.__exit__ handle=arguments": "No leak",
    f"leased {ARENA}": "No leak",
    f"slots {SLOTS} fails=os:getcwdb": "getcwdb was never called",
    'Job() calls="fine; broken" depth=1': "beyond depth=1, which were not tried. broken() never returned",
    f"impatient {DECLARED}": "timeouts=false",
    "raced preemptions=0": "beyond lines=false, preemptions=0",
}
FAULTY = {
    f"twice {FILE}": "Double release: File #2",
    f"leased {ARENA} fails=pool.py:work": "Leak: Buffer #1",
    f"impatient {DECLARED} timeouts=true": "Leak",
    "crossed": "has 2 steps:\n1. main takes a semaphore",
    "pooled": "2. thread 1 submits a task",
    "forked": "uses multiprocessing",
    "job": "Deadlock",
    "Job() calls=broken depth=1": "None of the calls ever returned",
    'Job() calls="fine; checked"': "an invariant",
    "exits": "no such option",
    "number": "nothing runs it",
    "later": "run gives a coroutine",
    "looped": "uses asyncio",
    "leased acquire=app.py:Arena.lease release=pool.py:Pool.give": "only after it has returned",
    "leased fails=pool.py:Pool.tkae": "fails names Pool.tkae, which pool.py does not have",
    "leased fails=io:TextIOWrapper.close": "which is built in",
}


def test_each_style_gets_the_right_verdict_and_a_pass_says_what_was_not_tried(project):
    root = project({"pool.py": POOL, "app.py": IMPORTS + dedent(STYLES)})
    wanted = {f"framework:lifecycle run=app.py:{line}": line for line in SOUND | FAULTY}
    wrong = {}
    for check in nbsolve.check(*wanted, workspace=root).checks:
        line, found = wanted.pop(check["name"]), " ".join([check["detail"], *check.get("weaknesses", ())])
        if (SOUND | FAULTY)[line] not in found or check["passed"] != (line in SOUND):
            wrong[line] = found
    assert not wrong and not wanted


def test_a_project_without_torch_is_refused_only_the_checks_that_need_it(project):
    root = project({"app.py": "def main(): pass  # optimizer.step()"})
    venv.create(root / ".venv", symlinks=True)
    task = {"edit": "app.py", "workspace": root}
    with ScriptedModel([]) as server:
        task |= {"model": "openai-compatible:any", "base_url": server.url}
        assert nbsolve.solve(check="framework:lifecycle run=app.py:main", **task).status == "unchanged"
        [found] = nbsolve.solve(check="framework:resume script=app.py", **task).checks
    assert "pip install torch numpy" in found["detail"] and not server.requests


def test_a_repair_may_not_empty_the_scenario(project):
    root = project({"pool.py": POOL, "scenario.py": "from pool import *\ndef main(): Pool().take()\n"})
    change = {"path": "scenario.py", "text": "from pool import *\ndef main(): Pool().give(Pool().take())\n"}
    with ScriptedModel([{"tool": "write", "arguments": change}, "Done."]) as server:
        model = {"model": "openai-compatible:any", "base_url": server.url, "max_calls": 2}
        check = f"framework:lifecycle run=scenario.py:main\n  {DECLARED}"
        result = nbsolve.solve(check=check, edit=".", workspace=root, **model)
    assert result.status != "verified" and not result.diff
    assert server.requests[-1]["messages"][-1]["content"].startswith("Error: scenario.py")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("run=pool.py:work acquire=pool.py:Pool.take", "both acquire and release"),
        ("run=missing.py:main", "no such file"),
        ("run=pool.py:work fails=work", "FILE.py:NAME"),
        ("run=pool.py:work fails=pool.py:work()", "must name a function"),
        ("run=pool.py calls=open", "for an object"),
        ("run=pool.py:Pool() calls=open(", "not a Python expression"),
        ("run=pool.py:work depth=99", "depth"),
    ],
)
def test_wrong_settings_are_refused(project, settings, message):
    with pytest.raises(nbsolve.UsageError, match=message):
        nbsolve.check(f"framework:lifecycle {settings}", workspace=project({"pool.py": POOL}))


def test_a_hidden_scenario_in_the_workspace_judges_and_no_model_reads_it(project):
    scenario = "from pool import Pool\n\ndef main():\n    Pool().take()  # the twist\n"
    root = project({"pool.py": POOL, "scenario.py": scenario, "notes.txt": "no\n"})
    calls = [
        {"tool": "read", "arguments": {"path": "scenario.py"}},
        {"tool": "grep", "arguments": {"pattern": "tw.st"}},
        {"tool": "run", "arguments": {"command": f"cat scenario.py; cat /.{root}/scenario.py"}},
        {"tool": "write", "arguments": {"path": "said.txt", "text": "yes\n"}},
    ]
    spec = f"framework:lifecycle run=scenario.py:main {DECLARED}"
    with ScriptedModel([*calls, "Done."]) as server:
        model = {"model": "openai-compatible:m", "base_url": server.url}
        result = nbsolve.solve("say yes", workspace=root, check="grep yes said.txt", hidden=spec, **model)
    assert "not readable" in str(server.requests) and "twist" not in str(server.requests)
    assert result.status == "failed" and result.checks[-1]["detail"].startswith("Leak"), result
    # A file that a visible check names too is not held back.
    assert nbsolve.check("grep twist scenario.py", hidden=spec, workspace=root).checks[0]["passed"]
