import json
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from datetime import date, timedelta

import pytest

from nbsolve.cli import main
from nbsolve.errors import NbsolveError, OutOfBudget
from nbsolve.models import Message, Record, Reply, Response, open_model
from nbsolve.models.ledger import Ledger
from nbsolve.models.probe import probe
from scripted import ScriptedModel, refusal

A_DOLLAR_A_TOKEN = Record("acme:big", input_price=0, output_price=1e6)
SPENDER = """
import pathlib, sys
from nbsolve.errors import OutOfBudget
from nbsolve.models import Record
from nbsolve.models.ledger import Ledger
print(flush=True), input()
for _ in range(20):
    try:
        Ledger(pathlib.Path(sys.argv[1])).reserve("", Record("m", input_price=0, output_price=1e6), 0, 1, 30)
        print("sent")
    except OutOfBudget:
        pass
"""


def spend(home, record, tokens, days_ago=0, cap=None):
    reservation = Ledger(home).reserve("s", record, 10, 10, cap)
    reservation.spend(lambda: Response((Reply(Message("assistant", ""), True),), 10, tokens))
    with closing(sqlite3.connect(home / "ledger.sqlite")) as database, database:
        noon = time.mktime((date.today() - timedelta(days_ago)).timetuple()) + 43_200
        database.execute("UPDATE requests SET time = ? WHERE id = ?", (noon, reservation.entry))


def test_the_cap_holds_across_processes_that_die_before_they_settle(home):
    command = [sys.executable, "-c", SPENDER, home]
    spenders = [subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) for _ in range(4)]
    for spender in spenders:
        spender.stdout.readline()
    for spender in spenders:
        spender.stdin.write(b"\n")
        spender.stdin.flush()
    assert sum(spender.communicate()[0].count(b"sent") for spender in spenders) == 30
    assert [spender.returncode for spender in spenders] == [0] * 4


def test_what_was_reserved_and_not_used_is_freed_and_each_monday_starts_afresh(home):
    spend(home, A_DOLLAR_A_TOKEN, 500, days_ago=date.today().weekday() + 1)
    for _ in range(3):
        spend(home, A_DOLLAR_A_TOKEN, 1, days_ago=date.today().weekday(), cap=12)
    with pytest.raises(OutOfBudget, match=r"\$3\.00 is spent"):
        spend(home, A_DOLLAR_A_TOKEN, 1, cap=12)
    spend(home, Record("local", input_price=0, output_price=0), 1, cap=0)


def test_a_damaged_ledger_is_named_and_nothing_is_sent(home):
    (home / "ledger.sqlite").write_text("not a database, " * 100)
    with pytest.raises(NbsolveError, match="move it away"):
        spend(home, A_DOLLAR_A_TOKEN, 1)


def test_a_ledger_that_is_moved_away_during_a_task_begins_again(home):
    ledger = Ledger(home)
    for _ in range(2):
        ledger.reserve("s", A_DOLLAR_A_TOKEN, 0, 1, cap=1)
        assert Ledger(home).this_week() == 1
        (home / "ledger.sqlite").replace(home / "old.sqlite")


def test_usage_by_day_week_and_model(home, capsys, tmp_path):
    assert main(["usage"]) == 0
    assert "No model has been called" in capsys.readouterr().out
    for days_ago in range(8):
        spend(home, A_DOLLAR_A_TOKEN, 2, days_ago)
    spend(home, A_DOLLAR_A_TOKEN, 2, days_ago=40)
    spend(home, Record("ollama:</script><b>"), 5)
    main(["usage", "--json"])
    report, today = json.loads(capsys.readouterr().out), date.today()
    assert [(row["requests"], row["dollars"]) for row in report["by_model"]] == [(8, 16), (1, None)]
    assert (len(report["by_day"]), report["this_week"]) == (8, 2 * (today.weekday() + 1))
    mondays = [str(today - timedelta(today.weekday() + days)) for days in (7, 0)]
    assert [row["week"] for row in report["by_week"]] == mondays
    assert main(["usage", "--by", "day", "--plot", str(page := tmp_path / "usage.html")]) == 0
    text = capsys.readouterr().out
    assert "$2.00 + 1 unpriced" in text and "acme" not in text
    assert "acme:big" in page.read_text("utf-8") and "</script><b>" not in page.read_text("utf-8")
    assert main(["usage", "--days", "0"]) == 2


def test_models_lists_the_users_own_and_what_each_lacks(home, capsys, monkeypatch):
    monkeypatch.delenv("ACME_KEY", raising=False)
    (home / "settings.toml").write_text(
        '[providers.acme]\nbase_url = "https://acme.invalid"\napi_key_env = "ACME_KEY"\n'
        "models.big = { context = 64000, input_price = 1.5, output_price = 6 }\n"
    )
    assert main(["models", "acme"]) == 0
    assert [line.split() for line in capsys.readouterr().out.splitlines()[1:]] == [
        ["acme:big", "64,000", "1.5", "/", "6", "set", "ACME_KEY"],
        ["acme:NAME", "32,768", "unpriced", "set", "ACME_KEY"],
    ]


def test_a_probe_says_how_to_mend_a_fault_and_is_in_the_ledger(home):
    with ScriptedModel([refusal(401, "no"), "OK"]) as server:
        model = open_model(
            "openai-compatible:m", home=home, base_url=server.url, api_key_env="NBSOLVE_API_KEY"
        )
        (failed, advice), (passed, remark) = probe(model, home), probe(model, home)
    assert (failed, passed) == (False, True)
    assert "set NBSOLVE_API_KEY" in advice and "unpriced" in remark and "native_tools" in remark
    [row] = Ledger(home).totals("model", since=date.today())
    assert (row["requests"], row["failed"]) == (2, 1)
    assert "not tested" in probe(open_model("local", home=home), home)[1]
