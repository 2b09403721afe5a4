"""What clangd says of some files, with the build's own flags."""

import json
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import Thread
from typing import IO
from urllib.parse import unquote, urlparse

from nbsolve.packs import Edits, Json, Process, ToolError, Trials, UsageError, Verdict
from nbsolve.packs.cpp import diagnostics
from nbsolve.packs.cpp.builds import BUILD_SECONDS, Build
from nbsolve.packs.cpp.diagnostics import Diagnostic, Splice
from nbsolve.packs.cpp.running import MAX_BYTES, Argv
from nbsolve.packs.cpp.toolchain import located, toolchain

_SEVERITIES = {1: "error", 2: "warning"}
# A project's .clangd could hide any diagnostic.
_OPTIONS = ("--log=error", "--enable-config=false", "--background-index=false", "--clang-tidy=false")
_CAPABILITIES = {
    "offsetEncoding": ["utf-8"],
    "general": {"positionEncodings": ["utf-8"]},
    "textDocument": {"publishDiagnostics": {"codeActionsInline": True, "relatedInformation": True}},
}
# Flags that only GCC knows, and advice on includes, are no faults of the code.
_NOT_FAULTS = re.compile(r"drv_.*|-Wunknown-warning-option|(unused|missing)-includes")


def with_fixes(failure: Verdict, build: Build, trials: Trials, edits: Edits) -> Verdict:
    """Clang recovers better than GCC, and so often has a fix where the build's compiler had none."""
    first = next((each for each in build.diagnostics if each.severity == "error"), None)
    if first and first.column and not first.fixes and first.path in {*trials.workspace.editable, *edits}:
        with suppress(ToolError, UsageError):  # the fixes are only an extra
            errors = [
                each for each in examined(build, [first.path], trials, edits) if each.severity == "error"
            ]
            return replace(failure, fixes=diagnostics.fixes(errors, trials, edits) or failure.fixes)
    return failure


def examined(build: Build, names: Sequence[str], trials: Trials, edits: Edits) -> list[Diagnostic]:
    # Asking the build's compiler for its include folders gives clangd the same standard library.
    tools = toolchain()
    argv: Argv = [
        located("clangd"),
        *_OPTIONS,
        f"--compile-commands-dir={build.folder}",
        f"--query-driver={tools.cxx},{tools.cc}",
    ]
    found: list[Diagnostic] = []
    with build.runner.start(argv, build.folder) as process:
        server = _Server(process, trials)
        server.send(id=1, method="initialize", params={"capabilities": _CAPABILITIES})
        next(message for message in server.messages() if message.get("id") == 1)
        server.send(method="initialized", params={})
        for name in names:
            document = {"uri": (build.tree / name).as_uri()}
            text = {"languageId": "cpp", "version": 1, "text": trials.workspace.peek(name, edits)}
            server.send(method="textDocument/didOpen", params={"textDocument": document | text})
            said = (message.get("params", {}) for message in server.messages())
            # What it publishes on closing a file has no version.
            published = next(each for each in said if "diagnostics" in each and "version" in each)
            found += _converted(published["diagnostics"], name, build)
            server.send(method="textDocument/didClose", params={"textDocument": document})
    return diagnostics.identified(found, trials, edits)


class _Server:
    def __init__(self, process: Process, trials: Trials) -> None:
        self._stdin, self._tick = process.stdin, trials.tick
        self._received: SimpleQueue[Json | None] = SimpleQueue()
        self._deadline, self._log = time.monotonic() + BUILD_SECONDS, ""
        Thread(target=self._read, args=(process.stdout,), daemon=True).start()

    def send(self, **message: object) -> None:
        body = json.dumps({"jsonrpc": "2.0", **message}).encode()
        with suppress(BrokenPipeError):  # its log says why
            self._stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
            self._stdin.flush()

    def messages(self) -> Iterator[Json]:
        while time.monotonic() < self._deadline:
            self._tick()
            with suppress(Empty):
                if (message := self._received.get(timeout=0.1)) is None:
                    break
                yield message
        raise ToolError(f"clangd gave no answer. {self._log}".strip())

    def _read(self, stdout: IO[bytes]) -> None:
        """Its log comes on the same stream, between the messages."""
        with suppress(OSError, ValueError):
            while line := stdout.readline(MAX_BYTES):
                if header := re.search(rb"Content-Length: (\d{1,8})\r\n", line):
                    stdout.readline()
                    self._received.put(json.loads(stdout.read(int(header[1]))))
                else:
                    self._log = line.decode(errors="replace")[:300]
        self._received.put(None)


def _converted(published: Sequence[Json], name: str, build: Build) -> Iterator[Diagnostic]:
    def path(uri: str) -> str:
        return build.tidy(str(Path(unquote(urlparse(uri).path))))

    def place(position: Json) -> tuple[int, int]:
        return position["line"] + 1, position["character"]

    def note(related: Json) -> str:
        where = related["location"]
        return f"{path(where['uri'])}:{place(where['range']['start'])[0]}: note: {related['message']}"

    for each in published:
        code = str(each.get("code", ""))
        if each["severity"] in _SEVERITIES and not _NOT_FAULTS.fullmatch(code):
            notes = list(map(note, each.get("relatedInformation", ())))
            fixes = [
                [
                    Splice(
                        path(uri), place(edit["range"]["start"]), place(edit["range"]["end"]), edit["newText"]
                    )
                    for uri, changes in action["edit"]["changes"].items()
                    for edit in changes
                ]
                for action in each.get("codeActions", ())
                if action.get("edit", {}).get("changes")
            ]
            line, column = place(each["range"]["start"])
            message = build.tidy(each["message"])
            yield Diagnostic(
                name, line, column + 1, _SEVERITIES[each["severity"]], message, code, notes, fixes
            )
