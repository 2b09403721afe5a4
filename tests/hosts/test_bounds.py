import venv

import pytest

from hosted import NOISY, ONE, install
from nbsolve.hosts.bounds import Bounds
from nbsolve.hosts.root import Forbidden


@pytest.mark.parametrize(
    "setting",
    ["file=/x", "file=../x", "files=a.py,/x", "flags='-g -I/x'", "file=~/x", 'file="."./x', "file=.env"],
)
def test_a_clients_check_names_nothing_outside_to_a_pack_but_the_users_may(project, setting):
    root, spec = project(ONE), f"pack:name rate=-0.5 model=a/b.xml {setting}"
    with pytest.raises(Forbidden):
        Bounds(root, {}).task("", [spec], [], [])
    assert (
        Bounds(root, {"check": [spec]}).task("", [spec, "pack:name model=a/b.xml"], [], [])["check"][0]
        == spec
    )


def test_an_environment_of_any_name_is_never_written(project):
    root = project(ONE)
    venv.create(root / "env", symlinks=True)
    bounds = Bounds(root, {"python": "env"})
    assert bounds.writable("a.py") == root / "a.py"
    with pytest.raises(Forbidden, match="Only the user"):
        bounds.writable("env/lib/start.pth")


def test_only_the_user_invokes_a_prompt(project, home):
    install(home, NOISY)
    bounds = Bounds(project(ONE), {})
    assert bounds.goal("/api is slow") == "/api is slow"
    with pytest.raises(Forbidden, match="/tidy"):
        bounds.goal(" /tidy it")
