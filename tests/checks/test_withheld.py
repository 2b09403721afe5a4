"""What stays here when trials run on another machine."""

from nbsolve.checks.withheld import withheld
from nbsolve.task import Task


def kept(root, read=(), edit=(".",)):
    task = Task("", root, edit=edit, read=tuple((root / name).resolve() for name in read))
    return {path.relative_to(root).as_posix() for path in withheld(task, (*task.read, root))}


def test_what_git_ignores_stays_unless_it_is_named(project):
    names = ("a.py", "src/local.py", "keep.log", "x.log", "data/a/1.csv", "data/a/2.log", "data/b.csv", "own")
    rules = {".gitignore": "data/\n*.log\n!keep.log\nlink\n", "src/.gitignore": "local.py"}
    root = project({**dict.fromkeys(names, ""), **rules, ".git/info/exclude": "own", "env/pyvenv.cfg": ""})
    (root / "link").symlink_to("src")
    always = {"x.log", "own", "env"}
    assert kept(root) == kept(root, ["."], ["src"]) == {*always, "data", "src/local.py"}
    assert kept(root, ["data"], ["src/local.py"]) == always
    assert kept(root, ["data/a/1.csv"]) == {*always, "data/a/2.log", "data/b.csv", "src/local.py"}


def test_the_rules_of_repositories_above_and_in_a_read_folder_count(project):
    files = ("app/x.log", "data/1.csv", "data/lib/.git/HEAD", "data/lib/own", "data/lib/b.py", ".git/HEAD")
    rules = {".gitignore": "*.log", "data/.gitignore": "*", "data/lib/.gitignore": "own"}
    root = project({**dict.fromkeys(files, ""), **rules})
    task = Task("", root / "app", read=(root / "data",))
    assert withheld(task, (*task.read, task.root)) == {root / "app/x.log", root / "data/lib/own"}
