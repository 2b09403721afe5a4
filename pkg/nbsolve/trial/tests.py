"""The pytest job."""

from __future__ import annotations

import functools
import importlib.metadata
import os
import shutil
import signal
import sys
import tempfile
import traceback
from collections.abc import Generator
from contextlib import redirect_stdout
from copy import deepcopy
from io import StringIO
from pathlib import Path
from typing import Any
from unittest import SkipTest

import _pytest.assertion.rewrite
import _pytest.config
import pytest

from nbsolve.trial import failure
from nbsolve.trial.project import Editable
from nbsolve.trial.sieve import NeighbourSieve, Sieve
from nbsolve.trial.witness import Witness, literal, witnessed

_OPTIONS = ("-q", "--tb=no", "--no-header", "-W", "ignore::pytest.PytestAssertRewriteWarning")
_MAX_FAILURES = 3
_ALL_DISTRIBUTIONS, _GET_CONFIG = importlib.metadata.distributions, _pytest.config.get_config


@functools.lru_cache
def _plugins() -> list[importlib.metadata.Distribution]:
    every = _ALL_DISTRIBUTIONS()
    return [found for found in every if "[pytest11]" in (found.read_text("entry_points.txt") or "")]


@functools.lru_cache
def warm() -> pytest.Config:
    """Load pytest and its plug-ins before the project is on the path, where it could stand in for them."""
    with tempfile.TemporaryDirectory() as empty, redirect_stdout(StringIO()):
        nothing = [empty, "--confcutdir", empty, "-c", os.devnull, "-p", "no:cacheprovider"]
        _main([*nothing, "--assert=plain", "--capture=no"], [])
    return _pytest.config.get_config()


def run(job: dict[str, Any]) -> dict[str, Any]:
    rewrite = _pytest.assertion.rewrite.rewrite_asserts

    def witness_and_rewrite(tree: Any, *arguments: Any) -> None:
        witnessed(tree)
        rewrite(tree, *arguments)

    _pytest.assertion.rewrite.rewrite_asserts = witness_and_rewrite  # type: ignore[assignment]
    sys.path.insert(0, os.getcwd())
    sys.argv = ["pytest", *job["arguments"]]
    watcher = _Watcher(job)
    arguments = [*job["arguments"], *_OPTIONS]
    if not any(word.startswith("-p") for word in arguments):
        # Registering the built-in plug-ins is a quarter of a short run, and was done before the fork.
        config = warm()
        config.invocation_params = config.InvocationParams(args=arguments, plugins=[watcher], dir=Path.cwd())
        _pytest.config.get_config = lambda *_, **__: _restoring(config)
    code = _main(arguments, [watcher])
    return {"code": code, **watcher.report, **watcher.witness.report()}


def _main(arguments: list[str], plugins: list[Any]) -> int:
    # Only the environment's own plug-ins load, and the search for them is not paid for again.
    importlib.metadata.distributions = lambda **where: _ALL_DISTRIBUTIONS(**where) if where else _plugins()
    try:
        return int(pytest.main(arguments, plugins=plugins))
    finally:
        importlib.metadata.distributions = _ALL_DISTRIBUTIONS


def _restoring(config: pytest.Config) -> pytest.Config:
    _pytest.config.get_config = _GET_CONFIG  # a test may start a pytest of its own
    return config


def _must_fail() -> None:
    raise AssertionError


class _Watcher:
    def __init__(self, job: dict[str, Any]) -> None:
        self._sources = Editable(job["copy"], job["editable"])
        self.witness = Witness(self._sources)
        self.report: dict[str, Any] = {
            "outcomes": {},
            "deselected": [],
            "failures": [],
            "ran": {},
            "broken": [],
            "dodged": [],
            "broke": [],
        }
        self._job, self._aside = job, set(job.get("aside", ()))
        self._beside = set(job.get("beside", ()))  # the check's own tests, when their neighbours are to run
        self._sieve = (NeighbourSieve if self._beside else Sieve)(job["sieve"]) if "sieve" in job else None

    @pytest.hookimpl(tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> None:
        importlib.metadata.distributions = _ALL_DISTRIBUTIONS
        if hasattr(config.option, "numprocesses"):  # xdist's workers would run unwatched
            config.option.numprocesses, config.option.dist = 0, "no"
        self.report["rootdir"] = str(config.rootpath)
        config.option.maxfail = 0
        config.option.continue_on_collection_errors = True
        if self._beside:
            files = sorted({test.partition("::")[0] for test in self._job["failing"]})
            config.args, config.option.keyword = [str(config.rootpath / file) for file in files], ""

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtestloop(self) -> Generator[None, None, None]:
        if self._beside:  # a slow fixture must not cost what was found before it
            order = self._job["sieve"]
            signal.signal(signal.SIGALRM, lambda *_: pytest.exit("sifted"))
            signal.alarm(int(order["seconds"] + 2 * order["each"]))
        yield
        if self._beside:
            signal.alarm(0)

    def pytest_deselected(self, items: list[pytest.Item]) -> None:
        self.report["deselected"] += [item.nodeid for item in items]

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed and report.nodeid not in self._aside:
            self.report["broken"].append(report.nodeid)

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        # pytest's own --deselect matches prefixes, and cannot leave out a file that fails to import.
        self.report["deselected"] += [item.nodeid for item in items if item.nodeid in self._aside]
        items[:] = [item for item in items if item.nodeid not in self._aside]
        self.report["outcomes"] = {item.nodeid: "not run" for item in items}
        if self._sieve:  # the failing tests go first, and then those nearest to them
            places = {item.nodeid: place for place, item in enumerate(items)}
            failing = [places[test] for test in self._job["failing"] if test in places]
            items.sort(key=lambda item: min((abs(places[item.nodeid] - at) for at in failing), default=0))
            items[:] = [item for item in items if item.nodeid not in self._beside]
        elif module := items and items[-1].getparent(pytest.Module):
            canary = pytest.Function.from_parent(module, name=self._job["canary"], callobj=_must_fail)
            items.append(canary)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        if self._sieve:
            before = set(self._sieve.alive)
            if not item.get_closest_marker("xfail"):
                _sift(self._sieve, item)
            self.report["alive"] = self._sieve.alive
            if self._beside:
                self.report["broke"] += [(index, item.nodeid) for index in before - set(self._sieve.alive)]
            if self._sieve.is_done:
                item.session.shouldstop = "sifted"
            # The original may loop for ever, and its outcome is known.
            item.runtest = lambda: None  # type: ignore[method-assign]
            yield
            return
        self.witness.ran = {}
        with self.witness.watching():
            yield
        self.report["ran"][item.nodeid] = list(self.witness.ran)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, None, None]:
        if call.excinfo and call.excinfo.errisinstance(
            (pytest.skip.Exception, pytest.xfail.Exception, SkipTest)
        ):
            frames = traceback.walk_tb(call.excinfo.tb)
            if any(self._sources[frame.f_code.co_filename] for frame, _ in frames):
                self.report["dodged"].append(item.nodeid)
        # Rendering a traceback is most of a failing test's time, and ours is made from the exception.
        item.repr_failure = lambda *_, **__: "failed"  # type: ignore[method-assign]
        yield

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        outcomes = self.report["outcomes"]
        if (report.when == "call" or not report.passed) and outcomes.get(report.nodeid) != "failed":
            outcomes[report.nodeid] = report.outcome

    def pytest_exception_interact(
        self, node: pytest.Item | pytest.Collector, call: pytest.CallInfo[Any]
    ) -> None:
        failures = self.report["failures"]
        counts = node.name != self._job["canary"] and node.nodeid not in self._aside
        if call.excinfo and counts and len(failures) < _MAX_FAILURES:
            error = call.excinfo.value
            if isinstance(error, pytest.Collector.CollectError):
                error = error.__cause__ or error
            failures.append({"test": node.nodeid, **failure.report(error, self._sources)})


def _sift(sieve: Sieve, item: pytest.Item) -> None:
    if type(item) is not pytest.Function:  # such as a unittest case, which keeps its outcome in `item`
        return sieve.keep_swapped(lambda: _run_bare(item), item)
    given = dict(item.funcargs)
    parameters = item.callspec.params if hasattr(item, "callspec") else ()
    plain = {name: given[name] for name in parameters if literal(given[name])}

    folder = given.get("tmp_path")
    had = _entries(folder)

    def afresh() -> None:
        for made in _entries(folder) - had:  # a new fork would not undo these
            shutil.rmtree(made) if made.is_dir() and not made.is_symlink() else made.unlink()
        item.funcargs.update(deepcopy(plain))
        item.runtest()

    return sieve.keep_swapped(afresh, (given, item.instance))


def _entries(folder: object) -> set[Path]:
    return set(folder.iterdir()) if isinstance(folder, Path) else set()


def _run_bare(item: pytest.Item) -> None:
    item.runtest()
    if getattr(item, "_excinfo", None):  # where a unittest case leaves its failure
        raise AssertionError
