import os
from textwrap import dedent

import pytest

from kernel import Kernel


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """Each test has its own sessions and settings, and no model unless it names one."""
    folder = tmp_path_factory.mktemp("home")
    for name in [name for name in os.environ if name.startswith("NBSOLVE_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("NBSOLVE_HOME", str(folder))
    monkeypatch.setenv("NBSOLVE_MODEL", "none")
    return folder


@pytest.fixture
def project(tmp_path):
    """Writes files into a new project, and returns its folder."""
    root = tmp_path / "project"
    root.mkdir()

    def write(files=None):
        for name, content in (files or {}).items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_bytes(content if isinstance(content, bytes) else dedent(content).encode())
        return root

    return write


@pytest.fixture
def kernel(project):
    with Kernel(project()) as running:
        running.run("%load_ext nbsolve")
        yield running


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and os.environ.get("CI") and not item.get_closest_marker("elsewhere"):
        report.outcome, report.longrepr = "failed", f"A skip is a failure in CI: {report.longrepr}"
    return report
