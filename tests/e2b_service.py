"""A stand-in for E2B on loopback, for the real SDK: the part of its API and of envd that nbsolve uses.

A machine is a set of namespaces with an empty disk, this machine's system and, as a template would have them,
this Python and its packages. It sees no file of the test's. It has a real root and other users, so it needs root.
"""

import base64
import json
import os
import secrets
import subprocess
import sys
import threading
import zlib
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from nbsolve.sandbox import Python

KEY = "planted-key-of-the-e2b-account"
_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc")


@dataclass
class Machine:
    settings: dict
    token: str = field(default_factory=lambda: secrets.token_hex(8))
    received: bytearray = field(default_factory=bytearray)
    process: subprocess.Popen | None = None
    renewed: threading.Event = field(default_factory=threading.Event)
    killed: threading.Event = field(default_factory=threading.Event)

    def start(self, order):
        argv = ["bwrap", "--unshare-pid", "--die-with-parent", "--proc", "/proc", "--dev", "/dev"]
        argv += ["--unshare-net"] * (not self.settings["allow_internet_access"])
        argv += ["--chmod", "1777", "/dev/shm", "--perms", "1777", "--dir", "/tmp"]
        for path in (*map(Path, _SYSTEM), *(path for path in Python.current().runtime if path.is_dir())):
            argv += [word for above in path.parents[-2::-1] for word in ("--dir", above)]
            argv += ["--ro-bind-try", path, path]
        # A login shell would set the PATH of this machine's /etc/profile, and not the template's.
        arguments = [word for word in order["args"] if word != "-l"]
        self.process = subprocess.Popen(
            [*argv, order["cmd"], *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env={"PATH": f"{Path(sys.executable).parent}:{os.defpath}", **order.get("envs", {})},
        )

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()
        self.killed.set()

    def uploads(self):
        """The path and content of each file that it was sent, and None and the content of each input, in order."""
        for kind, *rest in map(json.loads, self.received.splitlines()[1:]):
            if kind == "file":
                yield rest[0], zlib.decompress(base64.b64decode(rest[-1]))
            elif kind == "input":
                yield None, base64.b64decode(rest[0])


class Service(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.machines = {}
        url = f"http://127.0.0.1:{self.server_port}"
        self.environment = {"E2B_API_URL": url, "E2B_SANDBOX_URL": url, "E2B_API_KEY": KEY}

    @property
    def running(self):
        return [machine for machine in self.machines.values() if not machine.killed.is_set()]

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        for machine in self.running:
            machine.kill()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_POST(self):
        body = self._body()
        if self.path.startswith("/process.Process/"):
            return self._envd(self.path.rpartition("/")[2], body)
        if (key := self.headers["X-API-Key"]) != KEY:
            return self._answer(401, {"code": 401, "message": f"Invalid API key {key}"})
        match self.command, self.path.split("/")[1:]:
            case "POST", ["v2", "sandboxes"]:
                return self._create(json.loads(body))
            case "POST", ["sandboxes", name, "timeout"] if name in self.server.machines:
                self.server.machines[name].renewed.set()
            case "DELETE", ["sandboxes", name] if name in self.server.machines:
                self.server.machines[name].kill()
            case _:
                return self._answer(404, {"code": 404, "message": "not found"})
        return self._answer(204)

    do_DELETE = do_GET = do_POST

    def _create(self, settings):
        if (template := settings["templateID"]) == "absent":
            return self._answer(404, {"code": 404, "message": f"template '{template}' not found"})
        name, machine = secrets.token_hex(8), Machine(settings)
        self.server.machines[name] = machine
        made = {"sandboxID": name, "templateID": template, "clientID": "c", "envdVersion": "0.6.4"}
        return self._answer(201, {**made, "envdAccessToken": machine.token})

    def _envd(self, method, body):
        machine = self.server.machines[self.headers["E2b-Sandbox-Id"]]
        if machine.killed.is_set():
            return self._answer(502, {"code": 502, "message": "The sandbox was not found"})
        if self.headers["X-Access-Token"] != machine.token:
            return self._answer(401, {"code": "unauthenticated", "message": "wrong token"})
        if method == "Start":
            machine.start(json.loads(body[5:])["process"])
            return self._stream(machine.process)
        data = base64.b64decode(json.loads(body)["input"]["stdin"])
        machine.received += data
        try:
            machine.process.stdin.write(data)
            machine.process.stdin.flush()
        except (OSError, ValueError):
            return self._answer(404, {"code": "not_found", "message": "process not found"})
        return self._answer(200, {})

    def _stream(self, process):
        """Connect's streaming: each message has a byte of flags and four of length."""

        def send(message, flags=0):
            text = json.dumps(message).encode()
            frame = bytes([flags]) + len(text).to_bytes(4) + text
            self.wfile.write(b"%x\r\n%b\r\n" % (len(frame), frame))

        self.send_response(200)
        self.send_header("Content-Type", "application/connect+json")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        with suppress(OSError), process:
            send({"event": {"start": {"pid": 2}}})
            while chunk := process.stdout.read1(1 << 15):
                send({"event": {"data": {"stdout": base64.b64encode(chunk).decode()}}})
            send({"event": {"end": {"exitCode": process.wait(), "exited": True}}})
            send({}, flags=2)
            self.wfile.write(b"0\r\n\r\n")

    def _body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        body = b""
        while chunk := self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2]:
            body += chunk
        return body

    def _answer(self, status, message=None):
        body = b"" if message is None else json.dumps(message).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
