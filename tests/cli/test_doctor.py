"""`nbsolve doctor`, on a healthy install and with one thing wrong at a time."""

import json
import shutil

import pytest

from jupyter import ENABLING
from nbsolve.cli import main
from nbsolve.sandbox.rules import VARIABLE
from scripted import Raw, ScriptedModel


@pytest.fixture
def doctor(capsys, monkeypatch, tmp_path):
    shutil.copy(ENABLING, tmp_path / "jupyter_server_config.json")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("JUPYTER_CONFIG_DIR", str(tmp_path))
    monkeypatch.setenv("JUPYTER_PREFER_ENV_PATH", "0")

    def examined(*options):
        code = main(["doctor", "--json", *options])
        printed = capsys.readouterr()
        report = json.loads(printed.out)
        assert code == (0 if report["ok"] else 1)
        examined.progress = printed.err
        examined.problems = {row["name"] for row in report["findings"] if row["state"] == "problem"}
        assert report["ok"] == (not examined.problems)
        return {row["name"]: row for row in report["findings"]}

    return examined


def test_a_healthy_install_with_no_model(doctor, capsys):
    found = doctor()
    assert not doctor.problems
    assert found["model"]["state"] == "note" and "NBSOLVE_MODEL" in found["model"]["mend"]
    healthy = ("sandbox", "C compiler", "extra operator", "server extension", "lab extension")
    assert {found[name]["state"] for name in healthy} == {"ok"}
    assert main(["doctor"]) == 0 and "ok       sandbox" in capsys.readouterr().out


def test_a_model_gets_one_announced_request_and_its_key_is_never_shown(doctor, monkeypatch):
    monkeypatch.setenv("NBSOLVE_API_KEY", "sk-planted-0123456789")
    refusal = Raw(['{"error": {"message": "bad key sk-planted-0123456789"}}'], 401, "application/json")
    with ScriptedModel(["OK", refusal]) as model:
        options = ("--model", "openai-compatible:any", "--base-url", model.url)
        assert doctor(*options, "--offline")["model"]["state"] == "ok" and not model.requests
        assert "answered" in doctor(*options)["model"]["detail"]
        assert len(model.requests) == 1 and "one short request" in doctor.progress
        assert "planted" not in json.dumps(doctor(*options)) and doctor.problems == {"model"}


def test_each_fault_is_named_with_its_remedy(doctor, monkeypatch, tmp_path):
    (tmp_path / "jupyter_server_config.json").write_text(
        '{"ServerApp": {"jpserver_extensions": {"nbsolve.server": false}}}'
    )
    (tmp_path / "labconfig").mkdir()
    (tmp_path / "labconfig" / "page_config.json").write_text('{"disabledExtensions": {"nbsolve": true}}')
    monkeypatch.setenv("CC", "gcc -nostdinc")
    monkeypatch.setenv("CXX", "no-such-compiler")
    found = doctor("--model", "nobody:any")
    assert doctor.problems == {"model", "C compiler", "C++ compiler", "server extension", "lab extension"}
    assert "math.h" in found["C compiler"]["detail"] and "nobody" in found["model"]["detail"]
    assert "extension enable" in found["server extension"]["mend"]
    assert "labextension enable" in found["lab extension"]["mend"]


def test_it_says_why_there_is_no_sandbox(doctor, monkeypatch):
    monkeypatch.setenv(VARIABLE, json.dumps({"version": 1, "rules": {"back_ends": ["none"]}}))
    found = doctor()["sandbox"]
    assert found["state"] == "problem" and "No landlock: the server's admin" in found["detail"]
    assert "Ask the server's admin" in found["mend"]


def test_a_broken_settings_file_stops_no_other_examination(doctor, home):
    (home / "settings.toml").write_text("model = \n")
    found = doctor()
    assert "settings.toml" in found["model"]["detail"] and found["lab extension"]["state"] == "ok"


def test_a_kernel_whose_server_has_no_nbsolve_is_told_so(doctor, monkeypatch):
    monkeypatch.setenv("JPY_SESSION_NAME", "a.ipynb")
    found = doctor()["server extension"]
    assert found["state"] == "note" and "no panel" in found["detail"] and "pip install" in found["mend"]
