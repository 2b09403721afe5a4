"""Trials where users really are: with no privilege, and on a Python that lacks optional calls."""

import json
import os
import subprocess
import sys

import pytest

from nbsolve.sandbox import process
from nbsolve.sandbox.bubblewrap import Bubblewrap

# Root can look into any process, which hides what other users meet.
UNPRIVILEGED = [] if os.getuid() else ["setpriv", "--bounding-set=-sys_ptrace", "--inh-caps=-sys_ptrace"]


@pytest.mark.parametrize("sandbox", ["bubblewrap", "landlock"])
def test_an_ordinary_users_trial_copies_files_and_cannot_read_its_server(project, sandbox):
    tests = """
        import os, shutil, pytest
        def test_it(tmp_path):
            shutil.copy2(__file__, tmp_path)  # chmod and utime
            with pytest.raises(PermissionError):
                open(f"/proc/{os.getppid()}/mem", "rb")
    """
    command = [sys.executable, "-m", "nbsolve", "solve", "--check", "pytest", "--sandbox", sandbox, "--json"]
    done = subprocess.run([*UNPRIVILEGED, *command], cwd=project({"test_it.py": tests}), capture_output=True)
    assert json.loads(done.stdout)["status"] == "unchanged", done.stdout


def test_bubblewrap_needs_no_memfd_create_which_condas_pythons_lack(make_box, monkeypatch):
    monkeypatch.setattr(process, "_BOOT", f"import os; vars(os).pop('memfd_create', None); {process._BOOT}")
    assert make_box(Bubblewrap()).shell("echo ran").output == "ran\n"


def test_a_user_with_no_account_has_a_name(quick_box, monkeypatch):
    for name in ("USER", "LOGNAME"):
        monkeypatch.delenv(name, raising=False)
    done = quick_box.script("import getpass, os; os.getuid = lambda: 54321; getpass.getuser()")
    assert done.code == 0, done.output
