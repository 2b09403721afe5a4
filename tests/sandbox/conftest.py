import os
import sys
import textwrap
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from e2b_service import Service
from nbsolve.errors import UsageError
from nbsolve.sandbox import Policy, Python, Sandbox, detect

LOCAL = ["bubblewrap", "landlock"]
PODMAN, E2B = (pytest.param(name, marks=pytest.mark.slow) for name in ("podman", "e2b"))


@dataclass
class Box:
    """A sandbox, its private folder, a project that it may read and a folder that it may not."""

    sandbox: Sandbox
    root: Path
    python: Python = field(default_factory=Python.current)

    def __post_init__(self):
        self.private, self.project, self.outside = (self.root / name for name in ("w", "project", "outside"))
        for folder in (self.private, self.project, self.outside):
            folder.mkdir()

    def put(self, *names):
        for name in names:
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text("content\n")
        return [self.root / name for name in names]

    def policy(self, runtime=(), **options):
        options.setdefault("read", (self.project,))
        python = () if self.sandbox.foreign else self.python.runtime
        return Policy(self.private, runtime=(*python, *runtime), **options)

    def run(self, argv, policy=None, seconds=120, **options):
        return self.sandbox.run(argv, policy or self.policy(), cwd=self.private, seconds=seconds, **options)

    def shell(self, script, *arguments, **options):
        return self.run(["bash", "-c", script, "bash", *arguments], **options)

    def script(self, source, *arguments, **options):
        (self.private / "script.py").write_text(textwrap.dedent(source))
        return self.run([sys.executable, "script.py", *arguments], **options)

    def readable(self, paths, policy=None):
        done = self.shell('for p; do cat "$p" &> /dev/null && echo "$p"; done; true', *paths, policy=policy)
        assert done.code == 0, done.output
        return [Path(line) for line in done.output.splitlines()]


@pytest.fixture
def e2b(monkeypatch):
    if os.getuid():
        pytest.skip("The stand-in for E2B needs root")
    with Service() as service:
        for name, value in service.environment.items():
            monkeypatch.setenv(name, value)
        yield service
        assert all(machine.killed.wait(60) for machine in service.running)


@pytest.fixture
def make_box(tmp_path_factory, request):
    def make(sandbox):
        if sandbox == "e2b":
            request.getfixturevalue("e2b")
        try:
            sandbox = detect(sandbox) if isinstance(sandbox, str) else sandbox
        except UsageError as error:
            pytest.skip(str(error))
        return Box(sandbox, tmp_path_factory.mktemp("b"))  # short: a socket's path holds 107 bytes

    return make


@pytest.fixture(params=[*LOCAL, PODMAN, E2B])
def box(request, make_box):
    return make_box(request.param)


@pytest.fixture(params=LOCAL)
def quick_box(request, make_box):
    """For code that all back ends share, which the slow ones would only repeat."""
    return make_box(request.param)


@pytest.fixture(params=[*LOCAL, PODMAN])
def near_box(request, make_box):
    """One that has this machine's own files, and not copies."""
    return make_box(request.param)


@pytest.fixture(params=[*LOCAL, PODMAN, E2B, "none"])
def any_box(request, make_box):
    return make_box(request.param)
