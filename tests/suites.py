"""Suites for tests of `bench`."""

import subprocess
from textwrap import dedent

RIGHT, MEMORISED = "def add(a, b):\n    return a + b\n", "def add(a, b):\n    return 3\n"
ADD = {
    "task.toml": """
        goal = "fix add"
        edit = "sums.py"
        check = "python check.py"
        hidden = "{hidden}/test_more.py"
        difficulty = "easy"
        fails_with = '-1 == 3'
    """,
    "start/sums.py": "def add(a, b):\n    return a - b\n",
    "start/check.py": "from sums import add\nassert add(1, 2) == 3\n",
    "reference/sums.py": RIGHT,
    "hidden/test_more.py": "from sums import add\ndef test_more():\n    assert add(5, 2) == 7\n",
}


def write_suite(folder, settings="", **tasks):
    """Each task is its files. One whose text is None is left out."""
    files = {f"{task}/{name}": text for task, own in tasks.items() for name, text in own.items()}
    for name, text in {"suite.toml": settings, **files}.items():
        if text is not None:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(text if isinstance(text, bytes) else dedent(text).encode())
    return folder


def committed(repository, *versions):
    """Each version is the files that one commit writes. Gives the last commit's id."""

    def git(*words):
        identity = ["-c", "user.name=a", "-c", "user.email=a@example.com"]
        return subprocess.check_output(["git", "-C", repository, *identity, *words], text=True).strip()

    repository.mkdir(exist_ok=True)
    git("init", "-q")
    for files in versions:
        for name, text in files.items():
            (repository / name).parent.mkdir(exist_ok=True)
            (repository / name).write_text(dedent(text))
        git("add", ".")
        git("commit", "-qm", "A change")
    return git("rev-parse", "HEAD")


def fenced(code):
    return f"```python\n{code}```"
