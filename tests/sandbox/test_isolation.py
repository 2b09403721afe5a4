import os
import signal
import socket
import subprocess
from pathlib import Path

import pytest

SEND = """
    import socket, sys
    family, kind, address = eval(sys.argv[1])
    with socket.socket(family, kind) as client:
        if kind == socket.SOCK_DGRAM:
            client.sendto(b"hello", address)
        else:
            client.connect(address)
"""


def reaches(box, family, kind, address, **policy):
    """Whether sandboxed code gets through to a server that this test runs."""
    with socket.socket(family, kind) as server:
        server.bind(address)
        server.setblocking(False)
        if kind == socket.SOCK_STREAM:
            server.listen()
        done = box.script(
            SEND, repr((int(family), int(kind), server.getsockname())), policy=box.policy(**policy)
        )
        assert done.code == 0 or "[Errno" in done.output
        try:
            server.accept()[0].close() if kind == socket.SOCK_STREAM else server.recv(9)
        except BlockingIOError:
            return False
        return True


@pytest.mark.parametrize("network", [False, True])
@pytest.mark.parametrize("kind", [socket.SOCK_STREAM, socket.SOCK_DGRAM])
def test_network_only_when_allowed(box, kind, network):
    assert reaches(box, socket.AF_INET, kind, ("127.0.0.1", 0), network=network) == network


@pytest.mark.parametrize("kind", [socket.SOCK_STREAM, socket.SOCK_DGRAM])
def test_unix_sockets_outside_are_out_of_reach(near_box, kind):
    for address in (str(near_box.outside / "s"), str(near_box.project / "s"), f"\0{near_box.root}"):
        assert not reaches(near_box, socket.AF_UNIX, kind, address)
    assert not reaches(near_box, socket.AF_UNIX, kind, str(near_box.outside / "t"), network=True)


def test_unix_sockets_in_the_private_folder_work(near_box):
    assert reaches(near_box, socket.AF_UNIX, socket.SOCK_STREAM, str(near_box.private / "s"))


def test_names_and_certificates_work_with_the_network(near_box):
    source = """
        import socket, ssl
        open("/etc/resolv.conf").close()
        authorities = ssl.create_default_context().cert_store_stats()["x509_ca"]
        print(socket.gethostbyname("localhost"), authorities > 0)
    """
    assert near_box.script(source, policy=near_box.policy(network=True)).output == "127.0.0.1 True\n"


def test_the_environment_is_an_allow_list(any_box, monkeypatch):
    for name in ("OPENAI_API_KEY", "LC_TOKEN", "UNHEARD_OF"):
        monkeypatch.setenv(name, "s3cret")
    monkeypatch.setenv("https_proxy", "http://me:s3cret@127.0.0.1:1")
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    output = any_box.run(["env"], any_box.policy(network=True), env={"EXTRA": "a b"}).output
    assert "s3cret" not in output
    assert {"TZ=Asia/Tokyo", "EXTRA=a b", "ORT_DISABLE_TELEMETRY=1"} <= set(output.splitlines())


def test_other_processes_keep_their_environment_and_their_life(box):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, cwd=box.outside, env={"KEY": "s3cret"}) as other:
        box.put("outside/diary")
        paths = [Path(f"/proc/{other.pid}", name) for name in ("environ", "cwd/diary")]
        assert box.readable([*paths, Path(f"/proc/{os.getpid()}/environ")]) == []
        if not any("stop your other programs" in gap for gap in box.sandbox.gaps):
            assert box.shell(f"kill -{int(signal.SIGKILL)} {other.pid}").code == 1
    assert other.returncode == 0


def test_no_capabilities_and_no_stray_descriptors(box):
    status = box.run(["cat", "/proc/self/status"]).output
    assert "CapEff:\t0000000000000000" in status and "CapPrm:\t0000000000000000" in status
    assert box.run(["ls", "/proc/self/fd"]).output.split() == ["0", "1", "2", "3"]  # 3 is the listing itself
