import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

import nbsolve
from nbsolve import Conflict, UsageError
from nbsolve.cli import main
from scripted import ScriptedModel

FILES = {"a.txt": "old\n", "lib/helper.py": "X = 1\n", "data.csv": "1,2\n"}
WRITE = {"tool": "write", "arguments": {"path": "a.txt", "text": "new\n"}}


@pytest.fixture
def solve(project):
    root = project(FILES)

    def run(goal="renew", script=(WRITE, "Done."), **options):
        with ScriptedModel(script) as server:
            model = {"model": "openai-compatible:m", "base_url": server.url, "edit": ["a.txt", "lib"]}
            return nbsolve.solve(goal, workspace=root, check="grep -q new a.txt", **model, **options)

    return run


@pytest.fixture
def command(capsys):
    def run(*words):
        main([*words, "--json"])
        out, err = capsys.readouterr()
        return json.loads(out) if out else err

    return run


def test_a_name_works_wherever_the_id_does(solve, command, project):
    result = solve(name="first try")
    assert command("apply", "first try")["applied"]
    command("rename", result.session[-6:], "kept")
    assert command("undo", "kept")["name"] == "kept"
    assert "no session" in command("show", "first try")
    for name, cause in (("kept", "already called"), ("../up", "A name is"), ("", "A name is")):
        with pytest.raises(UsageError, match=cause):
            nbsolve.solve("again", workspace=project(), name=name)


def test_the_list_has_filters_and_follows_the_logs(solve, command, project, tmp_path):
    solved = solve("Renew the text").session
    failed = nbsolve.solve("hopeless", workspace=project() / "lib").session

    def listed(*words):
        return [row["session"] for row in command("sessions", *words)]

    assert listed() == listed("--since", "1h", "--workspace", str(project())) == [failed, solved]
    assert listed("--status", "verified") == listed("--match", "renew") == [solved]
    assert listed("--limit", "1") == listed("--workspace", str(project() / "lib")) == [failed]
    assert "An age is" in command("sessions", "--since", "7")
    command("apply", solved)
    assert command("sessions")[1]["applied"]


def test_a_fork_goes_on_by_itself_with_what_was_spent(solve, command):
    parent = solve(max_calls=1, name="parent")
    assert (nbsolve.fork("parent").status, nbsolve.last().calls) == ("out_of_budget", 1)
    with ScriptedModel(["Done."]) as server:
        child = command("fork", "parent", "--name", "child", "--max-calls", "2", "--base-url", server.url)
    assert (child["status"], child["calls"], child["parent"]) == ("verified", 2, parent.session)
    assert nbsolve.session("parent").status == "out_of_budget"
    assert "is finished" in command("fork", "child", "--max-calls", "9")
    assert len(nbsolve.sessions()) == 3
    parent.delete()
    nbsolve.session("child").apply()
    copy = nbsolve.fork("child")
    assert (copy.status, copy.applied, copy.name) == ("verified", False, None)


def test_a_recheck_that_stops_goes_on_as_a_recheck(solve):
    extra = {"tool": "write", "arguments": {"path": "lib/extra.py", "text": "Y = 1\n"}}
    whole = nbsolve.answer(solve(script=[[WRITE, extra], "Done."], mode="ask"), "yes")
    asking = nbsolve.recheck(whole, ["a.txt"])
    whole.delete()
    kept = nbsolve.answer(asking, "yes")
    assert (kept.status, kept.calls, [part["key"] for part in kept.parts]) == ("verified", 0, ["a.txt"])


def test_cleaning_spares_the_young_the_named_and_the_running(project, home, command):
    young, old, named, busy, broken = (nbsolve.solve("a goal", workspace=project(FILES)) for _ in range(5))
    named.rename("keep")
    (home / "sessions" / broken.session / "log.jsonl").write_text("junk\n")
    for result in (old, named, busy, broken):
        os.utime(home / "sessions" / result.session / "log.jsonl", (0, time.time() - 3 * 86_400))
    assert old.session in command("clean", "--older-than", "2d", "--dry-run")
    with busy.log.writing():
        assert set(nbsolve.clean("2d")) == {old.session, broken.session}
        with pytest.raises(Conflict, match="still running"):
            busy.delete()
    assert command("delete", "keep", busy.session) == [named.session, busy.session]
    with pytest.raises(UsageError, match="has been deleted"):
        old.apply()
    assert [path.name for path in (home / "sessions").iterdir()] == [young.session]


def test_evidence_is_stale_once_any_file_that_it_rests_on_changes(solve, project, command):
    result = solve()
    project({"lib/helper.py": FILES["lib/helper.py"], "report.html": "", "notes.ipynb": "{}"})
    assert command("show", result.session)["standing"]["status"] == "current"
    result.apply()
    assert result.standing["status"] == "current"
    project({"lib/helper.py": "X = 2\n", "conftest.py": "", "data.csv": "1,2,3\n", "a.txt": "mine\n"})
    assert result.standing["files"] == ["a.txt", "conftest.py", "data.csv", "lib/helper.py"]
    assert "evidence is stale" in repr(nbsolve.session(result.session))


@pytest.mark.parametrize("harm", ["record", "lost line", "blob", "lost blob"])
def test_damage_is_told_and_never_applied(solve, project, home, harm):
    result = solve()
    log = home / "sessions" / result.session / "log.jsonl"
    blob, lines = log.parent / "blobs" / result.state.proposal["changes"][0]["after"], log.read_text()
    if harm == "record":
        log.write_text(lines.replace('"samples": 1', '"samples": 0'))
    elif harm == "lost line":
        log.write_text("".join(line for line in lines.splitlines(True) if '"kind": "tool"' not in line))
    elif harm == "blob":
        blob.write_text("other\n")
    else:
        blob.unlink()
    reopened = nbsolve.session(result.session)
    assert reopened.standing["status"] == "damaged"
    assert "is damaged" in reopened.export()
    with pytest.raises(UsageError, match="damaged"):
        reopened.apply()
    assert (project() / "a.txt").read_text() == "old\n"


def test_exports_hold_no_key_and_no_markup(solve, project, command, tmp_path, monkeypatch):
    monkeypatch.setenv("NBSOLVE_API_KEY", key := "opensesame-12345")
    text = f"new <script>alert(1)</script>\npassword = 'hunter2hunter2'\n{key}\n"
    write = {"tool": "write", "arguments": {"path": "a.txt", "text": text}}
    result = solve("<img src=x> renew", [write, "<b>Done</b>"])
    page, events, trajectory = exports = [result.export(form) for form in ("html", "jsonl", "trajectory")]
    assert all("alert(1)" in each and key not in each and "hunter2" not in each for each in exports)
    assert not any(tag in page for tag in ("<script", "<img", "<b>Done"))
    assert len(events.splitlines()) == result.state.events + 1
    steps = [step.get("role", step["step"]) for step in json.loads(trajectory)["steps"]]
    assert steps == ["system", "user", "assistant", "tool", "assistant", "attempt"]
    command("export", result.session, "--output", output := str(tmp_path / "out.jsonl"))
    assert Path(output).read_text() == events
    assert "File exists" in command("export", result.session, "--output", output)


@pytest.fixture
def stored(home):
    """Sessions that earlier commits wrote. They are never written anew: users have such logs too."""
    shutil.copytree(Path(__file__).parent / "format1", home / "sessions")


def test_a_stored_session_of_format_1_still_resumes(stored, project):
    """It ran out of calls at a gateway, after one call of a tool that its caller had brought."""

    def word() -> str:
        raise AssertionError("Its output is in the log.")

    options = {"workspace": project({"a.txt": "old\n", "b.txt": ""}), "max_calls": 4}
    with pytest.raises(UsageError, match="had tools"):
        nbsolve.resume("renewal", **options)
    with ScriptedModel([WRITE, "Done."]) as server:
        providers = {"openai-compatible": {"base_url": server.url}}
        with pytest.raises(UsageError, match="no longer set"):
            nbsolve.resume("renewal", tools=[word], providers=providers, **options)
        result = nbsolve.resume("renewal", tools=[word], base_url=server.url, **options)
    outputs = [each["content"] for each in server.requests[0]["messages"] if each["role"] == "tool"]
    assert (result.status, result.calls, outputs[0]) == ("verified", 4, "new")


def test_a_stored_session_of_format_1_still_opens(stored, command):
    """Only its last record has a checksum, as in a log that an older nbsolve began."""
    assert [row["status"] for row in command("sessions")] == ["out_of_budget", "verified"]
    shown = command("show", "area")
    assert (shown["status"], shown["standing"]["status"]) == ("verified", "stale")
    assert "+import math" in shown["diff"]
    assert "import math" in nbsolve.session("area").export()


def test_the_magics_name_fork_export_and_cache(kernel, project):
    kernel.run("totals = [1, 2]")
    kernel.run("print(total)")
    assert kernel.solve("%solve --name typo")["name"] == "typo"
    assert "rests on a kernel" in kernel.run("%nbsolve show typo").html
    for line in ("fork --name copy", "rename again", "export typo --output page.html", "delete typo"):
        assert not kernel.run(f"%nbsolve {line}").error
    assert "totals" in (project() / "page.html").read_text()
    assert "[again]" in kernel.run("%nbsolve sessions --match again").text
    with ScriptedModel(["Two numbers."]) as server:
        ask = f"%ask what is in totals --cache --model openai-compatible:m --base-url {server.url}"
        assert ["From the cache" in kernel.run(ask).html for _ in range(2)] == [False, True]


def test_showing_and_applying_load_nothing_that_a_run_needs(solve):
    code = (
        "import sys; from nbsolve.cli import main\n"
        "assert [main([command, sys.argv[1]]) for command in ('show', 'apply', 'undo')] == [0, 0, 0]\n"
        "assert not {'nbsolve.agent', 'nbsolve.checks', 'nbsolve.packs'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", code, solve().session], check=True)
