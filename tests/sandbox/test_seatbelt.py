"""sandbox-exec needs macOS: these tests read the profile that it would be given."""

import re

from nbsolve.sandbox import Policy
from nbsolve.sandbox.seatbelt import profile

STRING = r'"((?:[^"\\]|\\.)*)"'


def allows(text, operation, path):
    """The verdict of the last rule for a folder above `path`."""
    verdict = "deny"
    for action, operations, folder in re.findall(rf"\((allow|deny) ([^()]*) \(subpath {STRING}\)\)", text):
        if operation in operations.split() and path.is_relative_to(re.sub(r"\\(.)", r"\1", folder)):
            verdict = action
    return verdict == "allow"


def test_files(tmp_path):
    project, private = tmp_path / 'a") (allow default) \\', tmp_path / "private"
    for folder in (project / "tests/env", private):
        folder.mkdir(parents=True)
    (project / ".env").touch()
    text = profile(
        Policy(private, read=(project,), runtime=(project / "tests/env",), hide=(project / "tests",))
    )
    paths = [
        project / "data",
        project / "tests/env/x",
        private / "x",
        project / ".env",
        project / "tests/x",
        tmp_path,
    ]
    assert [path for path in paths if allows(text, "file-read-data", path)] == paths[:3]
    assert [path for path in paths if allows(text, "file-write*", path)] == [private / "x"]
    code = re.sub(STRING, "", text)
    assert code.startswith("(version 1)\n(deny default)") and "allow default" not in code
    assert code.count("(") == code.count(")")


def test_network_only_when_allowed(tmp_path):
    assert "(remote ip" not in profile(Policy(tmp_path))
    assert "(remote ip" in profile(Policy(tmp_path, network=True))
