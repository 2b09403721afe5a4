"""Each parser that nbsolve has of its own, on seeded noise: it gives a value or one of nbsolve's errors."""

import json
import random
import re
import shutil
from contextlib import suppress
from pathlib import Path

import nbsolve
from nbsolve.agent.actions import blocks_of, calls_of
from nbsolve.benchmark.loaders.records import records
from nbsolve.cli.options import Help, parse_magic
from nbsolve.errors import NbsolveError
from nbsolve.models import Message
from nbsolve.packs.checking import check_for
from nbsolve.packs.cpp.diagnostics import parsed
from nbsolve.packs.finding import installed
from nbsolve.packs.pages import Page
from nbsolve.store import Store
from nbsolve.strategies.grafts.definitions import into_module
from nbsolve.syntax import as_python, lines_of
from nbsolve.task import Task
from nbsolve.workspace.ignore import Ignored
from nbsolve.workspace.script import NotebookFile

SEEDS = range(150)
ODD = [*" \n\r\t\x0c\0\\'\"`=-~*[]{}#é“”\xa0\u2028\ufeff\udc80", "  ", "1", "9" * 5000]
STORED = Path(__file__).parent / "store" / "format1"


def noise(*pieces, most=12):
    """Mostly of the parser's own pieces, so that it gets past the start."""
    for seed in SEEDS:
        rng = random.Random(seed)
        yield "".join(rng.choice(pieces if rng.random() < 0.8 else ODD) for _ in range(rng.randint(1, most)))


def accepted(parse, texts):
    found = []
    for text in texts:
        with suppress(NbsolveError, Help):
            found.append(parse(text))
    assert found
    return found


def test_a_magics_line():
    pieces = [
        " --check ",
        " --edit ",
        " --max-calls ",
        " --backend ",
        "f(x)",
        "fix",
        " ",
        "show ",
        "-h",
        "'a b'",
    ]
    for command in ("solve", "tune", "nbsolve"):
        accepted(
            lambda line, command=command: parse_magic(command, line, False), ["sessions", *noise(*pieces)]
        )


def test_a_value_in_single_quotes_reaches_a_magic_whole():
    for value in noise("a", " ", "--edit", "\\ ", '\\"'):
        value = "x" + value.replace("'", "")
        assert parse_magic("solve", f"it's --check '{value}'", False).check == [value]


def test_a_reply():
    pieces = [
        "```",
        "```action\n",
        "```python\n",
        "\n```\n",
        '{"tool": ',
        '"read"',
        "}",
        "[" * 2000,
        "<think>",
    ]
    for text in noise(*pieces, "</think>", '[["tool", 1]]'):
        assert all(block.endswith("\n") for block in blocks_of(text))
        for call in calls_of(Message("assistant", text)):
            assert not call.name or isinstance(json.loads(call.arguments), dict)


def test_an_action_keeps_any_text():
    for text in noise("```", "\n```\n", "```action\n", "</think>"):
        [call] = calls_of(
            Message("assistant", f"```action\n{json.dumps({'tool': 'write', 'text': text})}\n```")
        )
        assert json.loads(call.arguments) == {"text": text}


def test_a_block_for_a_module():
    source = "import a\nX = 1\nclass C:\n\tdef f(self):\n\t\treturn 1\n\x0c\ndef g(): return 2"
    lines = [
        "def f(self):\n",
        "def g():\n",
        "class C:\n",
        "    return 3\n",
        "    def f(self): pass\n",
        "X = 2\n",
    ]
    blocks = noise(*lines, "import b\n", "@d\n", "-X = 1\n", "+X = 3\n", "@@ -1 +1 @@\n", "C = 1\n", most=6)
    assert all(accepted(lambda block: into_module(source, [block], ""), blocks))


def test_a_cell_with_magics():
    for source in noise("%time ", "%%time\n", "!ls", "x = ", "(", ")", "\n", "a?", "if a:\n ", "%"):
        with suppress(ValueError):  # for what is no text to Python
            assert len(lines_of(as_python(source))) <= len(lines_of(source))


def test_a_notebook_as_a_script():
    file = NotebookFile.decode("a.ipynb", None)

    def saved(text):
        text = file.conformed(f"# %% [new] code\n{text}")
        written = NotebookFile.decode("a.ipynb", file.encode(text))
        assert [cell.source for cell in written.notebook.cells] == [cell.source for cell in file.cells(text)]

    accepted(
        saved, noise("# %% [new] code\n", "# %% [0] raw\n", "#", "\n", "x", ";base64,<data 000000000000>")
    )


def test_a_check(project):
    root = project({"a.py": "", "a.cpp": "", "a.xml": "", "a.csv": ""})
    packs, task = installed(root), Task("", root, (".",))
    names = [f"{pack.name}:{name} " for pack in packs if not pack.problem() for name in pack.checks]
    keys = [
        "model",
        "controller",
        "trajectory",
        "sources",
        "expect",
        "args",
        "seeds",
        "script",
        "target",
        "flags",
    ]
    settings = noise(
        *(f" {key}=" for key in keys), "a.py", "a.py:f", "a.cpp", "a.xml", "a.csv", ",", "..", most=8
    )
    rng = random.Random(0)
    specs = [rng.choice(names) + each for each in settings]
    commands = noise("cd ", " && ", "python ", "pytest ", "a.py", "A=1 ", "-m ", "~/")
    accepted(lambda spec: check_for(spec, task, packs), [*specs, *commands])


def test_a_page():
    pieces = [
        "\n---\n",
        "\ndescription: ",
        "\nwhen: ",
        "[a",
        "&a ",
        "!!int ",
        "!!timestamp ",
        "$1",
        "$@",
        "```\n",
    ]

    def read(text):
        page = Page.of(Path("a.md"), f"---\ndescription: {text}\n---\n{text}")
        return page.description, page.fits("goal"), page.filled("a", text)

    accepted(read, noise(*pieces, "!!bool ", "? ", ": "))


def test_files_of_lines(tmp_path):
    def saved(text):
        (path := tmp_path / "file").write_bytes(text.encode(errors="surrogateescape"))
        return path

    patterns = noise("!", "/", "**", "[a-", "]", "a", "\n", "\\")
    assert any(Ignored().entering(saved(text), "").matches("a/a") for text in list(patterns))
    accepted(lambda text: records(saved(text), ["a"]), noise('{"a": ""}', "\n", "[", "]", ",", most=4))


def test_a_compilers_output():
    pieces = [
        "a.cpp:1:2: error: x\n",
        'fix-it:"a.cpp":{1:1-1:2}:"',
        '"\n',
        "a.cpp:",
        ": note: ",
        "\\x",
        "\\9",
        "\n",
    ]
    assert any(accepted(parsed, noise(*pieces)))


def test_a_damaged_log(home):
    shutil.copytree(STORED, home / "sessions")
    logs = {log: log.read_bytes() for log in sorted((home / "sessions").glob("*/log.jsonl"))}
    damage = [b"", b"\n", b"\0", b"\xff", b"null", b"[" * 5000, b"1e999", b'""', b"[]", b"{}", b"\r", b"x"]

    def opened(seed):
        rng = random.Random(seed)
        log, content = rng.choice(list(logs.items()))
        # Half of the time one whole value goes, so that the line is still JSON.
        spans = [found.span() for found in re.finditer(rb'"(?:[^"\\]|\\.)*"|[\d.]+|null|\[\]|\{\}', content)]
        at = rng.randrange(len(content))
        start, end = rng.choice([rng.choice(spans), (at, at + rng.choice([0, 1, 500]))])
        log.write_bytes(content[:start] + rng.choice(damage) + content[end:])
        try:
            Store(home).summaries()
            result = nbsolve.session(log.parent.name)
            return repr(result), result.to_dict()
        finally:
            log.write_bytes(content)
            log.with_name("summary.json").unlink(missing_ok=True)

    accepted(opened, SEEDS)
