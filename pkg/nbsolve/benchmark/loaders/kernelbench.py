"""KernelBench's problems, for `tune`. Its own proof judges a kernel, since KernelBench's check is the weaker."""

from pathlib import Path

from nbsolve.benchmark.problem import Problem, Suite

_FILE = "problem.py"


def load(folder: Path) -> Suite:
    levels = folder / "KernelBench" if (folder / "KernelBench").is_dir() else folder
    problems = [
        Problem(
            f"{path.parent.name}/{path.stem}",
            kind="kernel",
            difficulty="hard",
            edit=[_FILE],
            options={"max_calls": 4},
            start={_FILE: path.read_bytes()},
        )
        for path in sorted(levels.glob("level*/*.py"))
    ]
    return Suite("kernelbench", "KernelBench: PyTorch modules to write verified kernels for.", problems)
