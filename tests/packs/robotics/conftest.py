from pathlib import Path

import pytest

import nbsolve
import nbsolve.packs.robotics

SUITE = Path(nbsolve.packs.robotics.__file__).parent / "suite"


@pytest.fixture
def robots(project):
    """Like `project`, with the suite's two models already in it."""
    project({path.name: path.read_bytes() for path in (SUITE / "common").iterdir()})
    return project


@pytest.fixture
def judged(robots):
    """Runs checks in one session, which starts each sandbox once, and gives their records in the same order."""

    def run(files, *specs, **options):
        named = [f"robotics:{spec}" for spec in specs]
        result = nbsolve.check(*named, workspace=robots(files), **options)
        records = {check["name"]: check for check in result.checks}
        return [records[name] for name in named]

    return run
