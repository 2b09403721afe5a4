import subprocess

import pytest

import nbsolve
from nbsolve.benchmark.suites import open_suite
from suites import ADD, committed, write_suite


def laid(problem, root):
    problem.lay(root)
    return {
        path.relative_to(root).as_posix(): path.read_bytes() for path in root.rglob("*") if path.is_file()
    }


def test_defaults_and_common_files_lie_under_a_tasks_own(tmp_path):
    common = {"sums.py": "shadowed", "run.sh": "#!/bin/sh\n", "__pycache__/sums.pyc": "stale"}
    settings = b'\xef\xbb\xbf[defaults]\r\ngoal = "other"\r\nmax_calls = 3\r\n'
    [problem] = open_suite(write_suite(tmp_path / "s", settings, add=ADD, common=common)).problems
    assert (problem.id, problem.goal, problem.options) == ("add", "fix add", {"max_calls": 3})
    files = laid(problem, tmp_path / "copy")
    assert sorted(files) == ["check.py", "run.sh", "sums.py"] and b"a - b" in files["sums.py"]
    assert (tmp_path / "copy/run.sh").stat().st_mode & 0o100


def test_hidden_checks_are_spelt_for_any_folder(tmp_path):
    task = """hidden = ["test_more.py", "pack:check data={hidden}/test_more.py"]"""
    [problem] = open_suite(write_suite(tmp_path / "s", add=ADD | {"task.toml": task})).problems
    folder = tmp_path / "with space"
    assert problem.hidden_checks(folder) == [
        f"{folder}/test_more.py",
        f"pack:check data='{folder}'/test_more.py",
    ]


def test_a_commit_gives_its_files_and_no_history_and_is_pinned(tmp_path):
    committed(repository := tmp_path / "repository", {"code.py": "faulty"}, {"code.py": "fixed"})
    task = 'check = "true"\nrepository = "../repository"\ncommit = "HEAD^"'
    files = {"task.toml": task, "start/test.py": "new", "reference/code.py": "fixed"}
    [problem] = open_suite(write_suite(tmp_path / "s", one=files)).problems
    committed(repository, {"code.py": "later"})
    assert laid(problem, tmp_path / "copy") == {"code.py": b"faulty", "test.py": b"new"}
    assert subprocess.check_output(["git", "-C", repository, "status", "--porcelain"]) == b""
    assert open_suite(tmp_path / "s").problems[0].digest != problem.digest


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"task.toml": 'check = "x"\nsandbox = "none"'}, "sandbox: there is no such key"),
        ({"task.toml": 'check = "x"\ndifficulty = "dire"'}, "difficulty: Input should be"),
        ({"task.toml": 'check = "x"\nfails_with = "("'}, "fails_with: Input should be a valid regular"),
        ({"task.toml": 'check = "x"\ntimeout = nan'}, "timeout"),
        ({"task.toml": 'check = "x"\n[wrong]\nmemo = "y"'}, "no files in wrong/memo/"),
        ({"task.toml": 'check = "x"\ncommit = "abc"'}, "go together"),
        ({"task.toml": 'check = "x"\nhidden = "y"\ncommit = "abc"\nrepository = "."'}, "has no commit abc"),
        ({"task.toml": 'hidden = "check.py"'}, "there is no hidden/check.py"),
        ({"task.toml": 'check = "pytest {hidden}"'}, "only for hidden checks"),
        ({"task.toml": 'check = "x"'}, "no hidden check uses the files"),
        ({"../other/start/sums.py": ""}, "other has a start/, but no task.toml"),
        ({"../suite.toml": '[policies.mine]\nagainst = "nope"'}, "which is no other policy"),
        ({"task.toml": "goal = "}, "cannot be read"),
        ({"task.toml": ""}, "no check"),
        ({"task.toml": None}, "is not a suite"),
        ({"reference/sums.py": None}, "no files in reference/"),
    ],
)
def test_a_faulty_suite_is_refused_with_the_cause(tmp_path, changes, said):
    with pytest.raises(nbsolve.UsageError, match=said):
        nbsolve.bench(write_suite(tmp_path, add=ADD | changes))


def test_a_link_cannot_bring_in_a_file_from_outside(tmp_path):
    suite = write_suite(tmp_path / "s", add=ADD)
    (tmp_path / "private").write_text("mine")
    (suite / "add/start/notes").symlink_to(tmp_path / "private")
    with pytest.raises(nbsolve.UsageError, match="a link to a file in the suite"):
        nbsolve.bench(suite)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"task": "nope"}, "has no task nope"),
        ({"policy": "nope"}, "--policy is one of"),
        ({"policy": "reviewer"}, "needs a model that can use tools"),
        ({"policy": "gate", "ablate": True}, "not both"),
        ({"python": "nowhere"}, "no Python at nowhere"),
        ({"repeats": 0}, "--repeats"),
        ({"repeats": 10**9}, "at most"),
        ({"max_calls": -1}, "positive"),
        ({"backend": "c"}, "only for a suite of kernels"),
        ({"apply": True}, "bench takes no apply"),
        ({"model": ["none", "nobody:x"]}, "nobody"),
        ({"out": "add"}, "holds other things"),
    ],
)
def test_wrong_options_are_refused_before_any_trial(tmp_path, monkeypatch, home, options, said):
    monkeypatch.chdir(write_suite(tmp_path, add=ADD))
    with pytest.raises(nbsolve.UsageError, match=said):
        nbsolve.bench(".", **options)
    assert not (home / "bench").exists()
