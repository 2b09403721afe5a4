"""An approval ends the run. The next one does not find out again what has failed."""

import pytest

import nbsolve
from scripted import ScriptedModel

FILES = {
    "shop/tax.py": "def tax(net):\n    return net + 1\n\n\ndef name():\n    return 'VAT'\n",
    "test_tax.py": """\
        from shop import tax

        def test_tax():
            assert tax.tax(50) == 'ten'

        if hasattr(tax, 'name'):
            def test_name():
                assert tax.name() == 'VAT'
        """,
}
FIX = "def tax(net):\n    return 'ten'\n"
KEPT = "\n\ndef name():\n    return 'VAT'\n"
BASELINE = "Running the checks on the code as it is"


def writing(text):
    return [{"tool": "write", "arguments": {"path": "shop/tax.py", "text": text}}, "Done."]


def asked(root, server, **options):
    options = {"check": "pytest", "model": "openai-compatible:m", "base_url": server.url, **options}
    return nbsolve.solve("mend it", workspace=root, mode="ask", **options)


def approved(result):
    doings = set()
    return nbsolve.answer(result, "yes", watch=lambda state, doing, share: doings.add(doing)), doings


def test_a_yes_reruns_no_baseline_and_no_mutation_and_the_check_is_as_strict(project):
    with ScriptedModel([*writing(FIX), *writing(FIX + KEPT)]) as server:
        result, doings = approved(asked(project(FILES), server))
        assert BASELINE not in doings and not any("small changes" in doing for doing in doings)
        assert "test_name must pass, and was not collected" in server.requests[2]["messages"][-1]["content"]
        assert approved(result)[0].status == "verified"


def test_a_stage_keeps_its_baseline_too(project):
    stages = [{"name": "tax", "goal": "mend it", "check": "pytest"}]
    with ScriptedModel([*writing(FIX), *writing(FIX + KEPT)]) as server:
        result, doings = approved(asked(project(FILES), server, stages=stages))
    assert (result.status, BASELINE in doings) == ("needs_input", False)


def test_no_result_rests_on_what_was_kept(project):
    """An ignored folder stands for all that can change unseen, such as the installed packages."""
    root = project({".gitignore": "built/\n", "built/log": "", "a.txt": "old\n"})
    with ScriptedModel(
        [{"tool": "write", "arguments": {"path": "a.txt", "text": "new\n"}}, "Done."]
    ) as server:
        result = asked(root, server, check="test -e built/library")
        project({"built/library": ""})
        result = approved(result)[0]
    assert (result.status, result.diff, result.calls) == ("unchanged", "", 2)


def test_a_test_that_has_become_runnable_since_may_not_be_dropped(project):
    needy = FILES["test_tax.py"].replace(
        "if hasattr", "import os\n        if os.path.exists('built/library') and hasattr"
    )
    root = project({**FILES, "test_tax.py": needy, ".gitignore": "built/\n", "built/log": ""})
    with ScriptedModel([*writing(FIX), *writing(FIX + KEPT)]) as server:
        result = asked(root, server, without="mutations")
        project({"built/library": ""})
        assert approved(result)[0].status == "needs_input"
    assert "test_name must pass, and was not collected" in server.requests[2]["messages"][-1]["content"]


@pytest.mark.parametrize("name", ["shop/tax.py", "test_tax.py"])
def test_a_file_that_has_changed_since_is_checked_afresh(project, name):
    with ScriptedModel(writing(FIX + KEPT)) as server:
        result = asked(project(FILES), server)
        project({name: FIX if name == "shop/tax.py" else "def test_nothing():\n    pass\n"})
        assert approved(result)[0].status == "unchanged"
