"""Suites for tests of `bench`."""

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


def fenced(code):
    return f"```python\n{code}```"
