import json
import subprocess

import nbsolve
from hosted import AREA, ENDLESS, NBSOLVE, NOISY, ONE, TWO, TYPO, install, writes
from scripted import ScriptedModel


def streamed(root, *words):
    done = subprocess.run([*NBSOLVE, *words, "--events"], cwd=root, capture_output=True, text=True)
    return done, [json.loads(line) for line in done.stdout.splitlines()]


def test_each_event_is_a_line_and_the_result_is_the_last(project, home):
    install(home, NOISY)
    done, (*events, result) = streamed(project(TYPO), "solve", "--check", AREA, "--style", "terse", "--apply")
    logged = nbsolve.session(result["session"]).log.events()
    assert [(each["index"], each["kind"], each["data"]) for each in events] == [
        (index, each.kind, each.data) for index, each in enumerate(logged)
    ]
    assert (done.returncode, result["kind"], result["status"]) == (0, "result", "verified")
    assert result["diff"] in [each["diff"] for each in events] and events[-1]["kind"] == "applied"
    assert "Verified" in done.stderr and "stray while loading" in done.stderr


def test_an_answer_streams_only_what_it_adds_and_an_edit_has_its_diff(project):
    root = project(ONE)
    with ScriptedModel([writes("value = 22\n"), "Done."]) as model:
        served = ["--model", "openai-compatible:any", "--base-url", model.url]
        done, first = streamed(root, "solve", "--check", TWO, "--mode", "ask", *served)
        assert (done.returncode, first[-1]["status"]) == (1, "needs_input")
        assert "+value = 22" in next(each["diff"] for each in first if each["kind"] == "tool")
        _, second = streamed(root, "answer", first[-1]["session"], "yes")
    assert (second[0]["kind"], second[0]["index"]) == ("answer", first[-2]["index"] + 1)
    assert second[-1]["status"] == "verified"


def test_a_task_that_nobody_reads_is_cancelled(project):
    words = [*NBSOLVE, "solve", "--check", ENDLESS, "--events"]
    with subprocess.Popen(words, cwd=project(ONE), stdout=subprocess.PIPE) as process:
        process.stdout.close()
    assert [each.status for each in nbsolve.sessions()] == ["cancelled"]
