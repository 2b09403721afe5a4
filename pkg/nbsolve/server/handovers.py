"""Private folders in which kernels leave a cell and its variables. A request names one only by the server's token."""

import asyncio
import json
import secrets
import shutil
import tempfile
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path

from nbsolve.errors import Conflict, UsageError
from nbsolve.events import Json
from nbsolve.sandbox.scratch import require_room, scratch_folder
from nbsolve.server.workers import Interpreter, lacks_nbsolve
from nbsolve.workspace.handover import VERSION

_WAIT_SECONDS = 900  # for a busy kernel
_MAX_WAITING = 32
# It runs in a namespace of its own, and so leaves no name in the user's.
_ASKING = """\
import os, sys
path = sys.path[:]
try:
    sys.path[:] = [entry for entry in path if os.path.isabs(entry)]  # a project may have an nbsolve.py
    try:
        from nbsolve.shadows import guard_imports
    finally:
        sys.path[:] = path
    guard_imports()
    from nbsolve.ipython.handover import hand_over
except ImportError:
    import json, pathlib
    pathlib.Path(folder, "kernel.json").write_text(json.dumps({"version": 0, "python": sys.executable}))
else:
    hand_over(folder)
"""


class Handovers:
    def __init__(self) -> None:
        self._waiting: dict[str, Path] = {}
        self._held = ExitStack()

    @cached_property
    def _private(self) -> Path:
        return self._held.enter_context(scratch_folder())

    def folder(self) -> Path:
        require_room()
        self._private.mkdir(mode=0o700, exist_ok=True)  # a cleaner of /tmp may have taken it
        return Path(tempfile.mkdtemp(prefix="", dir=self._private))

    def ask(self, request: Json) -> Json:
        """The token, and the code that the browser runs in the kernel."""
        if len(self._waiting) >= _MAX_WAITING:
            self._drop(next(iter(self._waiting)))
        token, folder = secrets.token_hex(16), self.folder()
        (folder / "request.json").write_text(json.dumps({"version": VERSION, **request}))
        self._waiting[token] = folder
        asyncio.get_running_loop().call_later(_WAIT_SECONDS, self._drop, token)
        return {
            "handover": token,
            "code": f"__import__('builtins').exec({_ASKING!r}, {{'folder': {str(folder)!r}}})",
        }

    def take(self, token: str) -> Path:
        """The folder is then the caller's to remove."""
        if token not in self._waiting:
            raise Conflict("That hand-over has expired, or has been used: try again.")
        return self._waiting.pop(token)

    def close(self) -> None:
        self._held.close()

    def _drop(self, token: str) -> None:
        if folder := self._waiting.pop(token, None):
            asyncio.get_running_loop().run_in_executor(None, shutil.rmtree, folder, True)


def interpreter_in(folder: Path, request: Json) -> Interpreter:
    """The kernel's, from its answer to this request."""
    if json.loads((folder / "request.json").read_bytes()) != {"version": VERSION, **request}:
        raise UsageError("That hand-over was made for another request.")
    try:
        reply = json.loads((folder / "kernel.json").read_bytes())
    except (OSError, ValueError):
        require_room()
        raise Conflict(
            "The kernel handed nothing over: it was interrupted, or it runs on another machine."
        ) from None
    (folder / "kernel.json").unlink()
    if reply["version"] == 0:
        raise lacks_nbsolve(reply["python"])
    if reply["version"] != VERSION:
        raise UsageError(f"The nbsolve in {reply['python']} does not fit the server's: upgrade both.")
    if "problem" in reply:
        raise Conflict(reply["problem"])
    return Interpreter([reply["python"]], reply["env"], Path(reply["cwd"]))
