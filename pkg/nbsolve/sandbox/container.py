"""Podman and Docker: each command has a container of its own, with what was granted mounted in it."""

import csv
import io
import os
import re
import secrets
import shutil
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO, Any, cast

from nbsolve.errors import SandboxError
from nbsolve.phrases import last_line
from nbsolve.sandbox.base import Sandbox
from nbsolve.sandbox.guests import BOOT, GuestProcess
from nbsolve.sandbox.policy import Policy
from nbsolve.sandbox.process import PATIENCE_SECONDS, Process
from nbsolve.sandbox.scratch import scratch_folder
from nbsolve.sandbox.view import View

LABEL = "nbsolve.folder"
_EMPTY_IMAGE = "localhost/nbsolve-empty:1"
_OPTIONS = """
    --rm --interactive --sig-proxy=false --pull=never --read-only --init=false --no-healthcheck --workdir=/
    --cap-drop=ALL --security-opt=no-new-privileges --security-opt=label=disable --log-driver=none
"""
# An engine can be set to pass its whole environment on, so it gets only what leads it to its own state.
_ENGINES_OWN = re.compile(r"HOME|PATH|USER|TMPDIR|SSH_AUTH_SOCK|(XDG|DBUS|DOCKER|CONTAINERS?)_\w+")
_KERNELS = ("/proc", "/sys")
_ENGINE_SECONDS = 120
_MAX_LIMIT = 32768  # Podman lowers its own limit of processes to the number of ids, which is at least this


class _Engine:
    def __init__(self, name: str) -> None:
        if not shutil.which(name):
            raise SandboxError(f"{name} is not installed")
        self.name, self.is_podman = name, name == "podman"
        self.env = {name: value for name, value in os.environ.items() if _ENGINES_OWN.fullmatch(name)}

    def ask(self, *arguments: str, given: bytes = b"") -> str:
        try:
            done = subprocess.run(
                [self.name, *arguments],
                input=given,
                capture_output=True,
                env=self.env,
                timeout=_ENGINE_SECONDS,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise SandboxError(f"{self.name} does not answer: {error}") from error
        if done.returncode:
            raise SandboxError(last_line(done.stderr.decode(errors="replace")))
        return done.stdout.decode(errors="replace")


class Container(Sandbox):
    def __init__(self, engine: str, image: str = "") -> None:
        """With no image, this machine's system and Python are mounted in an empty one."""
        self.name, self.foreign = f"{engine}:{image}" if image else engine, bool(image)
        self._engine, self._image = _Engine(engine), image or _EMPTY_IMAGE
        if not image and sys.platform != "linux":
            raise SandboxError(
                f"this machine's Python cannot run in a container: name an image, as {engine}:IMAGE"
            )
        is_podman = self._engine.is_podman
        field = "{{if .Host.Security.Rootless}}rootless{{end}}" if is_podman else "{{.SecurityOptions}}"
        is_rootless = "rootless" in self._engine.ask("info", "--format", field)
        # In a rootless container, root is the user.
        self._user = "0:0" if is_rootless else f"{os.getuid()}:{os.getgid()}"
        self.gaps = (
            ("Code can use the keys in your kernel keyring.",) if is_podman and not is_rootless else ()
        )
        self._find_image()
        # A client that is killed as it starts leaves a container that never ran.
        with suppress(SandboxError):  # another run is pruning
            self._engine.ask("container", "prune", "--force", f"--filter=label={LABEL}", "--filter=until=5m")

    def _find_image(self) -> None:
        try:
            self._engine.ask("image", "inspect", "--", self._image)
        except SandboxError:
            if self.foreign:
                raise SandboxError(
                    f"there is no such image: run `{self._engine.name} pull {self._image}`"
                ) from None
            self._engine.ask("import", "-", self._image, given=bytes(10240))  # a tar archive of nothing

    def _launch(self, orders: dict[str, Any], policy: Policy) -> Process:
        view = policy.granted if self.foreign else policy.view
        python = Path(sys.executable).resolve()
        needed = () if self.foreign else (python, Path(sys.base_prefix, sys.platlibdir).resolve())
        options = [*_OPTIONS.split(), f"--user={self._user}", f"--label={LABEL}={view.write}", *_limits()]
        options += [f"--network={'host' if policy.network else 'none'}", *self._gpu(policy)]
        options += [_mount(type="tmpfs", target="/dev/shm", **{"tmpfs-size": policy.memory})]
        if self._engine.is_podman:
            options.append("--read-only-tmpfs=false")
        with ExitStack() as stack:
            blanks = stack.enter_context(scratch_folder())
            options += _mounts(view, [path for path in needed if not view.shows(path)], blanks)
            options += [f"--entrypoint={'python3' if self.foreign else python}", "--", self._image]
            channel = _Attached(self._engine, [*options, "-ISBc", BOOT], stack)
        return GuestProcess(channel, orders)

    def _gpu(self, policy: Policy) -> list[str]:
        if self.foreign and policy.devices:  # NVIDIA's container toolkit adds the driver's libraries
            return ["--device=nvidia.com/gpu=all" if self._engine.is_podman else "--gpus=all"]
        return [f"--device={device}" for device in policy.devices]


class _Attached:
    """An engine's client. If it or nbsolve is killed, the guest's input ends, and with that the container."""

    def __init__(self, engine: _Engine, arguments: list[str], held: ExitStack) -> None:
        self._engine, self._name = engine, f"nbsolve-{secrets.token_hex(8)}"
        try:
            self._client = subprocess.Popen(
                [engine.name, "run", f"--name={self._name}", *arguments],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                bufsize=0,
                cwd="/",
                env=engine.env,
                start_new_session=True,  # an interrupt of the kernel must not take it first
            )
        except OSError as error:
            raise SandboxError(f"The sandbox could not start: {error}") from error
        self._stdin, self._stdout = cast(IO[bytes], self._client.stdin), cast(IO[bytes], self._client.stdout)
        self._held, self._closing = held.pop_all(), threading.Lock()

    def send(self, data: bytes) -> None:
        with suppress(ValueError):  # it has just been closed
            while data:
                data = data[self._stdin.write(data) :]

    def __iter__(self) -> Iterator[bytes]:
        with self._stdout:
            while chunk := self._stdout.read(1 << 16):
                yield chunk

    def close(self) -> None:
        with self._closing, self._held:
            if self._stdin.closed:
                return
            self._stdin.close()
            with suppress(subprocess.TimeoutExpired):
                self._client.wait(PATIENCE_SECONDS)
            if self._client.returncode != 0:
                for verb in (["kill"], ["rm", "--force"]):
                    with suppress(SandboxError):  # it has gone already
                        self._engine.ask(*verb, self._name)
                self._client.kill()
                self._client.wait()


def _limits() -> Iterator[str]:
    """An engine asks for more than this process has, which some hosts refuse."""
    if sys.platform == "linux":
        import resource

        for name, kind in (("nofile", resource.RLIMIT_NOFILE), ("nproc", resource.RLIMIT_NPROC)):
            limits = (limit if 0 <= limit < _MAX_LIMIT else _MAX_LIMIT for limit in resource.getrlimit(kind))
            yield "--ulimit={}={}:{}".format(name, *limits)


def _mounts(view: View, needed: list[Path], blanks: Path) -> Iterator[str]:
    """What is hidden is covered from `blanks`: over a folder, Podman would fill a tmpfs with its content."""
    (unreadable := blanks / "file").touch(0)
    sources = _sources(view, needed)
    covers: dict[Path, Path] = {}
    for target, source in sorted(sources.items(), key=lambda item: item[0].parts):
        is_folder = (source or Path(os.path.realpath(target))).is_dir()
        above = next((folder for folder in target.parents if folder in sources), None)
        if above in covers:  # a cover is read-only, so it needs a place ready for each mount inside it
            place = covers[above] / target.relative_to(above)
            (place if is_folder else place.parent).mkdir(parents=True, exist_ok=True)
            place.touch()
        if source is None and is_folder:
            source = covers[target] = blanks / str(len(covers))
            source.mkdir()
        mode = {} if source == view.write else {"readonly": "true"}
        yield _mount(type="bind", source=source or unreadable, target=target, **mode)


def _sources(view: View, needed: list[Path]) -> dict[Path, Path | None]:
    """What to mount at each path. None hides it."""
    import psutil

    # Only the top of a mount is made read-only, so each file system inside a granted folder gets its own.
    inner = (Path(partition.mountpoint) for partition in psutil.disk_partitions(all=True))
    inner = (path for path in inner if view.shows(path) and not path.is_relative_to(view.write))
    shown = {**dict.fromkeys((*inner, *needed), True), **view.rules, view.write: True}
    sources = {path: path if readable else None for path, readable in shown.items()}
    # An engine cannot make a link, so what it leads to is mounted again in its place.
    for link in view.links:
        real = Path(os.path.realpath(link))
        below = {path: readable for path, readable in shown.items() if path.is_relative_to(real)}
        for path, readable in ({real: True} if view.shows(real) else {}).items() | below.items():
            sources[link / path.relative_to(real)] = path if readable else None
    return {
        target: source
        for target, source in sources.items()
        if os.path.exists(target) and not any(map(target.is_relative_to, _KERNELS))  # noqa: PTH110
    }


def _mount(**fields: object) -> str:
    """Both engines read this as a line of CSV, so a path may hold commas and quotes."""
    line = io.StringIO()
    csv.writer(line).writerow(f"{name}={value}" for name, value in fields.items())
    return "--mount=" + line.getvalue().removesuffix("\r\n")
