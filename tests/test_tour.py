"""Each notebook of the tour runs to its end, within Binder's limits, and does what its text says."""

import json
import shutil
import sys
from itertools import pairwise
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

import nbsolve
from nbsolve.sandbox.rules import VARIABLE

TOUR = Path(__file__).parents[1] / "notebooks"


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Gives the notebook's cards, and its sessions from the oldest."""
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    rules = {"back_ends": ["landlock"], "max_memory_mb": 1024, "max_runs": 1}
    monkeypatch.setenv(VARIABLE, json.dumps({"version": 1, "rules": rules}))
    folder = shutil.copytree(TOUR, tmp_path / "tour")

    def executed(number, until=None):
        [path] = folder.glob(f"{number}_*.ipynb")
        notebook = nbformat.read(path, as_version=4)
        notebook.cells = notebook.cells[:until]
        NotebookClient(notebook, resources={"metadata": {"path": folder}}).execute()
        for cell in notebook.cells:
            failed = any(output.output_type == "error" for output in cell.get("outputs", ()))
            assert failed == ("raises-exception" in cell.metadata.get("tags", ())), cell.source
        cards = [cell.outputs for cell in notebook.cells if cell.source.startswith(("%solve", "%tune"))]
        assert all(sorted(card[0].data) == ["text/html", "text/plain"] for card in cards)
        return cards, nbsolve.sessions()[::-1]

    return executed


def test_every_notebook_is_tested_and_leads_to_the_next():
    paths = sorted(TOUR.glob("*.ipynb"), key=lambda path: int(path.name.partition("_")[0]))
    assert len(paths) == 11  # the last three are tested with their packs
    for path, following in pairwise(paths):
        assert f"({following.name})" in nbformat.read(path, as_version=4).cells[-1].source


def test_first_repair(run):
    _, (column, half_run) = run(1)
    assert (column.status, half_run.status) == ("runs", "runs")
    assert "+=" in half_run.code and "+=" not in half_run.remainder


def test_inspect_and_budgets(run):
    [[card]], [resumed] = run(2)
    assert "--timeout" in card.data["text/plain"]
    assert (resumed.status, resumed.code) == ("runs", "statistics.mean(temperatures)")


def test_checks_and_hidden_tests(run):
    _, (asserted, weak, hidden) = run(3)
    assert (asserted.status, weak.status, hidden.status) == ("verified", "needs_input", "needs_input")
    survived = [all(check["passed"] for check in fix["checks"]) for fix in hidden.state.proposals]
    assert sorted(survived) == [False, True]


def test_a_repository(run, tmp_path):
    _, [result] = run(4)
    assert result.status == "verified" and "+    return cents - bulk_discount" in result.diff
    cart = "examples/shop/shop/cart.py"
    assert (tmp_path / "tour" / cart).read_bytes() == (TOUR / cart).read_bytes()


@pytest.mark.slow
def test_kernel_tuning(run):
    cards, results = run(5)
    assert len(results) == 4
    for result in results:
        assert result.status in ("verified", "unchanged"), result
        assert all(check["passed"] for check in result.checks)
    assert "application/vnd.plotly.v1+json" in cards[0][1].data


@pytest.mark.slow
def test_with_a_real_embedded_model(run, monkeypatch):
    # The smallest model cannot be counted on to be right, only to be asked and judged.
    monkeypatch.setenv("NBSOLVE_MODEL", "local:HuggingFaceTB/SmolLM2-135M-Instruct")
    _, [result] = run(6, until=-4)
    assert result.tokens["output"] > 0


def test_a_broken_project(run):
    [[card]], [result] = run(7)
    assert result.status == "failed" and "no model to ask" in card.data["text/plain"]
    assert [part["path"] for part in result.parts] == ["library/fees.py", "library/shelves.py"]


@pytest.mark.slow
def test_make_it_faster(run):
    cards, (rewritten, loop) = run(8)
    # Only the clock can say whether it is kept, but it is timed only once its results are equal.
    assert rewritten.state.trials[0]["speedup"] > 0 and rewritten.calls == 0
    assert "application/vnd.plotly.v1+json" in cards[0][1].data
    assert loop.status == "unchanged" and "--model" in loop.reason
