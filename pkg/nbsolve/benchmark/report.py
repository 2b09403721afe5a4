"""A run's report, as JSON, text and HTML."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from nbsolve.benchmark import tables
from nbsolve.benchmark.figures import figure_of
from nbsolve.benchmark.tallies import arms_of, comparisons, summary
from nbsolve.benchmark.trial import RETRIED
from nbsolve.events import Json
from nbsolve.views import printable


@dataclass(frozen=True)
class Report:
    suite: str
    description: str
    folder: Path
    planned: int
    trials: Sequence[Json]  # those that have ended, in the order of the plan
    left_out: Sequence[Json]  # the calibrations that did not hold
    against: Mapping[str, str]  # each policy's baseline
    is_scored: bool  # or else the fixes are for another harness to judge
    predictions: Sequence[Path] = ()

    @cached_property
    def arms(self) -> list[Json]:
        return [summary(trials, self.is_scored) for trials in arms_of(self.trials).values()]

    @cached_property
    def comparisons(self) -> list[Json]:
        return comparisons(arms_of(self.trials), self.against) if self.is_scored else []

    @property
    def problem(self) -> str:
        """Why the run is not complete, if it is not."""
        again = "Run the same command to"
        if not self.planned:
            return "No task passed calibration."
        if len(self.trials) < self.planned:
            return f"It stopped after {len(self.trials)} of {self.planned} trials. {again} go on."
        if errors := [trial for trial in self.trials if trial["outcome"] in RETRIED]:
            first = f"{errors[0]['task']}: {errors[0]['reason']}"
            return f"{len(errors)} of the trials met an error. {again} try them again. {first}"
        return ""

    @property
    def figure(self) -> Any:
        """A plotly figure of the rates, outcomes, paired gains and costs."""
        from plotly.graph_objects import Figure

        return Figure(figure_of(self.arms, self.comparisons))

    def to_dict(self) -> Json:
        return {
            "suite": self.suite,
            "folder": str(self.folder),
            "complete": not self.problem,
            "planned": self.planned,
            "arms": self.arms,
            "comparisons": self.comparisons,
            "left_out": list(self.left_out),
            "predictions": list(map(str, self.predictions)),
            "trials": list(self.trials),
        }

    def page(self) -> str:
        """One file that needs no network, and links to the sessions beside it."""
        from plotly.io import to_html

        plot = self.arms and to_html(
            figure_of(self.arms, self.comparisons), {"displayModeBar": False}, full_html=False, validate=False
        )
        return printable(self._html(plot=plot, whole=True))

    def _html(self, **parts: object) -> str:
        from jinja2 import Environment, PackageLoader, StrictUndefined

        loader = PackageLoader("nbsolve.benchmark", ".")
        pages = Environment(loader=loader, autoescape=True, trim_blocks=True, undefined=StrictUndefined)
        return pages.get_template("report.html").render(report=self, tables=self._tables(), **parts)

    def _tables(self) -> list[tables.Table]:
        return tables.tables_of(self.arms, self.comparisons, self.left_out)

    def __repr__(self) -> str:
        files = [f"Predictions: {path}" for path in self.predictions]
        files.append(f"Report: {self.folder / 'report.html'}")
        return printable("\n\n".join([*map(tables.text_of, self._tables()), "\n".join(files)]))

    def _ipython_display_(self) -> None:
        from IPython.display import display

        display({"text/html": self._html(whole=False), "text/plain": repr(self)}, raw=True)
        if self.arms:
            display(self.figure)
