import sqlite3
from contextlib import closing

import pytest

from nbsolve.errors import UsageError
from nbsolve.packs.operator.proof.nsight import HotSpot, hot_spots, profile

NAMES = """
CREATE TABLE StringIds (id INTEGER PRIMARY KEY, value TEXT);
INSERT INTO StringIds VALUES (1, 'norm'), (2, 'gemm');
"""
KERNELS = """
CREATE TABLE CUPTI_ACTIVITY_KIND_KERNEL (start INTEGER, end INTEGER, shortName INTEGER);
INSERT INTO CUPTI_ACTIVITY_KIND_KERNEL VALUES (0, 500, 1), (1000, 4000, 2), (5000, 5500, 1);
"""
SAMPLES = """
CREATE TABLE SAMPLING_CALLCHAINS (id INTEGER, symbol INTEGER, stackDepth INTEGER);
INSERT INTO SAMPLING_CALLCHAINS VALUES (1, 1, 0), (1, 2, 1), (2, 1, 0), (2, 2, 1);
"""


@pytest.mark.parametrize(
    ("tables", "expected"),
    [
        (KERNELS + SAMPLES, [HotSpot("gemm", 0.75, 1, 3e-6), HotSpot("norm", 0.25, 2, 1e-6)]),
        (SAMPLES, [HotSpot("norm", 1, 2, None)]),
        ("", []),
    ],
)
def test_hot_spots(tmp_path, tables, expected):
    with closing(sqlite3.connect(tmp_path / "a #1.sqlite")) as export:
        export.executescript(NAMES + tables)
    assert hot_spots(tmp_path / "a #1.sqlite") == expected


@pytest.mark.parametrize("content", [None, b"", b"not a database, but long enough to be read as one"])
def test_anything_else_is_refused(tmp_path, content):
    if content is not None:
        (tmp_path / "x").write_bytes(content)
    with pytest.raises(UsageError, match="not an Nsight Systems export"):
        hot_spots(tmp_path / "x")


def test_there_is_no_profile_without_nsys(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert profile(["true"], tmp_path) is None
