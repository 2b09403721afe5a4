"""Runs a suite: calibration first, then every trial that has no saved result."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from nbsolve import config
from nbsolve.benchmark import calibration, conditions, images
from nbsolve.benchmark.calibration import Calibration
from nbsolve.benchmark.loaders import swebench
from nbsolve.benchmark.policies import chosen_policies
from nbsolve.benchmark.problem import Problem, Suite
from nbsolve.benchmark.report import Report
from nbsolve.benchmark.saving import REPORT, Saved, as_name, digest_of, run_folder
from nbsolve.benchmark.suites import open_suite
from nbsolve.benchmark.trial import RETRIED, Trial
from nbsolve.errors import UsageError
from nbsolve.events import Json, State, Watcher
from nbsolve.places import located
from nbsolve.pool import Job, Submit, as_they_end, open_pool
from nbsolve.sandbox import Python

MAX_TRIALS = 100_000
_OPTIONS = {
    "base_url", "profile", "context", "sandbox", "python", "backend", "compile",
    "max_calls", "max_tool_calls", "max_tokens", "max_cost", "timeout", "trial_timeout",
}  # fmt: skip
_OF_KERNELS = {"backend", "compile"}

Names = str | Sequence[str]


def bench(
    suite: str | os.PathLike[str],
    *,
    calibrate: bool = False,
    task: Names = (),
    policy: Names = (),
    ablate: bool = False,
    model: Names = (),
    repeats: int = 1,
    out: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    watch: Watcher | None = None,
    **options: Any,
) -> Report | Calibration:
    """Run tasks x policies x models x repeats, each from a fresh copy, and report on them.

    `suite` is a pack's name, a folder, or `KIND:PATH` for a public benchmark. With `calibrate`, only the suite
    itself is tested. The other options are those of the command line, and hold for each trial. After an interrupt
    the report has what has ended, and the same call goes on from there.
    """
    opened = open_suite(suite)
    problems = opened.picked(_each(task))
    options = _validated(options, problems[0])
    answers = {opened.source, out, *(each.repository for each in problems)}
    withheld = list(conditions.withheld(located(each) for each in answers if each))
    if calibrate:
        if not problems[0].has_checks:
            raise UsageError(f"{opened.name} has no checks of its own to calibrate.")
        with open_pool(workers, scheduler) as submit:
            found = dict(_Work(submit, watch, withheld).calibrated(problems, options))
        return Calibration(opened.name, [found[each.id] for each in problems])

    policies = chosen_policies(opened, _each(policy), ablate)
    models = conditions.models_of(_each(model), _settings_of(options), are_here=not scheduler)
    if not 1 <= repeats * len(problems) * len(policies) * len(models) <= MAX_TRIALS:
        raise UsageError(f"--repeats is 1 or more, and a run has at most {MAX_TRIALS:,} trials.")
    fingerprint = conditions.fingerprint()
    # In this order, a run that is cut short has whole pairs.
    trials = [
        Trial(problem, name, each, chosen, repeat, options, settings, fingerprint)
        for repeat in range(1, repeats + 1)
        for problem in problems
        for chosen, settings in models.items()
        for name, each in policies.items()
        if each.suits_model(chosen)
    ]
    if idle := set(_each(policy)) - {trial.policy_name for trial in trials}:
        raise UsageError(f"The policy {min(idle)} needs a model that can use tools (--model).")
    with (
        open_pool(workers, scheduler) as submit,
        run_folder(out, opened.name, [trial.key for trial in trials]) as saved,
    ):
        work = _Work(submit, watch, withheld)
        try:
            with suppress(KeyboardInterrupt):
                work.run(trials, problems, options, fingerprint, saved)
        finally:
            report = _reported(opened, trials, work.calibrations, saved)
    return report


@dataclass
class _Work:
    submit: Submit
    watch: Watcher | None
    withheld: Sequence[str]
    calibrations: dict[str, Json] = field(default_factory=dict)  # by a problem's id
    _progress: State = field(default_factory=lambda: State(""))

    def run(
        self,
        trials: Sequence[Trial],
        problems: Sequence[Problem],
        options: Json,
        fingerprint: str,
        saved: Saved,
    ) -> None:
        judging = fingerprint, [options.get(name) for name in calibration.JUDGING_OPTIONS]
        files = {each.id: f"calibration/{digest_of([each.digest, judging])}.json" for each in problems}
        self.calibrations = {name: found for name, file in files.items() if (found := saved.get(file))}
        unknown = [each for each in problems if each.has_checks and each.id not in self.calibrations]
        for name, record in self.calibrated(unknown, options):
            self.calibrations[name] = record
            if record["holds"]:
                saved.put(files[name], record)

        pending, jobs = {}, {}
        for trial in _sound(trials, self.calibrations):
            if (saved.get(_file(trial)) or {"outcome": "error"})["outcome"] in RETRIED:
                failure = self.calibrations.get(trial.problem.id, {}).get("visible_failure") or ""
                pending[trial.key], jobs[trial.key] = trial, trial.job(failure)
        for key, outcome in self._ended(jobs, "Running trials"):
            if page := outcome.pop("page", ""):
                saved.put(f"trials/{key}.html", page)
            saved.put(_file(pending[key]), record := pending[key].record(outcome))
            self._progress.steps.append("{task}, {policy}, {model}: {outcome}".format_map(record))

    def calibrated(self, problems: Sequence[Problem], options: Json) -> Iterator[tuple[str, Json]]:
        jobs = {each.id: calibration.job(each, options) for each in problems}
        for name, outcome in self._ended(jobs, "Calibrating"):
            record = calibration.record_of(name, outcome)
            self._progress.steps.append(f"{name}: {'holds' if record['holds'] else 'does not hold'}")
            yield name, record

    def _ended(self, jobs: Mapping[str, Job], doing: str) -> Iterator[tuple[str, Json]]:
        done = 0

        def tick() -> None:
            if self.watch:
                self.watch(self._progress, doing, done / len(jobs))

        futures = {self.submit(replace(job, withheld=self.withheld)): name for name, job in jobs.items()}
        for ended in as_they_end(futures, tick):
            yield ended
            done += 1
            tick()


def _reported(
    suite: Suite, trials: Sequence[Trial], calibrations: Mapping[str, Json], saved: Saved
) -> Report:
    planned, first = _sound(trials, calibrations), trials[0].problem
    records = [record for trial in planned if (record := saved.get(_file(trial)))]
    report = Report(
        suite.name,
        suite.description,
        saved.folder,
        len(planned),
        records,
        left_out=[record for _, record in sorted(calibrations.items()) if not record["holds"]],
        against={trial.policy_name: trial.policy.against for trial in trials},
        is_scored=not first.image,
    )
    if first.image:
        groups = defaultdict(list)
        for record in records:
            groups["predictions-{policy}-{model}-{repeat}".format_map(record)].append(record)
        files = [
            saved.put(f"{as_name(name)}.jsonl", swebench.predictions(each)) for name, each in groups.items()
        ]
        report = replace(report, predictions=files)
    saved.put("report.html", report.page())
    saved.put(REPORT, report.to_dict())
    return report


def _sound(trials: Sequence[Trial], calibrations: Mapping[str, Json]) -> list[Trial]:
    return [trial for trial in trials if calibrations.get(trial.problem.id, {}).get("holds", True)]


def _file(trial: Trial) -> str:
    return f"trials/{trial.key}.json"


def _validated(options: Json, problem: Problem) -> Json:
    given = {name: value for name, value in options.items() if value is not None}
    if unknown := given.keys() - _OPTIONS:
        raise UsageError(f"bench takes no {min(unknown)}.")
    if problem.kind != "kernel" and (misplaced := given.keys() & _OF_KERNELS):
        raise UsageError(f"{min(misplaced)} is only for a suite of kernels.")
    if problem.image and given.get("sandbox") not in (None, *images.ENGINES):
        raise UsageError(f"Each task has its own image, so --sandbox is {' or '.join(images.ENGINES)}.")
    if "python" in given:
        if problem.kind != "files":
            raise UsageError("Cells and kernels run on nbsolve's own Python, so --python does not apply.")
        if not problem.image:  # a trial has another working folder
            given["python"] = str(Python.find(Path.cwd(), os.fspath(given["python"])).executable)
    config.validate(_settings_of(given))
    return given


def _settings_of(options: Json) -> Json:
    return {name: value for name, value in options.items() if name not in (*_OF_KERNELS, "python")}


def _each(names: Names) -> Sequence[str]:
    return [names] if isinstance(names, str) else names
