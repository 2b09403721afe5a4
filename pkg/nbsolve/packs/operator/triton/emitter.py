"""Writes a program as a module: its kernels, and the function that allocates, launches and calls the vendor."""

import re
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import replace

from ..compiler import Buffer, Plan, Program, Source, fuse
from ..compiler.index import dense_strides
from ..compiler.ir import Call, Kernel, View
from ..compiler.naming import Names
from .kernels import write
from .schedule import Schedule, candidates
from .syntax import HELPERS
from .tiling import dot_tiles, pieces, tiles

WIDTH = 110


def schedules(program: Program) -> list[Schedule]:
    """Schedules that each give other code, the one expected to be fastest on an H100 first."""
    plans = {vendor: fuse(program, vendor) for vendor in (True, False)}
    distinct: dict[str, Schedule] = {}
    for schedule in candidates(program, has_vendor=bool(plans[True].vendor_calls)):
        distinct.setdefault(module(program, plans[schedule.vendor], schedule, "operator").text, schedule)
    return list(distinct.values())


def scaled(schedule: Schedule, program: Program, small: Program) -> Schedule:
    """The schedule under which a shrunk program's rows loop and split as the real ones do, or come nearest to it."""

    def outline(plan: Plan, each: Schedule) -> list[tuple[bool, bool]]:
        kernels = [piece for step in plan.kernels for piece in pieces(step, each, str)]
        return [(bool(dot_tiles(piece, each)), tiles(piece, each).columns.blocks > 1) for piece in kernels]

    wanted, plan = outline(fuse(program, schedule.vendor), schedule), fuse(small, schedule.vendor)
    options = [schedule, *(replace(schedule, resident=resident) for resident in (2048, 512, 128, 64, 32))]
    return max(options, key=lambda each: ((got := outline(plan, each)) == wanted, len(got) == len(wanted)))


def emit(program: Program, schedule: Schedule, name: str) -> Source:
    return module(program, fuse(program, schedule.vendor), schedule, name)


def module(program: Program, plan: Plan, schedule: Schedule, name: str) -> Source:
    steps_buffers = [step.buffers if isinstance(step, Kernel) else [step.result] for step in plan.steps]
    names = Names(
        [name, *(buffer.name for buffers in (plan.arguments, *steps_buffers) for buffer in buffers)]
    )
    steps: list[Kernel | Call] = []
    for step in plan.steps:
        steps += pieces(step, schedule, names) if isinstance(step, Kernel) else [step]
    plan = replace(plan, steps=tuple(steps))
    definitions, statements = [], []
    existing = set(plan.arguments)
    for number, step in enumerate(steps):
        if isinstance(step, Call):
            statements += vendor_call(step)
            existing.add(step.result)
        else:
            statements += allocations([store.buffer for store in step.stores], existing)
            stem = "kernel" if len(plan.kernels) == 1 else step.stores[0].buffer.name
            definition, launch = kernel(step, schedule, names(f"{name}_{stem}"))
            definitions.append(definition)
            statements += launch
        if spent := last_used(plan, number):
            statements.append(f"del {', '.join(buffer.name for buffer in spent)}")
    statements += allocations([view.buffer for view in plan.outputs], existing)
    statements.append(f"return {', '.join(map(viewed, plan.outputs))}")
    code = "\n\n\n".join([*definitions, launcher(program, name, statements)])
    code = "\n\n\n".join(
        [*(text.strip() for helper, text in HELPERS.items() if re.search(rf"\b{helper}\b", code)), code]
    )
    imports = ["import torch"]
    if definitions:
        imports += ["import triton", "import triton.language as tl"]
    if "libdevice." in code:
        imports.append("from triton.language.extra import libdevice")
    return Source("\n".join(imports) + f"\n\n\n{code}\n", len(definitions), plan.vendor_calls)


def kernel(step: Kernel, schedule: Schedule, name: str) -> tuple[str, list[str]]:
    written = write(step, schedule)
    parameters = [f"{buffer.name}_ptr" for buffer in step.buffers] + [
        f"{each}: tl.constexpr" for each in written.blocks
    ]
    results = " and ".join(store.buffer.name for store in step.stores)
    lines = [
        "@triton.jit",
        *called(f"def {name}", parameters, ":"),
        f'    """Computes {results}, {written.summary}."""',
    ]
    arguments = [buffer.name for buffer in step.buffers]
    arguments += [f"{key}={value}" for key, value in (written.blocks | written.options).items()]
    return "\n".join(lines + written.lines), called(f"{name}[({written.programs},)]", arguments)


def launcher(program: Program, name: str, statements: list[str]) -> str:
    arguments = program.arguments
    contract = ["Forward only. The caller must pass tensors on one GPU, laid out just so:", ""]
    contract += [
        f"    {described(buffer)}{', updated in place' if number in program.mutated else ''}"
        for number, buffer in enumerate(arguments)
    ]
    contract += ["", "Returns:", *(f"    {described(buffer)}" for buffer in program.outputs)]
    device = f"{arguments[0].name}.device" if arguments else "torch.get_default_device()"
    body = ['"""' + "\n".join(contract), '"""']
    if any("device=device" in statement for statement in statements):
        body.append(f"device = {device}")
    if arguments:  # Triton launches on the current device, whichever the tensors are on
        body += [f"with torch.cuda.device_of({arguments[0].name}):", *(f"    {line}" for line in statements)]
    else:
        body += statements
    header = called(f"def {name}", [buffer.name for buffer in arguments], ":")
    return "\n".join([*header, textwrap.indent("\n".join(body), "    ")])


def described(buffer: Buffer) -> str:
    layout = "contiguous" if buffer.strides == dense_strides(buffer.shape) else f"strides {buffer.strides}"
    return f"{buffer.name}: {str(buffer.dtype).removeprefix('torch.')} {list(buffer.shape)}, {layout}"


def called(function: str, arguments: Sequence[str], end: str = "") -> list[str]:
    if len(line := f"{function}({', '.join(arguments)}){end}") <= WIDTH - 8:
        return [line]
    return [f"{function}(", *(f"    {argument}," for argument in arguments), f"){end}"]


def allocations(buffers: Iterable[Buffer], existing: set[Buffer]) -> list[str]:
    lines = []
    for buffer in buffers:
        if buffer not in existing:
            existing.add(buffer)
            dense = buffer.strides == dense_strides(buffer.shape)
            layout = [str(buffer.shape)] if dense else [str(buffer.shape), str(buffer.strides)]
            function = f"{buffer.name} = torch.{'empty' if dense else 'empty_strided'}"
            lines += called(function, [*layout, f"dtype={buffer.dtype}", "device=device"])
    return lines


def viewed(view: View) -> str:
    buffer = view.buffer
    if (view.shape, view.strides, view.offset) == (buffer.shape, buffer.strides, 0):
        return buffer.name
    if (view.shape, view.strides, view.offset) == (buffer.shape[::-1], buffer.strides[::-1], 0) and len(
        view.shape
    ) == 2:
        return f"{buffer.name}.T"
    offset = f", {buffer.name}.storage_offset() + {view.offset}" if view.offset else ""
    return f"{buffer.name}.as_strided({view.shape}, {view.strides}{offset})"


def vendor_call(call: Call) -> list[str]:
    """Which layout a convolution returns is the vendor's choice, so the one that the kernels expect is asked for."""
    result = call.result
    layout = ""
    if call.op == "convolution":
        order = sorted(range(len(result.shape)), key=lambda dim: -result.strides[dim])
        back = [order.index(dim) for dim in range(len(order))]
        dense = result.strides == dense_strides(result.shape)
        layout = ".contiguous()" if dense else f".permute({order}).contiguous().permute({back})"
    arguments = [viewed(each) if isinstance(each, View) else repr(each) for each in call.arguments]
    return called(f"{result.name} = torch.{call.op}", arguments, layout)


def last_used(plan: Plan, number: int) -> list[Buffer]:
    """The temporaries that can be freed after this step, where a later step could use their memory."""

    def read(step: Kernel | Call) -> list[Buffer]:
        return (
            step.buffers
            if isinstance(step, Kernel)
            else [each.buffer for each in step.arguments if isinstance(each, View)]
        )

    later = plan.steps[number + 1 :]
    needed = {
        *plan.arguments,
        *(view.buffer for view in plan.outputs),
        *(each for step in later for each in read(step)),
    }
    return [buffer for buffer in dict.fromkeys(read(plan.steps[number])) if later and buffer not in needed]
