"""Turns the sanitizers on, and cuts their reports down to what names the fault."""

import os
import re
from collections.abc import Collection
from pathlib import Path
from typing import Literal

from nbsolve.packs import UsageError, Verdict

Sanitizer = Literal["address", "undefined", "thread", "leak"]

_OPTIONS = {
    "ASAN": "handle_abort=1:detect_stack_use_after_return=1:check_initialization_order=1",
    "UBSAN": "print_stacktrace=1",
    "TSAN": "halt_on_error=1",
    "LSAN": "",
}
# Clang's reports have no lines without llvm-symbolizer, unless they may use addr2line.
ENVIRONMENT = {f"{name}_OPTIONS": f"allow_addr2line=1:{options}" for name, options in _OPTIONS.items()}
_MAX_LINES = 24
_START = re.compile(r"^.*(?:(?:ERROR|WARNING): \w+Sanitizer: |:\d+:\d+: runtime error: ).*", re.MULTILINE)
_BROKEN = re.compile(
    r"LeakSanitizer has encountered a fatal error|FATAL: \w+Sanitizer.*|Shadow memory range interleaves"
    r"|ASan runtime does not come first|cannot (?:find|open) \S*(?:(?:-l|lib)(?:[atl]|ub)san|libclang_rt)\S*"
)
_FRAME = re.compile(r"\s*#\d+ (?:0x\w+ in )?(?P<place>.*?):(?P<line>\d+)(?::\d+)?(?: \(.*\))?")
_HEADING = re.compile(
    r".*(?: by (?:main )?thread.*|of size \d+ at.*| here:| from:| is located .*|<== Memory access.*)"
)
_INCIDENTAL = re.compile(
    r"==\d+==| \[0x\w+,0x\w+\)| \(pc 0x.*\)|(?: (?:on|at)(?: address| pc)?| bp| sp)? ?0x[0-9a-f]{6,}| \(pid=\d+\)"
)


def flags(sanitizers: Collection[Sanitizer]) -> tuple[str, ...]:
    if "thread" in sanitizers and {"address", "leak"} & set(sanitizers):
        raise UsageError("sanitize=thread cannot be combined with address or leak: give two checks.")
    if not sanitizers:
        return ()
    chosen = f"-fsanitize={','.join(sorted(sanitizers))}"
    # Without its assertions, an index past a vector's size is missed while it is within its capacity.
    return chosen, "-fno-sanitize-recover=all", "-fno-omit-frame-pointer", "-g1", "-D_GLIBCXX_ASSERTIONS"


def breakdown(output: str) -> Verdict | None:
    found = _BROKEN.search(output)
    return Verdict("could not run", f"The sanitizer does not work here: {found[0]}") if found else None


def reports(output: str) -> bool:
    return bool(_START.search(output))


def report(output: str, tree: Path) -> str:
    """The first report in a program's output, with only the project's own frames and no addresses."""
    if not (start := _START.search(output)):
        return ""
    lines = [*output[: start.start()].strip("=\n ").splitlines()[-3:], start[0]]
    for line in output[start.end() :].partition("\nSUMMARY:")[0].splitlines():
        if frame := _FRAME.fullmatch(line):
            if own := _own(frame["place"], tree):
                function, path = own
                lines.append(f"    {path}:{frame['line']} in {function[:120]}")
        elif _HEADING.fullmatch(line):
            lines.append(re.sub(r"^(Address )?0x\w+ is", "It is", line.strip()))
    return _INCIDENTAL.sub("", "\n".join(line[:300] for line in lines[:_MAX_LINES]))


def _own(place: str, tree: Path) -> tuple[str, str] | None:
    """A function and the project's file that it is in. Either may have spaces."""
    for space in re.finditer(" ", place):
        path = place[space.end() :]
        if not path.startswith(("/", "../")) and os.path.isfile(tree / path):  # noqa: PTH113 (it may be too long)
            return place[: space.start()], path
    return None
