"""The Linux system calls that the standard library lacks."""

import ctypes
import os

from .syscalls import numbers


class Kernel:
    def __init__(self) -> None:
        self.numbers = numbers(os.uname().machine)
        self._syscall = ctypes.CDLL(None, use_errno=True).syscall

    def __call__(self, name: str, *arguments: object) -> int:
        padded = (self.numbers[name], *arguments, *[0] * (6 - len(arguments)))
        result: int = self._syscall(
            *(ctypes.c_long(word) if isinstance(word, int) else word for word in padded)
        )
        if result < 0:
            code = ctypes.get_errno()
            raise OSError(code, f"{name}: {os.strerror(code)}")
        return result
