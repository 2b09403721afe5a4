import json

import nbsolve
from nbsolve.cli import main
from suites import ADD, MEMORISED, RIGHT, write_suite


def test_a_sound_task_holds_and_leaves_no_session(tmp_path, capsys):
    task = ADD | {"task.toml": ADD["task.toml"] + "wrong.memo = '3 == 7'", "wrong/memo/sums.py": MEMORISED}
    suite = write_suite(tmp_path, add=task, other=ADD)
    assert main(["bench", str(suite), "--calibrate", "--task", "a*", "--json"]) == 0
    [found] = json.loads(capsys.readouterr().out)["tasks"]
    assert found["id"] == "add"
    assert found["faulty_fails"] and found["intended_reason"] and found["reference_passes"]
    assert [(fix["name"], fix["fails"], fix["intended_reason"]) for fix in found["wrong"]] == [
        ("memo", True, True)
    ]
    assert nbsolve.sessions() == []


def test_each_way_in_which_a_task_does_not_hold_is_told(tmp_path, capsys):
    muddled = {
        "start/sums.py": "def add(a): ...",
        "reference/sums.py": MEMORISED,
        "reference/check.py": "",
        "wrong/fine/sums.py": RIGHT,
    }
    muddled["task.toml"] = ADD["task.toml"].replace('check = "python check.py"', "")
    unrunnable = {"task.toml": 'check = "no-such-program"', "hidden/test_more.py": None}
    suite = write_suite(tmp_path, muddled=ADD | muddled, unrunnable=ADD | unrunnable)
    assert main(["bench", str(suite), "--calibrate"]) == 1
    said = capsys.readouterr().out
    for words in (
        "The start fails, but not with /-1 == 3/",
        "The reference does not pass test_more.py",
        "No session could make the reference's change: check.py is outside the write scope",
        "The wrong fix fine passes.",
        "The start could not run no-such-program",
        "0 of 2 tasks hold",
    ):
        assert words in said
