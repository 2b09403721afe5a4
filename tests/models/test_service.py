"""Connections: interruptions, proxies and certificates, all on loopback."""

import itertools
import select
import socket
import ssl
import subprocess
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from nbsolve.errors import Cancelled
from nbsolve.models import Fault, Message, Request, open_model
from scripted import Raw, ScriptedModel, delta, refusal

KEY = "sk-test-0123456789abcdef"


def ask(url, progress=lambda *_: None):
    model = open_model("openai-compatible:m", home=Path(), base_url=url, api_key_env="NBSOLVE_API_KEY")
    return model.complete(Request((Message("user", "hello"),)), progress).replies[0].message.text


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy", "ssl_cert_file", "ssl_cert_dir"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    monkeypatch.setenv("NBSOLVE_API_KEY", KEY)


@pytest.fixture
def secure(tmp_path):
    """A server whose certificate no public authority has signed, and that certificate."""
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=test"
    names = "subjectAltName=DNS:model.invalid,IP:127.0.0.1"
    options = ["-addext", names, "-keyout", key, "-out", certificate]
    subprocess.run([*command.split(), *options], check=True, capture_output=True)
    context, server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), ScriptedModel(["secure"])
    context.load_cert_chain(certificate, key)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    with server:
        yield server, certificate


@contextmanager
def tunnel_to(port):
    """A proxy that wants a password, and leads to one port whatever it is asked for."""
    seen = bytearray()

    class Tunnel(BaseHTTPRequestHandler):
        def do_CONNECT(self):
            seen.extend(f"{self.path} {self.headers}".encode())
            allowed = self.headers["Proxy-Authorization"] == "Basic bWU6aHVudGVyMg=="
            self.wfile.write(b"HTTP/1.1 %d -\r\n\r\n" % (200 if allowed else 407))
            with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)) as server:
                ends = {self.connection: server, server: self.connection}
                while allowed and (data := (source := select.select(ends, [], [])[0][0]).recv(65536)):
                    seen.extend(data)
                    ends[source].sendall(data)

    with ThreadingHTTPServer(("127.0.0.1", 0), Tunnel) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        yield f"127.0.0.1:{proxy.server_port}", seen
        proxy.shutdown()


def test_a_private_authority_works_once_it_is_named(secure, monkeypatch):
    server, certificate = secure
    url = server.url.replace("http:", "https:")
    with pytest.raises(Fault, match="name that in SSL_CERT_FILE") as caught:
        ask(url)
    assert (server.requests, caught.value.retries) == ([], 0)
    monkeypatch.setenv("SSL_CERT_FILE", f"{certificate}.missing")
    with pytest.raises(Fault, match="check SSL_CERT_FILE"):
        ask(url)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    assert ask(url) == "secure"


def test_a_proxy_carries_the_request_and_never_sees_the_key(secure, monkeypatch):
    server, certificate = secure
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    with tunnel_to(server.server_port) as (proxy, seen):
        monkeypatch.setenv("HTTPS_PROXY", f"http://me:hunter2@{proxy}")
        assert ask("https://model.invalid/v1") == "secure"
        for wrong in (f"http://me:hunter3@{proxy}", f"ftp://me:hunter2@{proxy}"):
            monkeypatch.setenv("HTTPS_PROXY", wrong)
            with pytest.raises(Fault, match="proxy") as caught:
                ask("https://model.invalid/v1")
            assert "hunter" not in str(caught.value)
    assert seen.startswith(b"model.invalid:443") and KEY.encode() not in seen
    assert server.headers[0]["Authorization"] == f"Bearer {KEY}"


def test_a_server_on_this_machine_is_never_reached_through_a_proxy(monkeypatch):
    with ScriptedModel(["from the proxy"]) as proxy, ScriptedModel(["direct"]) as server:
        monkeypatch.setenv("http_proxy", proxy.url.removesuffix("/v1"))
        assert ask(server.url) == "direct"


def test_an_unreachable_server_is_named():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}/v1"
        with pytest.raises(Fault, match=f"cannot reach {url}/chat/completions "):
            ask(url + "?token=secret")


@pytest.mark.parametrize("interruption", [Cancelled, KeyboardInterrupt])
def test_progress_can_end_a_silent_request_and_the_connection_closes(interruption):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.settimeout(30)
        accepted = []

        def progress(status, share):
            if accepted:
                raise interruption
            if next(ticks) == 3:
                accepted.append(silent.accept()[0])

        ticks = itertools.count()
        with pytest.raises(interruption):
            ask(f"http://127.0.0.1:{silent.getsockname()[1]}", progress)
        accepted[0].settimeout(30)
        with accepted[0] as connection, connection.makefile("rb") as received:
            assert received.read().startswith(b"POST")  # reading ends only once the client has closed


def conversation(server):
    model = open_model("openai-compatible:m", home=Path(), base_url=server.url)
    return lambda: (
        model.complete(Request((Message("user", "hello"),)), lambda *_: None).replies[0].message.text
    )


def test_steps_share_a_connection_and_no_cookie_and_a_fault_ends_it(monkeypatch):
    monkeypatch.setattr("nbsolve.models.connection.KEPT_SECONDS", 600)
    monkeypatch.setattr("nbsolve.models.service.TICK", 600)
    first = Raw([delta("stop", content="one"), "data: [DONE]\n\n"], headers={"Set-Cookie": "seen=1"})
    with ScriptedModel([first, "two", refusal(400, "no"), "four"]) as server:
        step = conversation(server)
        assert ([step(), step()], server.connections) == (["one", "two"], 1)
        with pytest.raises(Fault):
            step()
        assert (step(), server.connections) == ("four", 2)
    assert "Cookie" not in server.headers[1]


@pytest.mark.parametrize("afterwards", ["lingers", "drops", "closes"])
def test_a_whole_answer_stands_whatever_the_server_does_next(afterwards):
    over = threading.Event()

    def answer():
        yield from (delta("stop", content="one"), "data: [DONE]\n\n")
        if afterwards == "lingers":
            over.wait()

    headers = {"Connection": "close"} if afterwards == "closes" else {}
    with ScriptedModel([Raw(answer(), headers=headers, cut=afterwards == "drops"), "two"]) as server:
        step = conversation(server)
        assert ([step(), step()], server.connections) == (["one", "two"], 2)
    over.set()


def test_an_idle_connection_closes_itself(monkeypatch):
    monkeypatch.setattr("nbsolve.models.connection.KEPT_SECONDS", 0.05)
    with ScriptedModel(["one", "two"]) as server:
        step, before = conversation(server), set(threading.enumerate())
        assert step() == "one"
        for thread in set(threading.enumerate()) - before:  # the client's, and the server's for it
            thread.join(60)
            assert not thread.is_alive()
        assert (step(), server.connections) == ("two", 2)
