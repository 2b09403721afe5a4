"""A widget while the task runs, and static HTML in its place afterwards: a saved widget does not reopen."""

import html
import sys
import time
from dataclasses import replace
from typing import Any, Self

from IPython.display import display

from nbsolve import views
from nbsolve.cli.outcome import Progress
from nbsolve.events import Json, State
from nbsolve.store import Session
from nbsolve.views.plots import plots

_REDRAW_SECONDS = 0.2
_WIDGET = "application/vnd.jupyter.widget-view+json"
_PLOTLY = "application/vnd.plotly.v1+json"


class Card:
    def __init__(self, shell: Any) -> None:
        self._rich = hasattr(shell, "kernel")
        self._progress = Progress(sys.stderr)
        self._widget: Any = None
        self._handle: Any = None
        self._drawn, self._doing = 0.0, ""
        self._plot: Any = None
        self._figure: Json | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._replace({"text/plain": ""}, {})

    def watch(self, state: State, doing: str, share: float | None) -> None:
        if not self._rich:
            self._progress(state, doing, share)
        # A new activity shows at once: it may be a long one that never ticks. One with a share does tick.
        elif (doing != self._doing and share is None) or time.monotonic() > self._drawn + _REDRAW_SECONDS:
            now = replace(state, seconds=state.seconds_at(time.time()))
            page = (
                views.html(now, doing, share) if state.session else html.escape(doing)
            )  # `%inspect` has none
            if not self._widget:
                from ipywidgets import HTML

                self._widget = HTML(page)
                # Spelt out, since ipywidgets 7 displays itself and drops the id.
                view = {"version_major": 2, "version_minor": 0, "model_id": self._widget.model_id}
                bundle = {_WIDGET: view, "text/plain": doing}
                self._handle = display(bundle, raw=True, display_id=True, metadata=_tag(state))
            self._widget.value, self._drawn, self._doing = page, time.monotonic(), doing
            self.draw(views.figure(state))

    def finish(self, log: Session) -> None:
        state = log.state
        text = views.text(state, "%nbsolve")
        if not self._rich:
            print(text)
            return
        bundle = {"text/html": views.html(state), "text/plain": text}
        if not self._replace(bundle, _tag(state)):
            display(bundle, raw=True, metadata=_tag(state))
        self.draw(views.figure(state))
        for plot in plots(log):
            display(_bundle(plot), raw=True)

    def draw(self, figure: Json | None) -> None:
        """A plain figure that is replaced as trials come in: unlike a FigureWidget, it reopens."""
        if self._rich and figure and figure != self._figure:
            self._figure = figure
            bundle = _bundle(figure)
            if self._plot:
                self._plot.update(bundle, raw=True)
            else:
                self._plot = display(bundle, raw=True, display_id=True)

    def _replace(self, bundle: dict[str, str], metadata: Json) -> bool:
        widget, self._widget = self._widget, None
        if widget:
            self._handle.update(bundle, raw=True, metadata=metadata)
            for part in (widget.layout, widget.style, widget):
                part.close()
        return bool(widget)


def _bundle(figure: Json) -> Json:
    return {_PLOTLY: {**figure, "config": {"displayModeBar": False}}, "text/plain": "[a plotly figure]"}


def _tag(state: State) -> Json:
    """By this the JupyterLab extension finds the session that a card shows."""
    return {"nbsolve": {"session": state.session}} if state.session else {}
