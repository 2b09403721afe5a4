"""Standard input and output, taken for a protocol so that no other code or child process gets at them."""

import json
import os
import threading
from typing import Any


def strict(data: object) -> Any:
    """What any reader takes. A measurement can be NaN, and a file's name or a cell can hold half of a character."""
    return json.loads(
        json.dumps(data, ensure_ascii=False).encode(errors="replace"), parse_constant=lambda _: None
    )


class Output:
    """Lines of JSON on standard output. From now on, whatever else is printed goes to standard error."""

    def __init__(self) -> None:
        self._file, self._lock = os.dup(1), threading.Lock()
        os.dup2(2, 1)

    def send(self, message: object) -> bool:
        """Whether anyone is still reading."""
        line = memoryview(f"{json.dumps(strict(message))}\n".encode())
        try:
            with self._lock:
                while line:
                    line = line[os.write(self._file, line) :]
        except OSError:
            return False
        return True


def taken_input() -> int:
    """The descriptor of standard input, which everything else now finds empty."""
    taken = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    return taken
