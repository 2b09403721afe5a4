"""No GPU is needed: a harmless device that the sandbox otherwise withholds stands in for NVIDIA's."""

import os
from pathlib import Path

import pytest

from nbsolve.sandbox import policy

PROBE = """
    import socket, sys
    for attempt in (lambda: open(sys.argv[1], "r+b", 0), lambda: socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)):
        try:
            attempt().close()
            print("yes")
        except OSError:
            print("no")
"""


@pytest.fixture(params=["bubblewrap", "landlock"])
def box(request, make_box):
    """An engine makes a device's node anew, and a terminal's then leads nowhere."""
    return make_box(request.param)


@pytest.fixture
def device(box, monkeypatch):
    """A pseudo-terminal of this test's own."""
    master, terminal = os.openpty()
    path = Path(os.ttyname(terminal))
    if box.sandbox.name == "bubblewrap":  # nothing can be mounted inside its own /dev/pts
        (link := box.outside / "device").symlink_to(path)
        path = link
    monkeypatch.setattr(policy, "gpu_devices", lambda: (path,))
    yield path
    os.close(master)
    os.close(terminal)


def test_devices_open_only_under_a_policy_with_a_gpu(box, device):
    assert box.script(PROBE, device).output.split()[0] == "no"
    assert box.script(PROBE, device, policy=box.policy(gpu=True)).output.split() == ["yes", "yes"]
