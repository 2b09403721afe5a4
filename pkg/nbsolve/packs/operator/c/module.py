"""Writes a plan as a Python module that holds its C, and calls it between the vendor's ops."""

from collections.abc import Sequence
from importlib.resources import files
from itertools import count, groupby
from typing import Any

from ..compiler import Program, Source, fuse
from ..compiler.index import extent
from ..compiler.ir import Buffer, Call, Kernel, Plan, View
from .kernel import KernelWriter
from .layout import lay_out
from .prelude import prelude
from .schedule import Schedule
from .split import split
from .values import span

HUGE = 4 << 20  # bytes: the least that is sure to hold a whole huge page

TEMPLATE = '''\
"""{name}: C kernels for the CPU ({schedule}), compiled on first use.

Forward only. The arguments are not checked, and must be CPU tensors laid out exactly so:
{contract}
"""

{imports}

_{name}_source = r"""
{source}
"""


{loader}


@functools.cache
def _{name}_library():
    return _compile_c(_{name}_source)


def {name}({arguments}):
{body}
'''


def emit(program: Program, schedule: Schedule, name: str) -> Source:
    plan = fuse(program, vendor=True)
    return Source(ModuleWriter(plan, schedule, name).text(), len(plan.kernels), plan.vendor_calls)


class ModuleWriter:
    def __init__(self, plan: Plan, schedule: Schedule, name: str) -> None:
        self.plan, self.schedule, self.name = plan, schedule, name
        self.functions: list[str] = []
        self.lines: list[str] = []
        self.existing = set(plan.arguments)
        self.kernel_names = (f"kernel_{number}" for number in count())
        self.runner_names = (f"run_{number}" for number in count())
        stored = [buffer for step in plan.steps for buffer in touched(step)]
        taken = {
            buffer.name for buffer in (*plan.arguments, *stored, *(view.buffer for view in plan.outputs))
        }
        self.scratch_names = (name for number in count() if (name := f"partial_{number}") not in taken)
        self.taken = taken
        for generated, steps in groupby(plan.steps, lambda step: isinstance(step, Kernel)):
            group: list[Any] = list(steps)
            if generated:
                self.launch(
                    [part for each in group for part in split(each, self.schedule, self.scratch_names)]
                )
            else:
                for call in group:
                    self.call(call)
        self.finish()
        self.code = "\n\n".join(self.functions)

    def text(self) -> str:
        imports, loader = (files(__package__) / "loader.py").read_text(encoding="utf-8").split("\n\n\n")
        return TEMPLATE.format(
            name=self.name,
            schedule=self.schedule,
            contract="\n".join(
                f"    {self.variable(each)}: {each.dtype}, shape {each.shape}, strides {each.strides}"
                for each in self.plan.arguments
            ),
            imports=imports.replace("import hashlib", "import functools\nimport hashlib").replace(
                "import subprocess", "import struct\nimport subprocess"
            ),
            source=f"{prelude(self.code)}\n\n{self.code}",
            loader=loader.strip(),
            arguments=", ".join(map(self.variable, self.plan.arguments)),
            body="\n".join(f"    {line}" for line in self.lines),
        )

    def variable(self, buffer: Buffer) -> str:
        name = buffer.name
        if name in ("torch", "struct", f"_{self.name}_library"):
            while name in self.taken:
                name += "_"
        return name

    def allocation(self, buffer: Buffer) -> str:
        return f'torch.empty_strided({buffer.shape}, {buffer.strides}, dtype={buffer.dtype}, device="cpu")'

    def allocate(self, buffers: Sequence[Buffer]) -> list[Buffer]:
        fresh = [buffer for buffer in dict.fromkeys(buffers) if buffer not in self.existing]
        self.lines += [f"{self.variable(buffer)} = {self.allocation(buffer)}" for buffer in fresh]
        self.existing.update(fresh)
        return fresh

    def launch(self, kernels: Sequence[Kernel]) -> None:
        """Neighbouring kernels share one call into C."""
        buffers = list(dict.fromkeys(buffer for kernel in kernels for buffer in kernel.buffers))
        sizes = {buffer: span(buffer) * buffer.dtype.itemsize for buffer in self.allocate(buffers)}
        lines = [
            f"use_huge_pages(buffers[{buffers.index(each)}], {size});"
            for each, size in sizes.items()
            if size >= HUGE
        ]
        for kernel in kernels:
            name, layout = next(self.kernel_names), lay_out(kernel, self.schedule)
            self.functions.append(KernelWriter(kernel, layout, self.schedule).function(name, buffers))
            shared = f"parallel_for(0, {extent(layout.tasks)}, 1, {name}, buffers);"
            lines.append(shared if layout.tasks else f"{name}(0, 1, buffers);")
        runner = next(self.runner_names)
        self.functions.append("\n    ".join([f"void {runner}(void **buffers) {{", *lines]) + "\n}")
        pointers = ", ".join(f"{self.variable(buffer)}.data_ptr()" for buffer in buffers)
        self.lines.append(f'_{self.name}_library().{runner}(struct.pack("{len(buffers)}P", {pointers}))')

    def call(self, call: Call) -> None:
        arguments = [self.view(each) if isinstance(each, View) else repr(each) for each in call.arguments]
        result = self.variable(call.result)
        self.lines.append(f"{result} = torch.{call.op}({', '.join(arguments)})")
        self.existing.add(call.result)
        if call.op == "convolution":  # its layout depends on which of torch's implementations runs
            moving = [dim for dim, size in enumerate(call.result.shape) if size > 1]
            have, want = (
                ", ".join(f"{result}.stride({dim})" for dim in moving),
                [call.result.strides[dim] for dim in moving],
            )
            self.lines += [
                f"if [{have}] != {want}:",
                f"    {result} = {self.allocation(call.result)}.copy_({result})",
            ]

    def view(self, view: View) -> str:
        buffer, name = view.buffer, self.variable(view.buffer)
        if (view.shape, view.strides, view.offset) == (buffer.shape, buffer.strides, 0):
            return name
        offset = f", {name}.storage_offset() + {view.offset}" if view.offset else ""
        return f"{name}.as_strided({view.shape}, {view.strides}{offset})"

    def finish(self) -> None:
        self.allocate([view.buffer for view in self.plan.outputs])
        written = {store.buffer for kernel in self.plan.kernels for store in kernel.stores}
        for buffer in self.plan.arguments:
            if buffer in written:  # so that autograd notices, as it does after an in-place op
                self.lines.append(f"torch.autograd.graph.increment_version({self.variable(buffer)})")
        self.lines.append(f"return {', '.join(map(self.view, self.plan.outputs)) or '()'}")


def touched(step: Kernel | Call) -> list[Buffer]:
    return step.buffers if isinstance(step, Kernel) else [step.result]
