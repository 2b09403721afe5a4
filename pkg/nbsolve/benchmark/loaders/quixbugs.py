"""QuixBugs' Python programs. It has one set of tests, so every other case is visible, and all are hidden."""

import ast
import json
from pathlib import Path

from nbsolve.benchmark.problem import Problem, Suite
from nbsolve.decoding import read_text
from nbsolve.errors import UsageError


def load(folder: Path) -> Suite:
    names = [path.stem.removeprefix("test_") for path in sorted(folder.glob("python_testcases/test_*.py"))]
    try:
        problems = [_problem(folder, name) for name in names]
    except (OSError, ValueError, SyntaxError) as error:
        raise UsageError(f"{folder} is not a whole checkout of QuixBugs: {error}") from None
    description = (
        "QuixBugs: programs with a one-line bug, judged by all their tests, of which half are visible."
    )
    return Suite("quixbugs", description, problems)


def _problem(folder: Path, name: str) -> Problem:
    program, test = f"{name}.py", f"test_{name}.py"
    start = {program: (folder / "python_programs" / program).read_bytes(), test: _tests(folder, name, 2)}
    if b"from node import" in start[test]:
        start["node.py"] = (folder / "python_testcases" / "node.py").read_bytes()
    return Problem(
        name,
        f"Fix the bug in {name}.",
        difficulty="easy",
        edit=[program],
        check=[f"pytest {test}"],
        hidden=["test_whole.py"],
        options={"trial_timeout": 10},
        start=start,
        reference={program: (folder / "correct_python_programs" / program).read_bytes()},
        held_back={"test_whole.py": _tests(folder, name, 1)},
    )


def _tests(folder: Path, name: str, step: int) -> bytes:
    """The project's test file, with every `step`th case, and with no need of the project's layout."""
    module = ast.parse((folder / "python_testcases" / f"test_{name}.py").read_bytes())
    data, cases = folder / "json_testcases" / f"{name}.json", []
    if data.exists():
        cases = [json.loads(line) for line in read_text(data).split("\n") if line.strip()]
    tests = [
        node for node in module.body if isinstance(node, ast.FunctionDef) and node.name.startswith("test")
    ]
    module.body = [node for node in module.body if node not in tests or node in tests[::step]]
    return f"{ast.unparse(_Alone(name, cases[::step]).generic_visit(module))}\n".encode()


class _Alone(ast.NodeTransformer):
    def __init__(self, name: str, cases: list[object]) -> None:
        self._stand_ins = {
            "from load_testdata import": None,
            "if pytest.use_correct:": ast.parse(f"from {name} import {name}").body[0],
            f"testdata = load_json_testcases({name}.__name__)": ast.parse(f"testdata = {cases!r}").body[0],
        }

    def visit(self, node: ast.AST) -> ast.AST | None:
        text = ast.unparse(node) if isinstance(node, ast.stmt | ast.Attribute) else ""
        if text == "pytest.run_slow":
            return ast.Constant(False)
        for start, stand_in in self._stand_ins.items():
            if text.startswith(start):
                return stand_in
        return self.generic_visit(node)
