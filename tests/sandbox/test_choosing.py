"""Containers and E2B are used only when the user names them, and may."""

import json

import pytest

import nbsolve
from nbsolve.errors import UsageError
from nbsolve.sandbox import detect
from nbsolve.sandbox.detection import survey
from nbsolve.sandbox.rules import VARIABLE


@pytest.fixture(autouse=True)
def _account(monkeypatch):
    monkeypatch.setenv("E2B_API_KEY", "planted")


def test_they_are_never_a_default_nor_an_untrusted_projects_choice(project):
    assert not {"podman", "docker", "e2b"} & dict(survey()).keys()
    root = project({"nbsolve.toml": 'sandbox = "e2b"', "a.py": ""})
    assert nbsolve.inspect("fix it", workspace=root).sandbox == detect().name


def test_a_plan_says_what_is_uploaded_and_starts_no_machine(project, e2b):
    plan = nbsolve.inspect(
        "fix it", workspace=project({"a.py": ""}), sandbox="e2b:mine", python="/opt/python"
    )
    assert plan.sandbox == "e2b:mine" and "uploaded" in plan.sandbox_gaps[0]
    assert not e2b.machines


@pytest.mark.parametrize("name", ["podman:", "docker:--privileged", "e2b:a b", "bubblewrap:image"])
def test_a_malformed_name(name):
    with pytest.raises(UsageError, match="Unknown sandbox"):
        detect(name)


def test_what_is_missing_is_named(monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("E2B_API_KEY")
    for name, cause in {"docker:image": "docker is not installed", "e2b": "E2B_API_KEY is not set"}.items():
        with pytest.raises(UsageError, match=cause):
            detect(name)


@pytest.mark.parametrize("rules", [{"back_ends": ["bubblewrap"]}, {"network": False}])
def test_an_admin_can_keep_code_on_the_machine(monkeypatch, rules):
    monkeypatch.setenv(VARIABLE, json.dumps({"version": 1, "rules": rules}))
    with pytest.raises(UsageError, match="admin"):
        detect("e2b:mine")
