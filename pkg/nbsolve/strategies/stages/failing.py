"""Stages from the failing tests, for when one edit cannot mend them all and no model can plan.

Tests that ran the same functions are one stage. Those that ran the fewest go first, since the others may only
fail through them. A stage's check is the task's, without the other failing tests.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, islice

from nbsolve.agent.run import Attempt, Run
from nbsolve.checks import Check, Verdict
from nbsolve.strategies.choice import Choice, Chooser
from nbsolve.strategies.search import search
from nbsolve.strategies.sources import Batches, furthest
from nbsolve.strategies.stages.given import MAX_STAGES
from nbsolve.strategies.stages.progress import Progress
from nbsolve.strategies.stages.whole import checks_of
from nbsolve.task import Edits, Stage

_MAX_GROUPS, _MAX_SINGLES = 8, 4  # that are tried on the same code
_BATCHES = 3  # of the model's samples for a stage, and as many more in each further round
_LEAST_SECONDS, _SLOWER = 30, 20
_MAX_NAME = 80


@dataclass(frozen=True)
class _Target:
    """Some failing tests of one check, or a whole check that has no tests."""

    check: Check
    tests: tuple[str, ...]
    functions: frozenset[tuple[str, int]]  # that they ran
    failing: tuple[str, ...]  # all of that check's
    is_group: bool = True

    @property
    def key(self) -> tuple[str, ...]:
        return self.check.name, *self.tests

    @property
    def name(self) -> str:
        first, *more = self.tests or [self.check.name]
        return (first.partition("::")[2] or first) + (f" and {len(more)} more" if more else "")


def have_no_common_cause(survey: Attempt) -> bool:
    """Whether no function was run by all that fails, so that no change of one can be enough."""
    ran = [group.functions for group in _groups(survey)]
    return len(ran) > 1 and not frozenset.intersection(*ran)


def by_failing_tests(progress: Progress) -> Choice | None:
    run, state = progress.run, progress.run.session.state
    survey = _survey(run, checks_of(run), progress.edits) if progress.edits else run.baseline
    # With all in one group, that stage is the task itself, which has the whole search.
    is_task = len(_groups(survey)) < 2 and not furthest(run).candidate.edits
    tried: dict[tuple[str, ...], int] = {}  # in vain, with how many stages were done by then
    rounds, calls = 1, state.calls
    while not survey.passed and (done := len(progress.steps)) < MAX_STAGES:
        targets = _targets(run, survey, tried)
        if target := next((each for each in targets if done or not (is_task and each.is_group)), None):
            survey = _mended(progress, survey, target, _BATCHES * rounds * target.is_group)
            tried |= {target.key: done} if len(progress.steps) == done else {}
        elif state.calls > calls:
            rounds, calls, tried = rounds + 1, state.calls, {}
        elif min(tried.values(), default=done) < done:
            tried = {key: then for key, then in tried.items() if then == done}
        else:
            return None
    if not (survey.passed and progress.edits):
        return None
    _drop_needless(progress)
    return progress.choice(whole) if (whole := progress.accepted()).passed else None


def _groups(survey: Attempt) -> list[_Target]:
    groups = []
    for check, verdict in survey.verdicts:
        failing = tuple(test for test, outcome in verdict.tests.items() if outcome == "failed")
        by_functions: dict[frozenset[tuple[str, int]], list[str]] = {}
        for test in failing:
            ran = frozenset((path, line) for path, line in verdict.ran.get(test, ()))
            by_functions.setdefault(ran, []).append(test)
        groups += [_Target(check, tuple(tests), ran, failing) for ran, tests in by_functions.items()]
        if verdict.outcome == "failed" and not failing:
            groups.append(_Target(check, (), frozenset(verdict.suspects), ()))
    return sorted(groups, key=lambda group: len(group.functions))


def _targets(run: Run, survey: Attempt, tried: Collection[tuple[str, ...]]) -> list[_Target]:
    groups = _groups(survey)
    stuck = [group.functions for group in groups if group.key in tried and group.functions]
    groups = [group for group in groups if not any(functions < group.functions for functions in stuck)]
    # A group may have several faults. In a lone function, a model's rewrite is the better answer to that.
    singles = [
        replace(group, tests=(test,), is_group=False)
        for group in groups
        if len(group.tests) > 1 and (len(group.functions) != 1 or not run.model)
        for test in (_one_case_each(group.tests) if run.model else group.tests)[:_MAX_SINGLES]
    ]
    return [each for each in (*groups[:_MAX_GROUPS], *singles[:_MAX_SINGLES]) if each.key not in tried]


def _one_case_each(tests: Sequence[str]) -> Sequence[str]:
    """The cases of a parametrised test seldom show different faults, and the model waits for each one's search."""
    return [next(cases) for _, cases in groupby(tests, lambda test: test.partition("[")[0])]


def _mended(progress: Progress, before: Attempt, target: _Target, batches: int) -> Attempt:
    """The survey after this stage."""
    run = progress.run
    stage = Stage(f"{len(progress.steps) + 1}. {run.secrets.hide(target.name)[:_MAX_NAME]}", "")
    surveys: dict[str, Attempt] = {}
    sources = {name: source for name, source in progress.sources.items() if name != "model"}

    def model(child: Run) -> Batches:
        # Where a quick fix got further, the next stage starts from there.
        if child.baseline.last.suspects and not furthest(child).candidate.edits:
            yield from islice(progress.sources["model"](child), batches)

    def after(attempt: Attempt) -> Attempt:
        if (key := child.workspace.digest(attempt.candidate.edits)) not in surveys:
            surveys[key] = _survey(child, checks_of(run), attempt.candidate.edits)
        return surveys[key]

    def choose(more: bool) -> Choice | None:
        """Only the fixes that break nothing, and mend most of the other tests too, stay in the running."""
        sound = [each for each in child.attempts if each.passed and not _breaks(before, after(each))]
        sure = [each for each in sound if not each.candidate.doubt] or sound
        best = [each for each in sound if all(after(each).reach >= after(other).reach for other in sure)]
        child.attempts[:] = [each for each in child.attempts if not each.passed or each in best]
        return chooser.choose(more)

    if run.model and batches:
        sources["model"] = model
    run.report("tests", stage.name, "started", "Make it pass, and break no other test")
    check = target.check.without(set(target.failing) - set(target.tests))
    with run.child(stage.name, run.task, progress.edits, [check]) as child:
        chooser = Chooser(child)
        choice = None if child.begin().passed else search(child, sources, choose)
        if not (choice and choice.attempts[0].passed):
            further = furthest(child)
            choice = (
                Choice([further]) if further.candidate.edits and not _breaks(before, after(further)) else None
            )
        if not choice:
            run.report("tests", stage.name, "failed", "Nothing was found")
            return before
        survey = after(choice.attempts[0])
        progress.accept(child, "tests", stage, choice)
        if not choice.attempts[0].passed:  # its edits are kept, but it has not done what its name says
            kept = {key: value for key, value in progress.steps[-1].record.items() if key != "summary"}
            run.report(**kept | {"status": "failed"}, text="A quick fix got it past one error, to the next")
        return survey


def _survey(run: Run, checks: Sequence[Check], edits: Edits) -> Attempt:
    """Every visible check on these edits, each to its end."""
    seconds = run.task.budget.trial_seconds or max(_LEAST_SECONDS, _SLOWER * run.baseline.seconds)
    task = replace(run.task, budget=replace(run.task.budget, trial_seconds=seconds))
    with run.child("", task, edits, checks) as child:
        child.activity("Running all of the checks")
        return child.judge(run.baseline.candidate, hidden=False)


def _breaks(before: Attempt, after: Attempt) -> bool:
    failing = {check.name: verdict.tests for check, verdict in after.verdicts if not verdict.passed}
    return any(
        was.passed or any(failing[check.name].get(test) != "passed" for test in _passing(was))
        for check, was in before.verdicts
        if check.name in failing
    )


def _passing(verdict: Verdict) -> list[str]:
    return [test for test, outcome in verdict.tests.items() if outcome == "passed"]


def _drop_needless(progress: Progress) -> None:
    """An early stage may have fitted a few tests with a change that the true fix has since made needless."""
    for step in progress.steps[:-1]:
        if edits := progress.swapped(step, {}):
            candidate = replace(progress.candidate(edits), origin="quickfix")
            if progress.run.judge(candidate, hidden=False).passed:
                progress.edits = edits
