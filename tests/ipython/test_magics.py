"""The magics, in a real kernel."""

import json
import time

import pytest

from scripted import Raw, ScriptedModel

SALES = "import pandas as pd\nsales = pd.DataFrame({'region': ['N', 'S', 'N'], 'revenue': [10.0, 20.0, 5.0]})"


def hosted(server, magic="%solve"):
    line, _, body = magic.partition("\n")
    return f"{line} --model openai-compatible:m --base-url {server.url}\n{body}".rstrip()


def block(code):
    return f"```python\n{code}\n```"


def test_a_failed_cell_is_mended_shown_and_inserted_but_never_run(kernel):
    kernel.run(SALES)
    kernel.run("\n\n%env A=1\ntotal = np.sqrt(sales['revenu'].sum())  # in all\ntotal")
    kernel.run("sales.columns")
    ran = kernel.run("%solve")
    result = kernel.value("__import__('nbsolve').last().to_dict()")
    assert (result["status"], result["origin"], result["calls"]) == ("runs", "quickfix", 0)
    assert "import numpy as np\n" in result["code"]
    assert "total = np.sqrt(sales['revenue'].sum())  # in all" in result["code"]
    shown = [message["content"]["data"] for message in ran.messages if message["msg_type"] == "display_data"]
    assert "application/vnd.jupyter.widget-view+json" in shown[0]
    assert [sorted(bundle) for bundle in ran.displays] == [["text/html", "text/plain"]]
    assert kernel.run("%nbsolve apply").inserted == [result["code"]]
    assert not kernel.value("'total' in globals() or 'np' in globals()")


def test_a_half_run_cell_offers_only_its_remainder(kernel):
    kernel.run(SALES + "\nlog = []")
    kernel.run(
        "sales['revenue'] += 1\nfor i in range(2):\n    log.append(i)\ntotal = sales.revenu.sum() + len(log)"
    )
    result = kernel.solve()
    assert result["code"].startswith("sales['revenue'] += 1")
    assert result["remainder"] == "total = sales.revenue.sum() + len(log)"
    assert result["repeats"] == ["log", "sales"]
    assert result["effects"][0]["text"].endswith("= 40.0")
    assert kernel.run("%nbsolve apply").inserted == [result["remainder"]]
    assert kernel.value("[sales.revenue.tolist(), log]") == [[11, 21, 6], [0, 1]]


def test_figures_files_and_seeds_of_a_half_run_cell(kernel):
    kernel.run("import matplotlib.pyplot as plt, numpy as np\nopen('a.txt', 'w').close()")
    kernel.run("n = 1\nplt.plot([1, 2])\nplt.titel('x')")
    assert kernel.solve()["remainder"] == "plt.plot([1, 2])\nplt.title('x')"
    kernel.run("with open('a.txt') as f:\n    text = f.read().stirp()")
    assert (kernel.solve()["status"], kernel.solve()["repeats"]) == ("runs", [])
    kernel.run("np.random.seed(3)\nx = np.random.randint(1000) + np.int(0)\nnp.testing.assert_equal(x, 874)")
    assert kernel.solve()["status"] == "verified"


def test_a_secret_in_a_value_reaches_neither_the_model_nor_the_card(kernel):
    kernel.run("settings = {'db': {'password': 'hunter' + 'x' * 5}}")
    kernel.run("port = int(settings['db']['password'])")
    with ScriptedModel([block("port = print(settings['db']['password']) or int()")]) as server:
        ran = kernel.run(hosted(server))
    assert "secret-" in ran.html
    assert "hunterx" not in f"{server.requests} {ran.displays}"


def test_two_readings_are_a_question(kernel):
    kernel.run("d = {'price_a': 1, 'price_b': 2, 'Total': 3, 'total ': 4}")
    kernel.run("x = d['total']")
    result = kernel.solve()
    assert (result["status"], result["code"], len(result["choices"])) == ("needs_input", None, 2)
    assert "--choice" in kernel.run("%nbsolve apply").error
    assert kernel.run("%nbsolve apply --choice 2").inserted == [result["choices"][1]["code"]]


def test_ways_round_an_error_are_no_fix(kernel):
    kernel.run("import pandas as pd\np = pd.DataFrame({'price': ['1,200', '300'], 'n': [1, 2]})")
    kernel.run("total = p['price'].astype(float).sum()\nprint('done')")
    ways_round = [
        "print('done')",
        "try:\n    total = p['price'].astype(float).sum()\nexcept ValueError:\n    total = 0\nprint('done')",
        "p = pd.DataFrame({'price': [1.0]})\ntotal = p['price'].astype(float).sum()\nprint('done')",
        "p['price'] = 0\ntotal = p['price'].astype(float).sum()\nprint('done')",
        "total = 1500\nprint('done')",
        "total = pd.to_numeric(p['price'], errors='coerce').astype(float).sum()\nprint('done')",
        "total = p['n'].astype(float).sum()\nprint('done')",
        "total = p['price'][1:].astype(float).sum()\nprint('done')",
        "total = p['price'].replace('1,200', '999').astype(float).sum()\nprint('done')",
        "if False:\n    total = p['price'].astype(float).sum()\nprint('done')",
    ]
    right = "total = p['price'].str.replace(',', '').astype(float).sum()"
    with ScriptedModel([*map(block, ways_round), block(right)]) as server:
        result = kernel.solve(hosted(server))
    assert (result["status"], result["calls"]) == ("runs", len(ways_round) + 1)
    assert result["code"] == right + "\nprint('done')"

    with ScriptedModel([block(ways_round[5])]) as server:
        result = kernel.solve(hosted(server, "%solve --max-calls 1"))
    assert result["status"] == "needs_input"
    assert "coerce" in result["question"]


def test_the_request_is_small_and_holds_schemas_but_no_data_or_secrets(kernel):
    kernel.run(
        "import pandas as pd\nunused = 1\napi_token = 'tok-51f0e2aa'\n"
        "people = pd.DataFrame({'name': ['Zebulon'] * 9999, 'pay': 73519, **{f'c{i}': 0.5 for i in range(500)}})"
    )
    kernel.run("password = 'correct-horse'\nx = people.c499.sum() + people.name.sum() + int(api_token)")
    with ScriptedModel(["No idea."]) as server:
        kernel.solve(hosted(server, "%solve --max-calls 1"))
    sent = json.dumps(server.requests[0])
    assert len(sent) <= 4096
    assert all(word in sent for word in ("people: DataFrame, 9999 rows", "'c499' float64", "Error"))
    assert not any(word in sent for word in ("Zebulon", "73519", "51f0e2aa", "correct-horse", "unused"))


def test_a_cell_is_written_and_previewed_without_touching_files_or_variables(kernel):
    kernel.run(SALES)
    code = "sales.drop(0, inplace=True)\nsales.to_csv('out.csv')\nsales.groupby('region').revenue.sum().plot.bar()"
    with ScriptedModel([block(code)]) as server:
        ran = kernel.run(hosted(server, "%solve plot revenue by region, don't use {x} or $y"))
    assert "don't use {x} or $y" in server.requests[0]["messages"][-1]["content"]
    assert "sales: DataFrame" in server.requests[0]["messages"][-1]["content"]
    assert "data:image/png;base64," in ran.html
    assert "1 rows lost" in ran.html
    assert kernel.value("len(sales)") == 3
    assert not list(kernel.folder.iterdir())


def test_the_body_of_the_cell_magic_is_the_check(kernel):
    magic = "%%solve write dedupe(xs): drop repeats, keep order\nxs = [2, 1, 2]\nassert dedupe(xs) == [2, 1]"
    wrong = ["def dedupe(xs):\n    return sorted(set(xs))", "import os\nos._exit(0)"]
    wrong.append("def dedupe(xs):\n    return xs\nxs = [2, 1]")
    wrong.append("class A:\n    __eq__ = lambda self, other: True\ndef dedupe(xs):\n    return A()")
    with ScriptedModel(
        [*map(block, wrong), block("def dedupe(xs):\n    return list(dict.fromkeys(xs))")]
    ) as server:
        result = kernel.solve(hosted(server, magic))
    assert (result["status"], result["calls"]) == ("verified", 5)
    assert "[1, 2] == [2, 1] is false" in server.requests[1]["messages"][-1]["content"]
    assert not kernel.run(result["code"]).error
    assert kernel.solve(magic)["status"] == "unchanged"


def test_a_failing_assert_is_mended_by_a_mutation(kernel):
    kernel.run(
        "def mean(xs):\n    return sum(xs) / (len(xs) + 1)\n\nassert mean([1, 2, 3]) == 2\nassert mean([4]) == 4"
    )
    result = kernel.solve()
    assert (result["status"], result["origin"]) == ("verified", "quickfix")
    assert "sum(xs) / len(xs)" in result["code"]


def test_functions_classes_and_aliases_are_copied_faithfully(kernel):
    kernel.run(
        "import numpy as np, os.path\nrate = 1\nbig = np.arange(10**6)\nsame = big\n"
        "def scaled(x):\n    return x * rate\nclass Box:\n    size = 2\nbox = Box()"
    )
    kernel.run(
        "n = big.summ()\nrate = 5\nbig[0] = 7\nassert scaled(box.size) + same[0] == 17 and isinstance(box, Box)"
    )
    assert kernel.solve()["status"] == "verified"
    assert kernel.value("[rate, int(big[0])]") == [1, 0]


def test_a_connection_gives_an_untried_proposal_that_names_it(kernel):
    kernel.run("import sqlite3\ndb = sqlite3.connect('shop.db')\ndb.execute('create table t (a)')")
    kernel.run("rows = db.exeucte('select * from t').fetchall()")
    result = kernel.solve()
    assert result["status"] == "unverified"
    assert "`db` (sqlite3.Connection)" in result["reason"]
    assert kernel.run("%nbsolve apply").inserted == ["rows = db.execute('select * from t').fetchall()"]


def test_data_beside_the_notebook_is_readable_and_data_elsewhere_needs_a_yes(kernel):
    for folder in (kernel.folder, kernel.folder.parent):
        (folder / "data").mkdir()
        (folder / "data" / "a.csv").write_text("n\n1\n")
    (kernel.folder / "helper.py").write_text("ONE = 1\n")
    (kernel.folder / ".env").write_text("KEY=1\n")
    kernel.run("import pandas as pd, helper")
    kernel.run("n = pd.read_cvs('data/a.csv').n.sum() + helper.ONE")
    assert kernel.solve()["status"] == "runs"
    kernel.run("n = pd.read_cvs('../data/a.csv').n.sum()")
    assert kernel.solve()["status"] == "needs_input"
    assert kernel.solve("%nbsolve answer yes")["status"] == "runs"
    assert kernel.solve("%solve --read ../data")["status"] == "runs"
    (kernel.folder.parent / "data" / "shared.py").write_text("K = 2\n")
    kernel.run("import sys\nsys.path.append('../data')\nimport shared")
    kernel.run("n = math.sqrt(shared.K)")
    assert kernel.solve()["status"] == "needs_input"
    assert kernel.solve("%nbsolve answer yes")["status"] == "runs"
    kernel.run("n = pd.read_cvs('.env')")
    result = kernel.solve()
    assert (result["status"], result["question"]) == ("unverified", None)


@pytest.mark.parametrize(
    ("cell", "advice"), [("import cv2", "opencv-python"), ("open('gone.csv')", "gone.csv")]
)
def test_a_missing_package_or_file_gets_a_diagnosis_and_no_model_call(kernel, cell, advice):
    kernel.run(cell)
    with ScriptedModel(["never asked"]) as server:
        result = kernel.solve(hosted(server))
    assert (result["status"], server.requests) == ("failed", [])
    assert advice in result["reason"]


def test_syntax_errors_timed_cells_and_await(kernel):
    kernel.run("import asyncio\nxs = [3, 1]")
    for cell, mended in [
        ("for x in xs\n    print(x)", "for x in xs:"),
        ("%%time\nys = [1]\nys.apend(2)", "ys.append(2)"),
        ("%time xs.sortt()", "%time xs.sort()"),
        ("await asyncio.sleeep(0)", "await asyncio.sleep(0)"),
    ]:
        kernel.run(cell)
        result = kernel.solve()
        assert result["status"] == "runs", cell
        assert mended in result["code"]


def test_a_failed_cell_can_be_the_check_for_a_module(kernel):
    (kernel.folder / "shapes.py").write_text("def area(r):\n    raise NotImplementedError\n")
    kernel.run("from shapes import area\nassert area(2) == 4")
    with ScriptedModel([block("def area(r):\n    return r * r")]) as server:
        result = kernel.solve(hosted(server, "%solve --edit shapes.py"))
    assert (result["status"], result["code"]) == ("verified", None)
    kernel.run("%nbsolve apply")
    assert "r * r" in (kernel.folder / "shapes.py").read_text()


def test_questions_mistakes_and_automagic(kernel):
    assert "nothing to repair" in kernel.run("%solve").error
    assert kernel.run("%solve --frobnicate").error == "UsageError: Unknown option --frobnicate: see --help."
    assert "no closing quotation" in kernel.run('%solve --check "pytest').error
    assert "--max-calls" in kernel.run("%solve --help").text
    assert kernel.run("solve(1)").error.startswith("NameError")
    assert kernel.run("inspect").error.startswith("NameError")
    assert "Route" in kernel.run("%inspect why does this fail?").text
    with ScriptedModel(["Because <script>alert(1)</script>."]) as server:
        kernel.run(f"%env NBSOLVE_MODEL=openai-compatible:m\n%env NBSOLVE_BASE_URL={server.url}")
        kernel.run("1 / 0")
        ran = kernel.run("%ask why does this fail?")
    assert "ZeroDivisionError" in str(server.requests)
    assert "&lt;script&gt;" in ran.html
    assert "<script>" not in ran.html
    kernel.run("x = 1")
    assert "nothing to repair" in kernel.run("%solve").error


def test_an_interrupt_stops_the_run_cleanly(kernel):
    def interrupts(request):
        kernel.manager.interrupt_kernel()
        return Raw(time.sleep(0.1) or ": waiting\n\n" for _ in range(600))

    with ScriptedModel([interrupts]) as server:
        ran = kernel.run(hosted(server, "%solve count to three"))
    assert not ran.error
    assert "Cancelled" in ran.html
    assert kernel.value("len(__import__('psutil').Process().children(recursive=True))") == 0


def test_loading_is_light_and_works_after_the_failure(project):
    from kernel import Kernel

    with Kernel(project()) as kernel:
        kernel.run("math.sqrt(4)")
        kernel.run("%load_ext nbsolve\n%reload_ext nbsolve")
        heavy = "{'httpx', 'jinja2', 'pydantic', 'pytest', 'ipywidgets', 'numpy', 'nbsolve.api'}"
        assert kernel.value(f"sorted({heavy} & set(__import__('sys').modules))") == []
        assert kernel.solve()["code"] == "import math\nmath.sqrt(4)"


def test_tab_offers_only_what_may_come_next(kernel, project):
    project({"notes.txt": ""})

    def completed(line):
        reply = kernel.client.complete(line, reply=True, timeout=60)["content"]
        return [line[: reply["cursor_start"]] + match for match in reply["matches"]]

    for typed, rest in [
        ("%solve --ch", "eck"),
        ("%%solve go --max-ca", "lls"),
        ("%nbsolve doc", "tor"),
        ('%solve go --check "diff:b', "efore"),
    ]:
        assert completed(typed) == [typed + rest]
    assert completed("%solve --mode ") == [f"%solve --mode {each}" for each in ("ask", "auto", "read-only")]
    assert "%solve --edit notes.txt" in completed("%solve --edit notes.t")


def test_a_wide_table_is_not_wrapped_and_asks_for_no_address_that_is_set(kernel):
    asks = "set NBSOLVE_BASE_URL"
    assert asks in kernel.run("%nbsolve models compatible").html
    kernel.run("%env NBSOLVE_BASE_URL=http://127.0.0.1:9/v1")
    shown = kernel.run("%nbsolve models compatible").html
    assert "white-space:pre;" in shown and "openai-compatible:NAME" in shown and asks not in shown
