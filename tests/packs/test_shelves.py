"""Skills, prompt templates, guidance and workflows."""

import json

import pytest

import nbsolve
from nbsolve.packs import prompts
from scripted import ScriptedModel


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def asked(root, replies, goal="why?"):
    with ScriptedModel([*replies, "See a.py:1."]) as server:
        result = nbsolve.ask(goal, workspace=root, model="openai-compatible:m", base_url=server.url)
    return result, server.requests


def skill(name, **arguments):
    return {"tool": "skill", "arguments": {"name": name, **arguments}}


def test_the_project_comes_before_the_user_and_the_user_before_a_pack(project, home):
    write(home / "packs/mine/prompts", dict.fromkeys(["a.md", "b.md", "c.md"], "pack"))
    write(home / "prompts", dict.fromkeys(["a.md", "b.md"], "user"))
    root = project({".nbsolve/prompts/a.md": "project"})
    assert [nbsolve.inspect(f"/{name}", workspace=root).goal for name in "abc"] == ["project", "user", "pack"]


@pytest.mark.parametrize(
    ("template", "goal", "expanded"),
    [
        ("Test $1 in $2.", '/t "a b" c', "Test a b in c."),
        ("Do: $ARGUMENTS", "/t it's $2 \\1", "Do: it's $2 \\1"),
        ("It costs $5.50 or $10.", "/t more", "It costs $5.50 or $10.\n\nmore"),
        ("\ufeff---\r\ndescription: d\r\n---\r\nBody\r\n", "/t", "Body"),
        ("Test $1.", "/t a, and be quick", "Test a,.\n\nand be quick"),
        ("---\nargument-hint: [pr] [why]\n---\nSee $1, $2; $@", "/t 7", "See 7, $2; 7"),
        ("Do $ARGUMENTS\n```\nawk $1 $@\n```\n$1", "/t a", "Do a\n```\nawk $1 $@\n```\na"),
        ("```\npytest $1\n```", "/t a", "```\npytest a\n```"),
        ("unused", "/health returns 500", "/health returns 500"),
        ("unused", "/t/file.py fails", "/t/file.py fails"),
    ],
)
def test_a_template_is_filled(project, template, goal, expanded):
    root = project({".nbsolve/prompts/t.md": template.encode()})
    assert nbsolve.inspect(goal, workspace=root).goal == expanded


@pytest.mark.parametrize(
    ("front", "description"),
    [
        ("description: Use when: it rains\nname: s", "Use when: it rains"),
        ("argument-hint: [a] [b]\ndescription: 'It''s'", "It's"),
        ("description: *Bold* start\nmetadata:\n  description: inner", "*Bold* start"),
        ("description: |\n  Two\n\n  lines\n# a comment", "Two lines"),
        ("name: s", "Title"),
        ('description: d\nuser-invocable: "false"', None),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_front_matter_is_read_as_people_write_it(project, front, description, encoding):
    text = f"---\n{front}\n---\n# Title\n{'long ' * 14_000}".replace("\n", "\r\n")
    assert prompts(project({".agents/skills/s/SKILL.md": text.encode(encoding)})).get("s") == description


def test_the_skills_that_a_users_agents_share_are_found(project, tmp_path, monkeypatch):
    write(tmp_path / "me/.agents", {"skills/s/SKILL.md": "Shared"})
    monkeypatch.setenv("HOME", str(tmp_path / "me"))
    assert prompts(project()) == {}
    monkeypatch.delenv("NBSOLVE_HOME")
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    assert prompts(project()) == {"s": "Shared"}


def test_too_many_texts_are_left_out_and_stop_no_task(project):
    skills = {f".agents/skills/s{number:03}/SKILL.md": f"Skill {number}" for number in range(201)}
    root = project(
        skills | {"a.py": "x = 1\n", "AGENTS.md": "NEAR", ".agents/guidance/g.md": "far " * 20_000}
    )
    result, [request] = asked(root, [], "/s200")
    assert (result.goal, "NEAR" in str(request), "far far" in str(request)) == ("Skill 200", True, False)
    assert "first 200 of 201" in repr(result) and "g.md is left out" in repr(result)


def test_no_text_leads_to_a_secret_or_a_hidden_test(project, home):
    write(home / "skills/s", {"SKILL.md": "S", ".git/config": "PRIVATE"})
    root = project({"a.py": "x = 1\n", "test_h.py": "", ".env": "PRIVATE=1"})
    assert "PRIVATE" not in json.dumps(asked(root, [skill("s", file=".git/config")])[1])
    for name, target in [("prompts/p.md", "test_h.py"), ("workflows/w.toml", ".env")]:
        (root / ".agents" / name).parent.mkdir(parents=True)
        (root / ".agents" / name).symlink_to(root / target)
    for options in [{"goal": "/p", "hidden": "test_h.py"}, {"goal": "x", "stages": "w"}]:
        with pytest.raises(nbsolve.UsageError, match="no model may read"):
            nbsolve.inspect(workspace=root, **options)


def test_skills_are_loaded_on_demand_and_some_are_for_users_only(project, tmp_path):
    (tmp_path / "private.txt").write_text("PRIVATE")
    root = project(
        {
            "a.py": "x = 1\n",
            ".agents/skills/units/SKILL.md": "---\nname: units\ndescription: >\n  Our\n  units\n---\nRADIANS",
            ".agents/skills/units/more.md": "METRES",
            ".nbsolve/skills/ship/SKILL.md": "---\ndisable-model-invocation: true\n---\nSHIP $1",
            ".nbsolve/skills/torn/SKILL.md": b"\0\1",
        }
    )
    outside = str(tmp_path / "private.txt")
    calls = [skill("units"), skill("units", file="more.md"), skill("ship"), skill("units", file=outside)]
    result, requests = asked(root, calls)
    first = json.dumps(requests[0])
    assert "units: Our units" in first and "RADIANS" not in first and "SHIP" not in first
    told = [request["messages"][-1]["content"] for request in requests[1:]]
    assert told[:2] == ["RADIANS", "METRES"] and all(text.startswith("Error") for text in told[2:])
    assert "torn/SKILL.md is left out" in repr(result)
    assert nbsolve.inspect("/ship it", workspace=root).goal == "SHIP $1\n\nit"


def test_guidance_goes_from_the_general_to_the_near(project, home):
    write(home, {"AGENTS.md": "USERS", "guidance/sql.md": "---\nwhen: [query, sql]\n---\nSQL"})
    files = {
        "AGENTS.md": "ROOTS",
        "src/AGENTS.md": "SOURCES",
        "docs/AGENTS.md": "DOCS",
        "src/a.py": "x = 1\n",
    }
    root = project(files | {".nbsolve/guidance/style.md": "STYLE"})
    for goal, expected in [
        ("set x", "STYLE USERS ROOTS SOURCES"),
        ("mend the Query", "SQL STYLE USERS ROOTS SOURCES"),
    ]:
        with ScriptedModel(["```python\nx = 2\n```"]) as server:
            model = {"model": "openai-compatible:m", "base_url": server.url}
            result = nbsolve.solve(goal, workspace=root, edit="src/a.py", **model)
        assert server.requests[0]["messages"][0]["content"].split("\n\n")[1:] == expected.split()
        assert "src/AGENTS.md" in result.capabilities["guidance"]["reason"]


@pytest.mark.parametrize("name", ["AGENTS.md", ".nbsolve/guidance/g.md", ".nbsolve/skills/s/SKILL.md"])
@pytest.mark.parametrize("target", ["../private.txt", ".env"])
def test_a_link_in_a_project_sends_no_other_file(project, name, target):
    root = project({"a.py": "x = 1\n"})
    (root / target).write_text("PRIVATE")
    (root / name).parent.mkdir(parents=True, exist_ok=True)
    (root / name).symlink_to(root / target)
    result, requests = asked(root, [])
    assert "PRIVATE" not in json.dumps(requests) and "is left out" in repr(result)


def test_a_workflow_is_stages_by_name(project, home):
    write(home, {"workflows/tidy.toml": '[[stages]]\nname = "sort"\ngoal = "Sort it."\n'})
    root = project({"a.py": "x = 1\n", "b.py": ""})
    with ScriptedModel(
        [{"tool": "write", "arguments": {"path": "a.py", "text": "x = 2\n"}}, "Done."]
    ) as server:
        model = {"model": "openai-compatible:m", "base_url": server.url}
        result = nbsolve.solve("tidy", workspace=root, stages="tidy", check="grep -r 'x = 2' .", **model)
    assert (result.status, result.stages[0]["name"]) == ("verified", "sort")
