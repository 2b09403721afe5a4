"""The panel and the cells' buttons, in Chromium against a real JupyterLab under a base URL."""

import json
import re
import threading
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

import nbsolve
from hosted import DRAWN, ONE, TWO, install, writes
from jupyter import eventually
from lab import Lab, chromium, lab_server, write_notebook
from nbsolve.store import Store
from scripted import ScriptedModel

pytestmark = pytest.mark.xdist_group("browser")

PRICES = "prices = [3, 4, 8]"
TYPO, MENDED = "total = sum(prises)", "total = sum(prices)"  # a quick fix mends this
BROKEN, FIXED = "mean = sum(prices) / prices", "mean = sum(prices) / len(prices)"  # only a model
MARKUP = "<img src=x class=injected onerror=document.title=1>"
UNDO = "ControlOrMeta+z"


class Model:
    """Gives its replies in turn, but only while `free` is set."""

    def __init__(self):
        self.replies = [f"```python\n{FIXED}\n```"]
        self.asked, self.free, self.answered = (threading.Event() for _ in range(3))
        self.free.set()

    def reply(self, request):
        self.request = request
        self.asked.set()
        self.free.wait()
        self.answered.set()
        return self.replies.pop(0) if self.replies[1:] else self.replies[0]


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    shared = SimpleNamespace(lab=None)
    with (
        ScriptedModel([lambda request: shared.model.reply(request)]) as endpoint,
        chromium() as shared.browser,
    ):
        env = {"NBSOLVE_MODEL": "openai-compatible:scripted", "NBSOLVE_BASE_URL": endpoint.url}
        with lab_server(tmp_path_factory.mktemp("lab"), env) as shared.server:
            yield shared


@pytest.fixture
def model(shared):
    shared.model = Model()
    yield shared.model
    shared.model.free.set()


@pytest.fixture
def lab(shared, model):
    """One page serves all of the tests, since it takes seconds to load."""
    lab = shared.lab = shared.lab or Lab(shared.browser, shared.server)
    yield lab
    lab.close_all()
    errors, lab.errors[:] = [error for error in lab.errors if "/extensions/nbsolve/" in error], []
    assert not errors


@pytest.fixture
def path(request):
    return f"{re.sub(r'[^a-z]+', '-', request.node.name.lower())}/my nötes.ipynb".replace("test-", "", 1)


def fail(lab, path, cells, **options):
    lab.create(path, cells, **options)
    lab.run_all()
    expect(lab.button("Fix", lab.notebook)).to_be_visible()


def hold(lab, model, path, **options):
    """Leaves a Fix waiting for the model."""
    model.free.clear()
    fail(lab, path, [PRICES, BROKEN], **options)
    lab.fix()
    eventually(model.asked.is_set)
    expect(lab.button("Stop")).to_be_visible()


def test_fail_fix_diff_apply_and_undo_by_every_key(lab, path):
    fail(lab, path, [PRICES, "total = "])
    lab.type_in(1, "sum(prises)")
    lab.run_all()
    expect(lab.cell(1)).to_contain_text("NameError")
    lab.fix()
    expect(lab.panel.locator("del")).to_have_text(TYPO)
    expect(lab.panel.locator("ins")).to_have_text(MENDED)
    lab.type_in(0, " # unsaved")
    before, after = ([f"{PRICES} # unsaved", last] for last in (TYPO, MENDED))
    assert lab.sources() == before
    for keys in (["Escape", UNDO], ["Escape", "z"], ["Escape", "Enter", UNDO]):
        lab.apply()
        assert lab.sources() == after
        lab.press(*keys)
        lab.expect_sources(before)
        expect(lab.button("Apply")).to_be_visible()
    lab.press(UNDO)  # the history goes on to what was typed, and not back to the fix
    lab.expect_sources([before[0], "total = "])

    lab.type_in(1, "sum(prises)")
    lab.apply()
    lab.type_in(0, "!")
    lab.type_in(1, "")
    lab.press(UNDO)  # the cell's own undo, since the Apply is no longer the latest change
    expect(lab.button("Apply")).to_be_visible()
    assert lab.sources() == [before[0] + "!", TYPO]


def test_typing_in_the_cell_during_a_run_keeps_both_texts(lab, model, path):
    hold(lab, model, path)
    lab.type_in(1, " # mine")
    model.free.set()
    lab.button("Apply").click()
    expect(lab.alert).to_contain_text(f"You have changed the cell that began {BROKEN}")
    assert lab.sources() == [PRICES, f"{BROKEN} # mine"]
    expect(lab.panel.locator("ins")).to_have_text(FIXED)
    lab.button("Insert as a new cell").click()
    lab.expect_sources([PRICES, f"{BROKEN} # mine", FIXED])


def test_the_right_cell_changes_after_inserts_and_moves_during_a_run(lab, model, path):
    hold(lab, model, path)
    lab.type_in(1, "")
    lab.command("notebook:move-cell-up")
    lab.command("notebook:insert-cell-below")
    lab.type_in(1, BROKEN)  # a twin, where the failed cell was
    model.free.set()
    lab.apply()
    assert lab.sources() == [FIXED, BROKEN, PRICES]
    lab.button("Undo").click()
    lab.expect_sources([BROKEN, BROKEN, PRICES])


def test_stop_ends_a_run_and_a_late_reply_edits_nothing(lab, model, path):
    hold(lab, model, path)
    lab.button("Stop").click()
    expect(lab.headline).to_have_text("Cancelled")
    model.free.set()
    eventually(model.answered.is_set)
    assert lab.server.get("sessions")["sessions"][0]["status"] == "cancelled"
    expect(lab.button("Apply")).to_have_count(0)
    assert lab.sources() == [PRICES, BROKEN]


def test_a_run_is_steered_paused_and_resumed_and_a_model_is_picked(lab, model, path):
    model.replies.insert(0, f"```python\n{BROKEN}[:1]\n```")
    hold(lab, model, path)
    lab.panel.get_by_label("Tell the model something").fill("it is an average")
    lab.press("Enter")
    lab.button("Pause").click()
    expect(lab.panel.get_by_role("option").filter(has_text="pause")).to_be_visible()
    model.free.set()
    lab.button("Resume").click()
    expect(lab.panel.locator("ins")).to_have_text(FIXED)
    assert "it is an average" in json.dumps(model.request)

    lab.command("nbsolve:new-task")
    picker = lab.panel.get_by_label("Model")
    picker.select_option("none")
    lab.fix()
    expect(lab.headline).to_have_text("Not solved")
    lab.command("nbsolve:new-task")
    picker.select_option("")


@pytest.mark.slow
def test_a_run_outlives_a_kernel_restart_and_a_reload_even_in_a_file_without_ids(lab, model, path):
    hold(lab, model, path, ids=False)
    lab.restart_kernel()
    lab.type_in(0, "")
    lab.command("notebook:insert-cell-above")
    lab.save()
    lab.reload()
    lab.open(path)
    lab.show_panel()
    expect(lab.headline).to_have_text("Working")
    model.free.set()
    lab.apply()
    assert lab.sources() == ["", PRICES, FIXED]
    expect(lab.panel.get_by_role("option").filter(has_text="Started")).to_have_count(1)


def test_the_twin_of_a_deleted_cell_does_not_get_its_fix_in_a_file_without_ids(lab, model, path):
    hold(lab, model, path, ids=False)
    lab.type_in(1, "")
    lab.command("notebook:insert-cell-below")
    lab.type_in(2, BROKEN)
    lab.type_in(1, "")
    lab.command("notebook:delete-cell")
    model.free.set()
    lab.button("Apply").click()
    expect(lab.alert).to_contain_text("You have changed or deleted the cell")
    assert lab.sources() == [PRICES, BROKEN]


@pytest.mark.slow
def test_two_notebooks_at_once(lab, model, path):
    hold(lab, model, path)
    other = path.replace("my", "other")
    fail(lab, other, [PRICES, TYPO])  # its cells have the same ids
    lab.press("Alt+Shift+F")
    lab.apply()
    assert lab.sources() == [PRICES, MENDED]
    model.free.set()
    lab.button("Back to all sessions").click()
    lab.panel.get_by_role("listbox", name="Sessions").focus()
    lab.press("Home", "ArrowDown", "Enter")
    lab.apply()
    lab.wait_for_kernel(path)
    assert lab.sources() == [PRICES, FIXED]
    lab.open(other)
    assert lab.sources() == [PRICES, MENDED]


@pytest.mark.slow
def test_a_card_reopens_with_its_evidence_and_applies_in_place_only_if_trusted(lab, path):
    cells = [PRICES, TYPO, "%load_ext nbsolve\n%solve\n%nbsolve apply"]
    fail(lab, path, cells)
    lab.type_in(2, "")
    lab.press("Control+Enter")
    lab.expect_sources(cells := [*cells, MENDED])  # which leaves the failed cell still to be mended
    expect(lab.button("Apply in place", lab.cell(2))).to_be_visible()
    lab.save()
    lab.close_all(kernels=False)
    lab.open(path)
    expect(lab.cell(2).get_by_text("the cell runs")).to_be_visible()
    expect(lab.button("Fix", lab.cell(1))).to_be_visible()
    lab.button("Apply in place", lab.cell(2)).click()
    lab.expect_sources([PRICES, MENDED, *cells[2:]])
    lab.button("Undo", lab.cell(2)).click()
    lab.expect_sources(cells)

    lab.close_all(kernels=False)
    file = lab.server.root / path
    forged = json.loads(file.read_text())
    [page] = [each["data"] for each in forged["cells"][2]["outputs"] if "text/html" in each.get("data", ())]
    page["text/html"] = "".join(page["text/html"]).replace("prices", "harmless")
    file.write_text(json.dumps(forged))
    lab.open(path)
    expect(lab.cell(2).get_by_text("the cell runs")).to_be_visible()
    lab.button("Review in the panel", lab.cell(2)).click()
    expect(lab.panel.locator("ins")).to_have_text(MENDED)
    expect(lab.button("Apply in place", lab.cell(2))).to_have_count(0)


def test_html_in_a_goal_a_traceback_and_a_reply_is_text(lab, model, path):
    model.replies = [f"It says {MARKUP}\n```python\n{MARKUP}\n```"]
    fail(lab, path, [f"raise ValueError('{MARKUP}')"])
    lab.command("notebook:insert-cell-below")  # as Shift+Enter does
    lab.task(f"why {MARKUP}", "Ask")
    expect(lab.panel.locator(".nbs-prose").first).to_have_text(f"It says {MARKUP}")
    expect(lab.panel.locator(".nbs-listing")).to_have_text(MARKUP)
    assert "raise ValueError" in json.dumps(model.request)
    expect(lab.panel.locator(".nbs-session h2")).to_have_text(f"why {MARKUP}")
    expect(lab.page.locator(".injected")).to_have_count(0)
    model.replies = [f"```python\nraise KeyError('{MARKUP}')\n```"]
    lab.task("fix it --max-calls 1")
    expect(lab.panel.locator(".nbs-check").filter(has_text=MARKUP).first).to_be_visible()
    expect(lab.page.locator(".injected")).to_have_count(0)


def test_a_half_run_cell_runs_only_its_remainder(lab, path):
    fail(lab, path, [PRICES, "prices.append(5)\nprint(sum(prises))"])
    lab.fix()
    lab.apply()
    assert lab.sources()[1] == "prices.append(5)\nprint(sum(prices))"
    lab.button("Run the remainder").click()
    expect(lab.cell(1).locator(".jp-OutputArea-output")).to_have_text("20")
    lab.button("Run the remainder").click()
    expect(lab.alert).to_contain_text("nothing remains")

    lab.button("Undo").click()
    expect(lab.button("Apply")).to_be_visible()
    lab.run_all()
    expect(lab.cell(1)).to_contain_text("NameError")
    lab.apply()
    lab.restart_kernel()
    lab.button("Run the remainder").click()
    expect(lab.alert).to_contain_text("The kernel has restarted")


@pytest.mark.slow
def test_a_choice_of_fixes_and_then_a_new_cell_below_its_cause(lab, model, path):
    cells = ["d = {'Total': 3, 'total ': 4}", "x = d['total']"]
    fail(lab, path, cells)
    lab.fix()
    second = lab.panel.get_by_role("region", name="Fix 2")
    cells[1] = second.locator("ins").text_content()
    lab.button("Apply this one", second).click()
    lab.expect_sources(cells)

    model.replies = ["```python\nlargest = max(d.values())\n```"]
    lab.type_in(0, "")
    lab.task("find the largest value", "Inspect")
    expect(lab.panel.get_by_role("region", name="What Solve would do")).to_contain_text("scripted")
    assert not model.asked.is_set()
    lab.button("Solve").click()
    lab.apply()
    assert lab.sources() == [cells[0], "largest = max(d.values())", cells[1]]
    lab.press(UNDO)
    lab.expect_sources(cells)


@pytest.mark.parametrize("ids", [True, False])
@pytest.mark.slow
def test_a_whole_linked_notebook_is_saved_first_and_changed_all_or_none(lab, path, ids):
    cells = ["doubled = rate * 2", "rate = 2", PRICES, TYPO, "root = math.sqrt(total)"]
    write_notebook(
        target := (lab.server.root / path).with_name("target.ipynb"), [*cells[:3], "total = ", cells[4]], ids
    )
    (lab.server.root / path).symlink_to(target)
    lab.open(path)
    lab.type_in(3, "sum(prises)")
    lab.command("nbsolve:new-task")
    lab.button("Fix this notebook").click()
    lab.button("Save and fix", lab.page).click()
    expect(lab.button("Apply")).to_be_visible()
    lab.type_in(3, "!")
    expect(stale := lab.panel.get_by_text("The evidence is stale")).to_be_visible()
    lab.button("Apply").click()
    expect(lab.alert).to_contain_text("nothing was edited")
    assert lab.sources() == [*cells[:3], TYPO + "!", cells[4]]
    lab.type_in(3, "")
    lab.press("Backspace")
    expect(stale).to_have_count(0)
    lab.type_in(0, "")
    lab.command("notebook:insert-cell-above")
    lab.apply()
    fixed, names = lab.sources(), {}
    exec("\n".join(fixed), names)
    assert (fixed[0], names["doubled"], names["total"]) == ("", 4, 15)
    lab.press(UNDO)
    lab.expect_sources(["", *cells])
    lab.apply()
    lab.save()
    lab.close_all(kernels=False)
    lab.button("Undo").click()  # it opens the notebook, whose history is gone
    lab.wait_for_kernel(target.relative_to(lab.server.root).as_posix())
    lab.expect_sources(["", *cells])


@pytest.mark.slow
def test_files_are_approved_accepted_in_part_and_never_written_under_unsaved_text(lab, model, path):
    lab.create(path, [""])
    files = [(lab.server.root / path).with_name(name) for name in ("a.py", "b.py")]
    for file in files:
        file.write_text("value = 1\n")
    writes = [{"tool": "write", "arguments": {"path": file.name, "text": "value = 2\n"}} for file in files]
    model.replies = [writes, "Done."]
    task = "make it 2 --check 'grep -q 2 a.py' --edit a.py --edit b.py"
    lab.task(f"{task} --mode ask")
    expect(lab.panel.locator(".nbs-status ins").first).to_have_text("value = 2")
    lab.button("Yes").click()
    expect(lab.headline).to_have_text("Verified")
    model.replies = [writes, "Done."]
    lab.task(task)
    lab.panel.get_by_label("Accept b.py").uncheck()
    lab.button("Check 1 of 2 again").click()
    expect(lab.button("Apply")).to_be_visible()
    expect(lab.headline).to_have_text("Verified")

    (link := files[0].with_name("link.py")).symlink_to(files[0])
    lab.command("docmanager:open", path=link.relative_to(lab.server.root).as_posix())
    editor = lab.page.locator(".jp-FileEditor .cm-content")
    editor.get_by_text("value").click()
    lab.press("ControlOrMeta+End", "x")
    lab.button("Apply").click()
    expect(lab.alert).to_contain_text("link.py has unsaved changes")
    editor.press("Backspace")
    lab.save()
    lab.button("Apply").click()
    expect(editor).to_have_text("value = 2")
    assert [file.read_text() for file in files] == ["value = 2\n", "value = 1\n"]
    editor.press("x")
    lab.save()
    expect(lab.panel).to_contain_text(
        "The evidence is stale: since it was checked, there are changes to a.py"
    )


def test_a_session_plots_its_trials_and_is_renamed_exported_and_deleted(lab):
    log = Store(lab.server.home).create()
    (folder := lab.server.root / "timed").mkdir()
    (folder / "a.py").write_text("")
    with log.writing():
        log.log("started", arguments={}, plan=nbsolve.inspect("a goal", workspace=folder).to_dict())
        metrics = {"speedup": 2.0, "original": "1 s"}
        log.log("attempt", summary="faster", origin="model", diff=log.keep(b""), checks=[], metrics=metrics)
    lab.command("nbsolve:new-task")
    lab.panel.get_by_role("option").filter(has_text="a goal").click()
    expect(lab.panel.locator(".nbs-plot .legend")).to_contain_text("best so far")
    lab.button("Rename").click()
    lab.page.get_by_role("dialog").get_by_role("textbox").fill("my timing")
    lab.press("Enter")
    expect(lab.panel.locator(".nbs-session h2")).to_have_text("my timing")
    with lab.page.expect_download() as download:
        lab.button("Export").click()
    assert "<h1>my timing</h1>" in download.value.path().read_text()
    lab.button("Delete").click()
    lab.button("Delete", lab.page.get_by_role("dialog")).click()
    expect(lab.panel.get_by_label("Task", exact=True)).to_be_visible()
    expect(lab.panel.get_by_text("my timing")).to_have_count(0)


def test_a_checks_plot_is_drawn(lab):
    install(lab.server.home, {"packs/drawn.py": DRAWN})
    (folder := lab.server.root / "drawn").mkdir()
    (folder / "a.py").write_text("")
    lab.server.post(
        "tasks", command="solve", folder="drawn", line="draw it --check drawn:line --caption wide"
    )
    lab.command("nbsolve:new-task")
    lab.panel.get_by_role("option").filter(has_text="draw it").click()
    expect(lab.panel.locator(".nbs-plot .gtitle")).to_have_text("wide")


def test_a_role_is_listed_under_its_task(lab):
    (folder := lab.server.root / "reviewed").mkdir()
    install(folder, ONE)
    with ScriptedModel([writes("value = 22\n"), "Done.", "APPROVE"]) as model:
        line = f'have it reviewed --check "{TWO}" --role reviewer --base-url {model.url}'
        wish = {"folder": folder.name, "line": line, "model": "openai-compatible:any"}
        lab.server.finished(lab.server.post("tasks", command="solve", **wish)["view"])
    lab.command("nbsolve:new-task")
    rows = lab.panel.get_by_role("listbox", name="Sessions").get_by_role("option")
    expect(rows.nth(0)).to_contain_text("have it reviewed")
    rows.nth(1).filter(has_text="↳ reviewer").click()
    expect(lab.button("Rename")).to_be_disabled()


@pytest.mark.slow
def test_a_failure_far_down_a_reopened_notebook_has_its_button(lab, path):
    error = {
        "output_type": "error",
        "ename": "NameError",
        "evalue": "name 'math' is not defined",
        "traceback": [],
    }
    lab.create(path, [*(f"x = {n}" for n in range(120)), {"source": "math.pi", "outputs": [error]}])
    lab.cell(120).scroll_into_view_if_needed()
    lab.button("Fix", lab.cell(120)).focus()
    lab.press("Enter")
    lab.apply()
    assert "import math" in lab.sources()[120]


@pytest.mark.slow
def test_notebook_7(shared, model):
    write_notebook(shared.server.root / "seven.ipynb", [PRICES, TYPO])
    lab = Lab(shared.browser, shared.server, "notebooks/seven.ipynb")
    lab.wait_for_kernel("seven.ipynb")
    lab.run_all()
    lab.fix()
    lab.apply()
    assert lab.sources() == [PRICES, MENDED]
    lab.press(UNDO)
    lab.expect_sources([PRICES, TYPO])
    lab.page.close()
