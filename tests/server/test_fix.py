"""The Fix button and the task box, in a kernel that has not loaded the extension unless a test says so."""

import pytest

from jupyter import eventually
from scripted import ScriptedModel


@pytest.fixture(scope="module")
def shared(server):
    with server.notebook("work/one.ipynb") as notebook:
        yield notebook


@pytest.fixture
def notebook(shared):
    shared.run("%reset -f")
    return shared


def using(model):
    return f" --model openai-compatible:any --base-url {model.url}"


def fenced(code):
    return f"```python\n{code}\n```"


def test_fix_mends_a_half_run_cell_and_leaves_nothing_behind(server, notebook):
    notebook.run("import pandas as pd\nsales = pd.DataFrame({'units': [1, 2], 'region': ['n', 's']})")
    failed = notebook.run("\nsales['units'] += 1\ntotal = sales.groupby('regoin')['units'].sum()")
    view = notebook.solved(cell=failed)
    [fix] = view["proposals"]
    assert (view["status"], fix["origin"], fix["repeats"]) == ("runs", "quickfix", ["sales"])
    assert fix["remainder"].strip() == "total = sales.groupby('region')['units'].sum()"
    assert fix["table"]["rows"] == [["n", "2"], ["s", "3"]]
    assert (view["notebook"], view["cell"], view["source"]) == (notebook.path, failed["id"], failed["source"])
    assert [(part["file"], part["before"]) for part in fix["parts"]] == [("<cell>", failed["source"])]
    assert not notebook.run("assert list(sales.units) == [2, 3] and not {'total', 'folder'} & set(dir())")[
        "error"
    ]
    eventually(lambda: not list(server.tmp.glob("nbsolve-*/*")))

    route = f"sessions/{view['session']}"
    assert "open its notebook" in server.post(f"{route}/apply", 409)["message"]
    for step in ("apply", "apply", "undo", "undo", "apply"):
        assert server.post(f"{route}/{step}", held=["<cell>"])["applied"] == (step == "apply")


def test_only_the_needed_variables_are_handed_over(server, notebook):
    notebook.run("diary = 'dear ' + 'diary'; amounts = ['need' + 'ed']")
    request = {"command": "solve", "notebook": notebook.path, "kernel": notebook.kernel}
    request["cell"] = notebook.run("len(amuonts)")
    asked = server.post("tasks", **request)
    notebook.run(asked["code"], silent=True)
    [private] = server.tmp.glob("nbsolve-*/")
    handed = b"".join(file.read_bytes() for file in private.rglob("*") if file.is_file())
    assert b"needed" in handed and b"dear diary" not in handed and private.stat().st_mode & 0o077 == 0
    view = server.finished(server.post("tasks", **request, handover=asked["handover"])["view"])
    assert view["proposals"][0]["code"] == "len(amounts)"
    for token in (asked["handover"], str(private), "../x"):
        assert "expired" in server.post("tasks", 409, **request, handover=token)["message"]
    unanswered = server.post("tasks", **request)["handover"]
    assert "handed nothing" in server.post("tasks", 409, **request, handover=unanswered)["message"]


def test_a_variable_that_cannot_be_copied_is_named(notebook):
    notebook.run("import sqlite3\nlink = sqlite3.connect(':memory:')")
    view = notebook.solved(cell=notebook.run("link.exeucte('select 1')"))
    assert view["status"] == "unverified" and "`link` (sqlite3.Connection)" in view["reason"]
    assert view["can"]["apply"] and view["proposals"][0]["code"] == "link.execute('select 1')"


def test_the_users_module_is_not_imported_outside_the_sandbox(server, notebook):
    marks = server.root / "work" / "marks"
    (server.root / "work" / "shapes.py").write_text(
        f"try:\n    open({str(marks)!r}, 'a').write('x')\nexcept OSError:\n    pass\nclass Box:\n    width = 2\n"
    )
    notebook.run("import shapes\nbox = shapes.Box()")
    assert notebook.solved(cell=notebook.run("box.widht * 2"))["proposals"][0]["value"] == "4"
    assert marks.read_text() == "x"


def test_the_copies_keep_aliases_functions_submodules_and_the_seed(notebook):
    notebook.run(
        "import random, xml.dom.minidom\nrandom.seed(1); rate = 2; one = other = [3]\n"
        "def scaled(xs): return xs[0] * rate"
    )
    source = "scaled(one), one is other, round(random.random(), 3), xml.dom.minidom.Node.TEXT_NODE"
    [fix] = notebook.solved(cell=notebook.run(source.replace("scaled", "scaeld")))["proposals"]
    assert fix["value"] == "(6, True, 0.134, 3)"


def test_an_older_failure_keeps_its_failing_statement(notebook):
    notebook.run("seen = []; ages = {'annabel': 3}")
    older = notebook.run("seen.append(1)\nages['anabel']")
    notebook.run("ages['bo']")
    [fix] = notebook.solved(cell=older)["proposals"]
    assert (fix["remainder"].strip(), fix["repeats"], fix["value"]) == ("ages['annabel']", ["seen"], "3")


def test_a_cell_under_a_magic_keeps_its_place_and_an_error_its_name(notebook):
    notebook.run("import json; seen = []")
    timed = notebook.run("%%time\nseen.append(1)\njson.laods('1')")
    for _ in range(2):  # as the newest failure, then as an older one
        [fix] = notebook.solved(cell=timed)["proposals"]
        assert "json.loads" in fix["code"] and fix["repeats"] == ["seen"]
        broken = notebook.run("json.loads('{')")
    assert "JSONDecodeError" in notebook.solved(cell=broken)["checks"][0]["detail"]


def test_a_slip_of_syntax_is_mended(notebook):
    assert notebook.solved(cell=notebook.run("print 'hi'"))["proposals"][0]["output"] == "hi"


def test_a_cell_that_was_edited_since_or_is_not_python_is_refused(notebook):
    failed = notebook.run("1 / 0")
    assert (
        "changed since it failed" in notebook.task(status=409, cell=failed | {"source": "2 / 0"})["message"]
    )
    assert "%%sh" in notebook.task(status=409, cell=notebook.run("%%sh\nexit 1"))["message"]
    assert "nothing to repair" in notebook.task(status=400, cell=notebook.run("1"))["message"]


def test_the_task_box_writes_asks_and_inspects_with_the_live_variables(notebook):
    active = notebook.run(
        "import pandas as pd, threading\napi_key = 'hunter2' * 2; lock = threading.Lock()\n"
        "trips = pd.DataFrame({'city': ['Oslo', 'Rome'], 'km': [3, 4]})"
    )
    with ScriptedModel([fenced("trips.km.sum() * 2"), "It is <b>empty</b>."]) as model:
        plan = notebook.task("inspect", line="double the km" + using(model), cell=active)["plan"]
        assert {"label": "May change", "value": "the cell"} in plan["rows"] and not model.requests
        view = notebook.solved(line="double the km" + using(model), cell=active)
        assert (view["status"], view["cell"], view["source"]) == ("runs", active["id"], "")
        assert (
            "14" in view["proposals"][0]["value"] and view["proposals"][0]["parts"][0]["action"] == "insert"
        )
        assert "trips: DataFrame, 2 rows" in str(model.requests[0]) and "Oslo" not in str(model.requests[0])
        failed = notebook.run("raise ValueError(f'bad {api_key}')")
        assert (
            notebook.solved("ask", line="why?" + using(model), cell=failed)["answer"] == "It is <b>empty</b>."
        )
        assert "ValueError: bad" in str(model.requests[1]) and "hunter2" not in str(model.requests[1])


def test_a_yes_tries_again_with_a_new_hand_over(server, notebook):
    (server.root / "numbers.txt").write_text("1 2 3")
    failed = notebook.run("password = 'hunter2hunter2'\nopen('../numbers.txt').raed()")
    asked = notebook.solved(cell=failed)
    assert asked["question"]["kind"] == "read"
    again = notebook.solved(
        "answer", session=asked["session"], line="yes", expect=asked["question"]["key"], cell=failed
    )
    assert again["session"] == asked["session"] and again["proposals"][0]["value"] == "'1 2 3'"
    assert again["source"] == failed["source"] and "hunter2" in again["proposals"][0]["code"]


def test_a_magics_session_knows_its_cell_and_a_failure_outlives_its_kernel(server):
    with server.notebook("work/two.ipynb") as notebook:
        notebook.run("%load_ext nbsolve")
        notebook.run("words = ['a']; seen = []")
        older = notebook.run("seen.append(0); words.apend('b')")
        failed = notebook.run("  len(wrods)")
        notebook.run("%solve")
        *_, tag = (
            each["metadata"]["nbsolve"] for each in notebook.outputs if "nbsolve" in each.get("metadata", ())
        )
        view = server.get(f"sessions/{tag['session']}")
        assert (view["notebook"], view["cell"], view["source"]) == (
            "work/two.ipynb",
            failed["id"],
            "  len(wrods)",
        )
        assert notebook.solved(cell=older)["proposals"][0]["repeats"] == ["seen"]

        notebook.restart()
        assert "no `seen`" in notebook.task(status=409, cell=older)["message"]
        notebook.run("words = ['a']; seen = []")
        started = notebook.task(cell=older)["view"]
        notebook.restart()
        [fix] = server.finished(started)["proposals"]
        assert (fix["status"], fix["code"], fix["repeats"]) == (
            "runs",
            "seen.append(0); words.append('b')",
            [],
        )


def test_no_file_of_the_project_stands_in_for_nbsolve_or_its_libraries(server, tmp_path):
    (folder := server.root / "cloned").mkdir()
    for name in ("nbsolve", "yaml", "httpx", "filelock", "pathspec", "brotli"):
        (folder / f"{name}.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'a').write(__name__ + ' ')")
    with server.notebook("cloned/one.ipynb") as notebook, ScriptedModel([fenced("share = 1 / 2")]) as model:
        notebook.solved(line=using(model), cell=notebook.run("share = 1 / 0"))
    assert model.requests and not (tmp_path / "ran").exists()
