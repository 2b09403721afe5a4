"""What a person reads while a model works, and afterwards."""

import io

import nbsolve
from nbsolve import views
from nbsolve.cli.outcome import Progress
from nbsolve.events import State
from nbsolve.hosts.timeline import worded
from scripted import ScriptedModel


def test_a_models_words_and_calls_read_as_text_and_apply_names_its_files(project):
    root = project({"a.py": "x = 1\n", "b.py": ""})
    script = [
        ["It is in a.py.", {"tool": "read", "arguments": {"path": "absent.py"}}],
        {"tool": "write", "arguments": {"path": "c.py", "text": "y = 1\nz = 2\n"}},
        "Done.",
    ]
    with ScriptedModel(script) as server:
        result = nbsolve.solve("add c.py", workspace=root, model="openai-compatible:m", base_url=server.url)
    lines = {line["text"]: line["tone"] for line in (worded(event, 0) for event in result.log.events())}
    assert any(text.startswith("The model: It is in a.py. (") for text in lines)
    assert [tone for text, tone in lines.items() if text.startswith("read absent.py (refused: ")] == ["bad"]
    assert lines["write c.py · y = 1 z = 2"] == "neutral"
    assert "writes it to c.py." in repr(result)
    result.apply()
    assert "imported c.py runs the old code until you restart it" in views.text(result.state, "%nbsolve")
    assert "restart" not in repr(result)


def test_a_stage_is_told_once():
    record = {"name": "1. a", "status": "failed", "summary": "1. a (failed): Nothing was found"}
    state = State("s", steps=["1. a (started): Go", "A try: fails", record["summary"]], stages={"a": record})
    assert views.words.recent(state) == ["A try: fails"]
    Progress(terminal := io.StringIO())(state, record["summary"], None)
    assert terminal.getvalue().count("Nothing was found") == 1


def test_a_far_roofline_does_not_flatten_the_trials_and_noisy_times_are_called_so():
    def drawn(copy):
        trial = {"speedup": 3, "eager": 3, "copy": copy, "origin": "lowering", "summary": ""}
        return views.figure(State("s", trials=[trial]))["layout"]["yaxis"]["range"][1]

    assert 6 < drawn(0.5) < 7 and 3 < drawn(0.01) < 4
    for noise, count in ((0.8, 1), (0.02, 0)):
        found = {"best": {"noise": noise}, "refusal": "", "notes": []}
        assert len(views.tuning.remarks(State("s", findings=found))) == count
