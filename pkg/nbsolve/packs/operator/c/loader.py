import ctypes
import functools
import hashlib
import os
import platform
import shlex
import shutil
import struct
import subprocess
import tempfile
from pathlib import Path

import torch

_pack = struct.pack  # ctypes passes one string of addresses sooner than it passes each


@functools.cache
def _compile_c(source: str) -> ctypes.CDLL:
    """Builds the source for this CPU, or finds it in the user's cache."""
    compiler = shlex.split(os.environ.get("CC") or next(filter(shutil.which, ["cc", "gcc", "clang"]), "cc"))
    if not shutil.which(compiler[0]):
        raise RuntimeError(f"no C compiler: {compiler[0]} was not found; install gcc or clang, or set CC")
    native = "-march=native" if platform.machine() == "x86_64" else "-mcpu=native"
    flags = f"{native} -O2 -std=gnu11 -w -fwrapv -fno-strict-aliasing -ffp-contract=off -fno-math-errno -fPIC"
    command = [compiler[0], *flags.split(), *compiler[1:], "-x", "c", "-"]

    def run(text: str, *options: str) -> str:
        done = subprocess.run([*command, *options], input=text, capture_output=True, encoding="utf-8")
        if done.returncode:
            errors = [line for line in done.stderr.splitlines() if "error" in line] or [done.stderr.strip()]
            raise RuntimeError(f"{compiler[0]} could not build the kernel: {errors[0]}")
        return done.stdout

    target = sorted(run("", "-E", "-dM").splitlines())  # the compiler's version, and each feature of the CPU
    key = hashlib.sha256(repr((source, command, target)).encode()).hexdigest()[:32]
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "nbsolve" / "kernels"
    try:
        library = ctypes.CDLL(str(cache / f"{key}.so"))
    except OSError:
        try:
            cache.mkdir(mode=0o700, parents=True, exist_ok=True)
            scratch = tempfile.TemporaryDirectory(dir=cache)
        except OSError:  # a read-only home: build for this process alone
            scratch = tempfile.TemporaryDirectory()
        with scratch:
            built = Path(scratch.name) / f"{key}.so"
            run(source, "-shared", "-lm", "-o", str(built))
            if built.parent.parent == cache:
                built = built.replace(cache / built.name)
            library = ctypes.CDLL(str(built))
    parallel_for = ctypes.cast(ctypes.CDLL(torch._C.__file__).torch_parallel_for, ctypes.c_void_p)
    ctypes.c_void_p.in_dll(library, "parallel_for").value = parallel_for.value
    return library
