"""With no model that can plan, the failing tests are the stages."""

import pytest

import nbsolve
from nbsolve.models import Message, Record, Reply, Response
from nbsolve.models.counting import estimate

SOUND = {
    "shop/__init__.py": "",
    "shop/prices.py": "def net(gross, tax):\n    return gross - tax\n",
    "shop/stock.py": "def names(items):\n    return sorted(items.keys())\n",
    "shop/cart.py": """\
        from shop.prices import net


        def total(lines):
            return sum(net(gross, tax) * count for gross, tax, count in lines)
        """,
    "tests/test_shop.py": """\
        from shop.cart import total
        from shop.prices import net


        def test_net():
            assert (net(12, 2), net(7, 3), net(5, 0)) == (10, 4, 5)


        def test_net_total():
            assert total([(12, 2, 3), (7, 3, 5)]) == 50
            assert total([(9, 1, 2)]) == 16
        """,
    "tests/test_stock.py": """\
        from shop.stock import names


        def test_names():
            assert names({"b": 1, "a": 2}) == ["a", "b"]
        """,
}
FAULTS = {
    "shop/prices.py": ("gross - tax", "gross + tax"),
    "shop/cart.py": ("* count", "+ count"),
    "shop/stock.py": ("items.keys()", "items.kyes()"),
}


def broken(faults):
    return SOUND | {name: SOUND[name].replace(*fault) for name, fault in faults.items()}


def solve(root, **options):
    return nbsolve.solve(workspace=root, check="python -m pytest", **options)


def done(result):
    return [stage["name"].partition(" ")[2] for stage in result.stages if stage["status"] == "done"]


def test_three_faults_in_three_files_are_mended_and_a_pause_redoes_none(project):
    def pause_after_a_stage(state, doing, share):
        if not state.order and any(stage["status"] == "done" for stage in state.stages.values()):
            nbsolve.last().pause()

    root = project(broken(FAULTS))
    paused = solve(root, watch=pause_after_a_stage)
    assert (paused.status, done(paused)) == ("paused", ["test_net"])
    result = nbsolve.resume(paused)
    assert (result.status, result.calls, result.origin) == ("verified", 0, "quickfix")
    assert done(result) == ["test_net", "test_names", "test_net_total"]
    started = [e.data["name"] for e in result.log.events() if e.data.get("status") == "started"]
    assert started.count("1. test_net") == 1
    assert result.capabilities["stages"]["delivered"]
    result.apply()
    mended = {name: (root / name).read_text() for name in FAULTS}
    project(SOUND)
    assert mended == {name: (root / name).read_text() for name in FAULTS}


def test_a_module_that_does_not_import_hides_a_second_fault(project):
    files = broken({"shop/cart.py": ("import net", "import nett")})
    files["shop/prices.py"] = broken(FAULTS)["shop/prices.py"]
    result = solve(project(files))
    assert result.status == "verified"
    assert "+from shop.prices import net\n" in result.diff and "+    return gross - tax" in result.diff


def test_what_cannot_be_finished_is_shown_and_is_no_fix(project):
    faults = FAULTS | {"shop/stock.py": ("sorted(items.keys())", "None")}
    result = solve(project(broken(faults)))
    assert result.status == "failed" and "+    return gross - tax" in result.diff
    with pytest.raises(nbsolve.NbsolveError):
        result.apply()


def test_a_stage_that_only_gets_to_the_next_error_is_not_shown_as_done(project):
    result = solve(project(broken({"shop/stock.py": ("sorted(items.keys())", "items.kyes().first")})))
    assert result.status == "failed" and "+    return items.keys().first" in result.diff
    assert "past one error" in result.stages[0]["summary"] and not done(result)


def test_they_can_be_turned_off(project):
    faults = {
        "shop/cart.py": ("import net", "import nett"),
        "shop/stock.py": ("sorted(items.keys())", "None"),
    }
    result = solve(project(broken(faults)), stages="none")
    assert (result.status, result.stages) == ("failed", [])


def test_two_fixes_of_a_stage_that_the_whole_check_cannot_tell_apart_are_a_question(project):
    code = """\
        def grade(score):
            if score < 60:
                return "pass"
            return "fail"


        def shout(word):
            return word.uper()
        """
    tests = """\
        from grades import grade, shout


        def test_grade():
            assert (grade(90), grade(20)) == ("pass", "fail")


        def test_shout():
            assert shout("a") == "A"
        """
    result = solve(project({"grades.py": code, "test_grades.py": tests}))
    assert result.status == "needs_input" and "grade(60)" in result.question
    assert [(fix["status"], "word.upper()" in fix["diff"]) for fix in result.choices] == [
        ("verified", True)
    ] * 2


def test_checks_that_are_no_pytest_are_a_stage_each(project):
    files = {
        "words.py": "def shout(word):\n    return word.uper()\n",
        "numerals.py": "def gap(a, b):\n    return a + b\n",
        "check_words.py": "from words import shout\n\nassert shout('a') == 'A'\n",
        "check_gap.py": "from numerals import gap\n\nassert (gap(9, 2), gap(1, 4)) == (7, -3)\n",
    }
    checks = ["python check_words.py", "python check_gap.py"]
    result = nbsolve.solve(workspace=project(files), check=checks)
    assert (result.status, sorted(done(result))) == ("verified", sorted(checks))


@pytest.mark.slow
def test_tests_that_all_run_the_same_faults_are_tried_alone(project):
    code = """\
        class Till:
            def tip(self, cents):
                return cents * 7

            def fee(self, cents):
                return cents * 3

            def total(self, tip, fee):
                return self.tip(tip) + self.fee(fee)
        """
    tests = """\
        import unittest

        from till import Till


        class Totals(unittest.TestCase):
            def test_tip(self):
                self.assertEqual([Till().total(tip, 0) for tip in (3, -8)], [18, -48])

            def test_fee(self):
                self.assertEqual([Till().total(0, fee) for fee in (5, -2)], [10, -4])
        """
    result = solve(project({"till.py": code, "test_till.py": tests}))
    assert (result.status, sorted(done(result))) == ("verified", ["Totals::test_fee", "Totals::test_tip"])


def test_a_model_does_not_wait_for_a_search_of_each_case_of_one_test(project, monkeypatch):
    class Small:
        record, count = Record("small", batch=1, continues=True), staticmethod(estimate)

        def complete(self, request, progress):
            return Response((Reply(Message("assistant", "No idea."), True),), 1, 1)

    monkeypatch.setattr("nbsolve.plan.open_model", lambda *_, **__: Small())
    code = "def word(n):\n    return str(n)\n\ndef label(n):\n    return word(n)\n"
    tests = """\
        import pytest
        from calc import label

        @pytest.mark.parametrize("n", [1, 2, 3])
        def test_label(n):
            assert label(n) == f"{n} items"
        """
    result = solve(project({"calc.py": code, "test_calc.py": tests}), model="local", max_calls=1)
    assert ([stage["name"] for stage in result.stages], result.calls) == (["1. test_label[1]"], 1)
