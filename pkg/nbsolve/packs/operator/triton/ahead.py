"""Compiles for an H100 at the real shapes, with no GPU, to see what each kernel would need."""

import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from triton import knobs
from triton.backends.compiler import GPUTarget
from triton.runtime import Autotuner, JITFunction, driver

from ..compiler import Program, Source
from .loading import KernelFault, load

SHARED_MEMORY = 227 * 1024  # the most that one program may have on sm_90
REGISTERS = 64 * 1024


@dataclass(frozen=True)
class Resources:
    kernel: str
    registers: int  # for each thread
    spills: int  # bytes of local memory for each thread
    shared: int  # bytes for each program
    warps: int

    @property
    def fits(self) -> bool:
        """Whether it could be launched: Triton compiles a kernel that needs too much without complaint."""
        return self.shared <= SHARED_MEMORY and self.registers * self.warps * 32 <= REGISTERS


class AbsentGpu:
    def get_current_target(self) -> Any:
        return GPUTarget("cuda", 90, 32)

    def get_current_device(self) -> int:
        return 0

    def get_current_stream(self, device: int) -> int:
        return 0


def first_configuration(tuner: Any, *args: Any, **kwargs: Any) -> Any:
    """Stands in for autotuning, which needs a GPU's clock."""
    return tuner.fn.run(*args, **kwargs, **tuner.configs[0].all_kwargs())


def compile_ahead(source: Source | str, program: Program, name: str) -> list[Resources]:
    """One entry for each launch. The source's own function runs on meta tensors, and each launch only compiles."""
    found = []
    launch = JITFunction.run

    def compile_only(kernel: Any, *args: Any, warmup: bool, **kwargs: Any) -> None:
        try:
            compiled = launch(kernel, *args, warmup=True, **kwargs)
        except Exception as error:
            raise KernelFault(f"{kernel.__name__} does not compile: {root_cause(error)}") from error
        found.append(resources(compiled))

    arguments = [
        torch.empty_strided(each.shape, each.strides, dtype=each.dtype, device="meta")
        for each in program.arguments
    ]
    with (
        patch.object(driver, "_active", AbsentGpu()),
        patch.object(JITFunction, "run", compile_only),
        patch.object(Autotuner, "run", first_configuration),
    ):
        load(source, name)(*arguments)
    return found


def root_cause(error: BaseException) -> str:
    while error.__cause__:
        error = error.__cause__
    return f"{type(error).__name__}: {str(error).strip().rpartition(chr(10))[2]}"


def resources(compiled: Any) -> Resources:
    with tempfile.TemporaryDirectory() as folder:
        (binary := Path(folder, "kernel.cubin")).write_bytes(compiled.asm["cubin"])
        command = [knobs.nvidia.cuobjdump.path, "--dump-resource-usage", str(binary)]
        report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    usage = {key: int(value) for key, value in re.findall(r"\b(REG|STACK|LOCAL):(\d+)", report)}
    metadata = compiled.metadata
    return Resources(
        metadata.name, usage["REG"], usage["STACK"] + usage["LOCAL"], metadata.shared, metadata.num_warps
    )
