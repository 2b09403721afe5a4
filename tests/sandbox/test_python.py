import sys
import venv
from pathlib import Path

import pytest

from nbsolve.errors import UsageError
from nbsolve.sandbox import Policy, Python


@pytest.fixture(autouse=True)
def no_active_environment(monkeypatch):
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX", "PYTHONPATH", "PYENV_VERSION"):
        monkeypatch.delenv(name, raising=False)


def make_venv(path, symlinks=True):
    venv.create(path, symlinks=symlinks)
    return next(path.glob("lib/*/site-packages"))


def touch(*paths):
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()


def make_installation(prefix):
    touch(prefix / "bin/python", prefix / "lib/python3.12/os.py")
    return prefix


@pytest.mark.parametrize("symlinks", [True, False])
def test_a_projects_environment_runs_in_the_sandbox(near_box, symlinks):
    site = make_venv(near_box.project / ".venv", symlinks)
    touch(site / "installed.py", near_box.outside / "src/linked.py", near_box.project / ".env")
    (site / "linked.pth").write_text(f"# comment\nimport os\n{near_box.outside}/src\n")
    python = Python.find(near_box.project, None)
    assert python.editable == (near_box.outside / "src",)
    policy = Policy(near_box.private, read=(near_box.project, *python.editable), runtime=python.runtime)
    done = near_box.shell(
        "python -c 'import installed, linked, sqlite3, ssl, sys; print(sys.executable)'", policy=policy
    )
    assert done.output == f"{python.executable}\n"


def test_order_of_choice(tmp_path, monkeypatch):
    def found(named=None):
        return Python.find(tmp_path, named).executable.parent.parent

    conda = make_installation(tmp_path / "conda")
    (conda / "condabin").mkdir()
    monkeypatch.setenv("CONDA_PREFIX", str(conda))
    assert Python.find(tmp_path, None).executable == Path(sys.executable)
    monkeypatch.setenv("CONDA_PREFIX", str(make_installation(conda / "envs/work")))
    assert found() == conda / "envs/work"
    monkeypatch.setenv("VIRTUAL_ENV", str(tmp_path / "active"))
    for name in ("active", "venv", ".venv"):
        make_venv(tmp_path / name)
        assert found() == tmp_path / name
    assert found("active") == found("active/bin/python") == tmp_path / "active"
    with pytest.raises(UsageError, match="no Python at"):
        found("no-such-python")
    touch(tmp_path / "stray")
    with pytest.raises(UsageError, match="does not belong"):
        found("stray")


def test_a_pyenv_shim_is_resolved_without_running_it(tmp_path):
    touch(tmp_path / "pyenv/shims/python")
    for version in ("3.1.9", "3.12.2", "3.12.10"):
        make_installation(tmp_path / "pyenv/versions" / version)
    (tmp_path / ".python-version").write_text("3.12\n")
    assert Python.find(tmp_path, "pyenv/shims/python").runtime[0] == tmp_path / "pyenv/versions/3.12.10"


def test_editable_finders_and_pythonpath(tmp_path, monkeypatch):
    site = make_venv(tmp_path / ".venv")
    touch(
        *(
            tmp_path / name
            for name in ("a/pkg/__init__.py", "b/ns/sub/x.py", "c/one.py", "d/m/__init__.py", "e/x.py")
        )
    )
    mapping = {"pkg": f"{tmp_path}/a/pkg", "ns.sub": f"{tmp_path}/b/ns/sub", "one": f"{tmp_path}/c/one"}
    (site / "__editable___x_1_0_finder.py").write_text(f"MAPPING: dict[str, str] = {mapping}\n")
    (site / "__editable___y_1_0_finder.py").write_text("MAPPING = {broken: 1}\n")
    (site / "_editable_impl_m.py").write_text(f"F.map_module('m', '{tmp_path}/d/m/__init__.py')\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "e"))
    assert Python.find(tmp_path, None).editable == tuple(tmp_path / name for name in "abcde")


def test_an_untrusted_environment_opens_nothing_else(tmp_path, monkeypatch):
    home, root = tmp_path / "home", tmp_path / "home/project"
    monkeypatch.setenv("HOME", str(home))
    private = [home / name for name in ("notes.py", "Documents/tax.pdf", ".ssh/x.py", ".ipython/startup.py")]
    touch(*private)
    site = make_venv(root / ".venv")
    (root / "up").symlink_to(home)
    (root / ".venv/lib/python3.0").mkdir()
    (root / ".venv/lib/python3.0/site-packages").symlink_to(home / "Documents")
    targets = ["/", "/etc", home, tmp_path, root / "up", "../../../../..", *(path.parent for path in private)]
    (site / "x.pth").write_text("\n".join(map(str, targets)))
    (site / "__editable___x_finder.py").write_text(f"MAPPING = {{'home': '{home}'}}")
    for claimed in ("/", "/bin", home, home / "bin", home / "Documents", root / "up"):
        (root / ".venv/pyvenv.cfg").write_text(f"home = {claimed}\ninclude-system-site-packages = true\n")
        python = Python.find(root, None)
        view = Policy(tmp_path / "w", read=python.editable, runtime=python.runtime).view
        assert not any(map(view.shows, private))


def test_a_project_that_is_its_own_environment_is_not_runtime(tmp_path):
    make_venv(tmp_path)
    runtime = Python.find(tmp_path, ".").runtime
    assert tmp_path / "lib" in runtime and tmp_path not in runtime
