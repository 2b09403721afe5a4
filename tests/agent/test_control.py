import json
import subprocess
import sys

import pytest

import nbsolve
from nbsolve import Conflict, UsageError
from scripted import ScriptedModel

FILES = {
    "shop/tax.py": "def tax(net):\n    raise NotImplementedError\n",
    "shop/cart.py": "from shop.tax import tax\n\n\ndef total(net):\n    return net + tax(net)\n",
    "other/rates.py": "RATE = 0\n",
}
CHECK = "grep -q 0.2 shop/tax.py"
TAX = "def tax(net):\n    return net * 0.2\n"


def call(tool, **arguments):
    return {"tool": tool, "arguments": arguments}


WRITE = call("write", path="shop/tax.py", text=TAX)


def solve(root, server, **options):
    options = {"check": CHECK, "edit": "shop", "model": "openai-compatible:m", **options}
    return nbsolve.solve("add the tax", workspace=root, base_url=server.url, **options)


def command(*words):
    done = subprocess.run([sys.executable, "-m", "nbsolve", *words, "--json"], capture_output=True, text=True)
    return json.loads(done.stdout) if done.stdout else done.stderr


def meanwhile(action, reply):
    """A reply that comes after another process's user has acted on the session."""
    return lambda request: action(nbsolve.sessions()[0]) or reply


def test_a_pause_keeps_the_reply_in_flight_and_another_process_goes_on(project):
    with ScriptedModel([meanwhile(nbsolve.Result.pause, WRITE), "Done."]) as server:
        paused = solve(project(FILES), server)
        assert (paused.status, paused.calls, paused.tool_calls) == ("paused", 1, 0)
        resumed = command("resume", paused.session)
    assert (resumed["status"], resumed["session"], resumed["calls"]) == ("verified", paused.session, 2)
    assert server.requests[1]["messages"][:2] == server.requests[0]["messages"]
    assert resumed["seconds"] > paused.seconds


def test_a_resume_gets_no_new_budget_unless_it_is_given(project, home):
    with ScriptedModel([WRITE, "Done."]) as server:
        result = solve(project(FILES), server, max_calls=1)
        (home / "settings.toml").write_text("max_calls = 50")
        assert (nbsolve.resume(result).status, len(server.requests)) == ("out_of_budget", 1)
        assert (nbsolve.resume(result, max_calls=2).status, len(server.requests)) == ("verified", 2)
    with pytest.raises(UsageError, match="is finished"):
        nbsolve.resume(result)


def test_an_edit_of_a_file_that_the_user_has_changed_since_is_dropped(project):
    root = project(FILES)
    with ScriptedModel([WRITE, meanwhile(nbsolve.Result.pause, "Done."), "Nothing to add."]) as server:
        result = solve(root, server, max_calls=3)
        project({"shop/tax.py": "def tax(net):\n    return 7  # mine\n"})
        assert (nbsolve.resume(result).status, result.diff) == ("out_of_budget", "")


def test_steering_reaches_the_next_request_once(project):
    steer = meanwhile(lambda result: result.steer("use 0.2"), call("list"))
    with ScriptedModel([steer, WRITE, "Done."]) as server:
        assert solve(project(FILES), server).status == "verified"
    assert [json.dumps(request).count("use 0.2") for request in server.requests] == [0, 1, 1]


@pytest.mark.parametrize("later", [True, False], ids=["queued", "too late to steer"])
def test_a_follow_up_builds_on_the_fix_as_a_new_version(project, later):
    queue = meanwhile(lambda result: result.steer("add a README", later), "Done.")
    with ScriptedModel([WRITE, queue, call("write", path="shop/README", text="Tax.\n"), "Done."]) as server:
        result = solve(project(FILES), server)
    assert (result.status, result.version, result.goal) == ("verified", 2, "add the tax\nThen: add a README")
    assert [part["path"] for part in result.parts] == ["shop/README", "shop/tax.py"]


def test_a_revision_that_fails_leaves_the_earlier_fix_as_stale(project):
    with ScriptedModel([WRITE, "Done."]) as server:
        result = solve(project(FILES), server, max_calls=3)
        revised = nbsolve.resume(result, check=[CHECK, "grep -q round shop/tax.py"])
    assert (revised.status, revised.version, revised.evidence) == ("out_of_budget", 2, None)
    assert "stale" in revised.note
    revised.apply()
    assert (project() / "shop/tax.py").read_text() == TAX


def test_the_model_asks_and_is_answered_in_words(project):
    with ScriptedModel([call("ask", question="Which rate?"), WRITE, "Done."]) as server:
        result = solve(project(FILES), server)
        assert (result.status, result.question) == ("needs_input", "Which rate?")
        assert command("answer", result.session, "A fifth")["status"] == "verified"
    assert (server.requests[1]["messages"][-1]["content"], len(server.requests)) == ("A fifth", 3)


def test_in_ask_mode_nothing_runs_unapproved_and_a_refusal_is_explained(project):
    with ScriptedModel([call("run", command="echo hello"), WRITE, "Done."]) as server:
        first = solve(project(FILES), server, mode="ask")
        assert "echo hello" in first.shown
        late = nbsolve.sessions()[0]
        second = nbsolve.answer(first, "no, just edit it")
        assert server.requests[1]["messages"][-1]["content"] == "Error: The user refused. just edit it"
        assert (second.status, "+    return net * 0.2" in second.shown) == ("needs_input", True)
        # A yes to the command that was shown earlier must not approve the change.
        with pytest.raises(Conflict, match="asks something else"):
            nbsolve.answer(late, "yes")
        assert "--expect" in command("answer", second.session, "yes")
        with pytest.raises(UsageError, match="yes or no"):
            nbsolve.answer(second, "yes, but not that")
        assert command("answer", second.session, "yes", "--expect", second.key)["status"] == "verified"
    assert len(server.requests) == 3


@pytest.mark.parametrize(
    ("reply", "told"), [("yes", "Wrote other/rates.py"), ("no", "outside the write scope")]
)
def test_only_the_user_widens_the_scope(project, reply, told):
    wish = call("request", why="the rate is there", edit="other")
    with ScriptedModel(
        [wish, call("write", path="other/rates.py", text="RATE = 1\n"), WRITE, "Done."]
    ) as server:
        result = solve(project(FILES), server)
        assert (result.status, result.question) == ("needs_input", "May the model change `other`?")
        assert nbsolve.answer(result, reply).status == "verified"
    assert told in server.requests[2]["messages"][-1]["content"]


def test_a_waiting_session_can_be_cancelled(project):
    with ScriptedModel([call("ask", question="Which rate?")]) as server:
        result = solve(project(FILES), server)
    result.cancel()
    assert (nbsolve.session(result.session).status, result.question) == ("cancelled", None)


def test_two_processes_cannot_drive_one_session(project):
    refusals = []
    second = meanwhile(lambda result: refusals.append(command("resume", result.session)), WRITE)
    with ScriptedModel([second, "Done."]) as server:
        assert solve(project(FILES), server).calls == 2
    assert "is still running" in refusals[0]


def test_a_partial_accept_is_checked_again(project):
    with ScriptedModel([WRITE, call("write", path="shop/extra.py", text="x = 1\n"), "Done."]) as server:
        result = solve(project(FILES), server)
        extra, tax = (part["key"] for part in result.parts)
        assert nbsolve.recheck(result, [extra]).status == "failed"
        kept = nbsolve.recheck(result, [tax])
    kept.apply()
    assert (kept.status, kept.calls, (project() / "shop/extra.py").exists()) == ("verified", 0, False)


def test_what_is_in_the_window_is_not_sent_twice(project):
    root = project({**FILES, "shop/long.py": "".join(f"print({n})\n" for n in range(50))})
    read = call("read", path="shop/long.py")
    with ScriptedModel([read, read, WRITE, "Done."]) as server:
        solve(root, server)
    assert json.dumps(server.requests[-1]).count("print(49)") == 1


def test_compaction_keeps_the_contract_the_failure_the_files_and_the_notes(project):
    root = project({**FILES, "big.txt": "".join(f"line {n} of some words\n" for n in range(5000))})
    steer = meanwhile(lambda result: result.steer("keep it short"), call("note", text="the rate may be 0.2"))
    reads = [call("read", path="big.txt", start=start, lines=300) for start in range(1, 3000, 300)]
    script = [steer, call("write", path="shop/new.py", text="x = 1\n"), "Done.", *reads, WRITE, "Done."]
    check = f"{CHECK} || (echo the rate is wrong; false)"
    with ScriptedModel(script) as server:
        result = solve(root, server, context=14_000, check=check)
    assert result.status == "verified" and "✓ task memory: The window was full" in repr(result)
    system, contract = (message["content"] for message in server.requests[0]["messages"])
    told = [message["content"] for message in server.requests[-1]["messages"]]
    assert (told[0], told[1].startswith(contract)) == (system, True)
    summary = told[1].removeprefix(contract)
    facts, notes = summary.split("nothing has checked")
    assert all(text in facts for text in ("keep it short", "shop/new.py", "the rate is wrong"))
    assert "the rate may be 0.2" in notes
    assert "the rate may be" not in facts


def test_a_file_that_the_user_saves_meanwhile_is_read_afresh(project):
    def saves(request):
        project({"other/rates.py": "RATE = 0.25  # new\n"})
        return call("list")

    read = call("read", path="other/rates.py")
    with ScriptedModel([read, saves, read, WRITE, "Done."]) as server:
        solve(project(FILES), server)
    assert "has changed other/rates.py" in server.requests[2]["messages"][-1]["content"]
    assert "RATE = 0.25" in server.requests[3]["messages"][-1]["content"]


WHOLE_FILE = f"```python\n{TAX}\n\nNOTE = 'old'\n```"
NOTED = {"shop/tax.py": "def tax(net):\n    raise NotImplementedError\n\n\nNOTE = 'old'\n"}
SAVED = {"shop/tax.py": NOTED["shop/tax.py"].replace("old", "mine")}


def test_a_reply_from_before_a_pause_does_not_undo_what_the_user_saved_since(project):
    script = [meanwhile(nbsolve.Result.pause, WHOLE_FILE), f"```python\n{TAX}```"]
    with ScriptedModel(script) as server:
        result = solve(project(NOTED), server, edit="shop/tax.py")
        project(SAVED)
        assert nbsolve.resume(result, apply=True).status == "verified"
    assert "mine" in (project() / "shop/tax.py").read_text()


def test_a_model_with_no_tools_does_not_undo_what_the_user_saves_meanwhile(project):
    with ScriptedModel([lambda request: project(SAVED) and "Let me think.", WHOLE_FILE]) as server:
        result = solve(project(NOTED), server, edit="shop/tax.py")
    with pytest.raises(Conflict, match="has changed"):
        result.apply()


def test_a_resume_goes_to_no_other_address_unasked(project, monkeypatch):
    with ScriptedModel([WRITE]) as gateway, ScriptedModel(["Done."]) as provider:
        options = {"model": "mine:m", "providers": {"mine": {"base_url": provider.url}}, "max_calls": 1}
        monkeypatch.setenv("NBSOLVE_BASE_URL", gateway.url)
        result = nbsolve.solve("add the tax", workspace=project(FILES), check=CHECK, **options)
        monkeypatch.delenv("NBSOLVE_BASE_URL")
        with pytest.raises(UsageError, match="no longer set"):
            nbsolve.resume(result, max_calls=2)
    assert (len(gateway.requests), provider.requests) == (1, [])


def test_a_key_in_the_base_urls_query_is_not_kept(project, home):
    with ScriptedModel([WRITE, "Done."]) as server:
        server.url += "?key=abc123456789"
        assert solve(project(FILES), server).status == "verified"
    assert not [log for log in home.rglob("*.jsonl") if b"abc123456789" in log.read_bytes()]
