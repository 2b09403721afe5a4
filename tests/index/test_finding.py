import json
import random
import string

import pytest

from nbsolve import UsageError, repo_map, search
from nbsolve.cli import main
from nbsolve.models import estimate

SHOP = {
    "shop/__init__.py": "",
    "shop/cart.py": """\
        from shop.money import rounded

        API_KEY = "kept-out-of-maps"

        class Cart:
            def add(self, item):
                self.items.append(item)

            def total(self):
                return rounded(sum(item.price for item in self.items))
        """,
    "shop/money.py": "def rounded(amount):\n    return amount // 1\n",
    "shop/dates.py": "def parseDeliveryDate(text):\n    '''Leap years need care.'''\n    return text\n",
    "shop/billing/invoice.py": "def render(order):\n    return 'refund notice'\n",
    "shop/mail/notice.py": "def send(order):\n    return 'refund notice'\n",
    "shop/my report.py": "def monthly():\n    return '销售报告总额'\n",
    "web/app.js": "function show() { draw() }\n",
    "web/draw.js": "function draw() { throw 1 }\n",
    "tests/test_sums.py": """\
        from shop.dates import parseDeliveryDate
        from shop.money import rounded

        def test_half_up():
            assert rounded(1.5) == 2

        def test_other():
            assert parseDeliveryDate("")
        """,
    "README.md": "The delivery date is parsed, and leap years need care. The cart has a total.",
}
MISLEADING = "the delivery date in leap years"


@pytest.fixture
def shop(project):
    return project(SHOP)


@pytest.mark.parametrize(
    ("query", "path", "reason"),
    [
        ("parsing delivery dates fails in a leap year", "shop/dates.py", "text"),
        ("Cart.total is off", "shop/cart.py", "symbol"),
        (f"money.py breaks {MISLEADING}", "shop/money.py", "named"),
        (r"look at shop\money.py.", "shop/money.py", "named"),
        ("look at shop/my report.py", "shop/my report.py", "named"),
        ("update README.md", "README.md", "named"),
        ("销售报告 is wrong", "shop/my report.py", "text"),
        ("refund notice in shop/billing/", "shop/billing/invoice.py", "folder"),
        (
            f'{MISLEADING}\nFile "/ci/shop/cart.py", line 10, in total\nFile "/ci/shop/money.py", line 2, in rounded\n'
            'File "/env/site-packages/other/shop/dates.py", line 1, in f\nTypeError',
            "shop/money.py",
            "frame",
        ),
        (
            "File C:\\work\\shop\\cart.py:10, in total()\n\x1b[32mFile ~/shop/money.py\x1b[0m:2",
            "shop/money.py",
            "frame",
        ),
        (
            "Error\n    at draw (/srv/web/draw.js:1:19)\n    at show (/srv/web/app.js:1:19)",
            "web/draw.js",
            "frame",
        ),
        (
            "shop/cart.py, line 10, in total: x\nshop/money.py, line 2, in rounded: y",
            "shop/money.py",
            "frame",
        ),
        ("FAILED tests/test_sums.py::test_half_up - assert 1.0 == 2", "shop/money.py", "tested"),
        ("tests/test_sums.py:5: AssertionError", "shop/money.py", "tested"),
    ],
)
def test_the_right_file_is_first_in_a_focused_map(shop, query, path, reason):
    drawn = repo_map(query, shop)
    assert (drawn.files[0], drawn.budget) == (path, 4096)
    assert reason in drawn.reasons[path]


def test_a_folder_does_not_shut_out_the_rest(shop):
    assert repo_map("Cart.total gives the wrong total, see shop/billing/", shop).files[0] == "shop/cart.py"


@pytest.mark.parametrize("query", ["", "make it better", "?!"])
def test_a_vague_request_gets_the_broad_map(shop, query):
    drawn = repo_map(query, shop)
    assert (drawn.budget, drawn.focused, set(drawn.files)) == (8192, False, set(SHOP))
    assert drawn.reasons["shop/money.py"] == ["central"]
    assert "shop/cart.py\n  3 API_KEY\n  5 class Cart\n    6 def add(self, item)\n" in drawn.text


def test_a_selection_is_shown_with_what_it_imports(shop):
    drawn = repo_map(MISLEADING, shop, focus=["shop/cart.py", shop / "shop/mail"])
    assert drawn.reasons == {
        "shop/cart.py": ["selected"],
        "shop/mail/notice.py": ["selected"],
        "shop/money.py": ["neighbour"],
    }
    with pytest.raises(UsageError, match="outside"):
        repo_map("", shop, focus=["../elsewhere"])


@pytest.mark.parametrize("letters", [string.ascii_lowercase, "abcdef0123456789", "变量函数名称鼠齉"])
def test_a_map_keeps_its_budget_and_says_what_it_left_out(project, letters):
    random_ = random.Random(0)

    def name():
        return "n" + "".join(random_.choices(letters, k=random_.randint(2, 20)))

    files = {
        f"{name()}/{name()}.py": "".join(f"def {name()}({name()}): shared\n" for _ in range(30))
        for _ in range(80)
    }
    root = project(files)
    for budget in (64, 100, 700, None):
        drawn = repo_map("shared", root, budget=budget)
        # No tokenizer has been seen to take more than a token for two of such bytes, nor this many on code.
        names = drawn.text.partition("\n")[2].encode()
        assert max(drawn.tokens, estimate(drawn.text).tokens, len(names) / 2) <= drawn.budget
        assert drawn.budget == (budget or 8192)
        assert [line for line in drawn.text.splitlines() if line in files] == drawn.files == list(drawn.costs)
        assert bool(drawn.left_out) == (len(drawn.files) < len(files))


def test_search_gives_functions_with_their_best_lines(shop):
    first = search("sum of the prices", shop)[0]
    assert (first.path, first.symbol, first.start, first.end) == ("shop/cart.py", "Cart.total", 9, 10)
    assert first.lines == ((10, "return rounded(sum(item.price for item in self.items))"),)
    assert search("rounded", shop)[0].path == "shop/money.py"


def test_search_filters_and_limits(shop):
    def paths(**options):
        return {match.path for match in search("leap rounded", shop, **options)}

    assert paths(paths="tests") == {"tests/test_sums.py"}
    assert paths(paths=["*.md", "shop/**/money.py"]) == {"README.md", "shop/money.py"}
    assert paths(exclude=["shop/", "test_*"]) == {"README.md"}
    assert len(paths(limit=1)) == 1
    with pytest.raises(UsageError, match="No indexed file matches sho"):
        paths(paths="sho")


@pytest.mark.parametrize(
    "query",
    ['"a" OR NEAR(b*) ^c: {d} AND', "\ud800\0", "/" * 50_000, "a." * 50_000, "x" * 10**6],
    ids=range(5),
)
def test_a_query_is_only_text(shop, query):
    assert search(f"monthly {query}", shop)[0].path == "shop/my report.py"


def test_a_cached_result_is_neither_stale_nor_shared(shop):
    repo_map("monthly", shop).files.clear()
    assert repo_map("monthly", shop).files == ["shop/my report.py"]
    (shop / "shop/my report.py").rename(shop / "shop/report.py")
    assert repo_map("monthly", shop).files == [search("monthly", shop)[0].path] == ["shop/report.py"]


def test_embeddings_find_what_shares_no_word(shop):
    assert search("reimbursement", shop) == []
    assert search("reimbursement", shop, embeddings=True)[0].path == "shop/billing/invoice.py"


def test_the_command_line(shop, capsys):
    def run(*words):
        return main([*words, "--workspace", str(shop)]), *capsys.readouterr()

    code, out, _ = run("map", "Cart.total", "is", "off", "--json", "--budget", "500")
    drawn = json.loads(out)
    assert (code, drawn["files"][0], drawn["budget"]) == (0, "shop/cart.py", 500)
    assert 0 < drawn["tokens"] <= 500
    assert all(drawn["reasons"][path] and path in drawn["text"] for path in drawn["files"])
    assert run("search", "rounded", "--path", "shop", "--limit", "1")[1].startswith(
        "shop/money.py:1-2 rounded\n"
    )
    assert json.loads(run("search", "nowhere", "--json")[1]) == []
    assert run("search") == (2, "", "nbsolve: Say what to search for.\n")
    assert run("map", "--budget", "0")[0] == main(["map", "a", "--workspace", str(shop / "none")]) == 2


def test_a_failing_googletest_leads_to_what_it_tests(project):
    test = '#include "a.h"\n#include "b.h"\nTEST(Sums, HalfUp) { near(1.5); }\nTEST(Sums, Other) { far(); }\n'
    root = project({"a.h": "int far() {}", "b.h": "int near(float) {}", "sums_test.cc": test})
    assert repo_map("[  FAILED  ] Sums.HalfUp (0 ms)", root).files[0] == "b.h"


def test_a_title_counts_for_more_than_what_is_pasted_below_it(project):
    root = project({"a.py": "x = pandas, numpy, scipy, torch, dask", "b.py": "x = refund, parcel"})
    assert repo_map("No refund for a parcel\npandas\nnumpy\nscipy\ntorch\ndask", root).files == [
        "b.py",
        "a.py",
    ]


def test_a_matching_test_speaks_for_what_it_imports(project):
    test = "import b\ndef test_refund_of_a_parcel(): ..."
    drawn = repo_map(
        "refund", project({"a.py": "x = refund", "b.py": "x = refund", "tests/test_it.py": test})
    )
    assert (drawn.files[0], drawn.reasons["b.py"]) == ("b.py", ["text", "neighbour"])


def test_a_hidden_file_has_no_say_in_the_order(project):
    fruit = {f"{word}.py": f"def pick():\n    return '{word}s'\n" for word in ("a_apple", "b_mango")}
    orders = []
    for word in ("apple", "mango"):
        root = project({**fruit, "held.py": f"{word} = 1\n"})
        orders.append([(each.path, each.score) for each in search("apple or mango", root, hide=["held.py"])])
    assert orders[0] == orders[1]
