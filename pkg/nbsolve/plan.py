"""Everything that is settled before a task's first call. `inspect` stops here, and `solve` goes on."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from nbsolve import config
from nbsolve.agent.meter import measure
from nbsolve.agent.prompts import failure_of, is_small, opening, single_target
from nbsolve.checks import CellGuards, CellRuns, Check, Hidden, Imports, named_python
from nbsolve.errors import ToolError, UsageError
from nbsolve.events import Json
from nbsolve.models import Model, local_is_installed, open_model
from nbsolve.packs import GENERAL, Pack, check_for, route
from nbsolve.packs.operator.tuning import BLANK_REQUEST, Request, Tuning, request_in
from nbsolve.sandbox import Python, Sandbox, detect, is_secret
from nbsolve.strategies.search import Source
from nbsolve.task import Cell, Task
from nbsolve.tools import Tool
from nbsolve.views import plan_text
from nbsolve.workspace import Workspace, is_home

PathLike = str | os.PathLike[str]
Paths = PathLike | Iterable[PathLike]

_SHORT_PATH_CALLS, _LOOP_CALLS = 12, 40
_FILES_ROUTED_BY = 20
_NO_OPERATOR = (
    "It needs nbsolve[operator], a call in the goal or a KernelBench-style file, and no check of yours"
)


@dataclass(frozen=True)
class Plan:
    """What a task would do, and why."""

    goal: str
    workspace: str
    route: str
    reasons: list[str]
    path: str  # "short", "tools" or "model-free"
    edit: list[str]
    checks: list[str]
    model: str
    sandbox: str
    sandbox_gaps: list[str]
    capabilities: dict[str, Json]
    context: Json
    budget: Json
    notes: list[str]

    def to_dict(self) -> Json:
        return asdict(self)

    def __repr__(self) -> str:
        return plan_text(self.to_dict())


@dataclass(frozen=True)
class Prepared:
    plan: Plan
    task: Task
    arguments: Json
    workspace: Workspace
    checks: Sequence[Check]
    model: Model | None
    tools: Sequence[Tool]
    guidance: str
    sources: Mapping[str, Source]
    sandbox: Sandbox
    python: Python
    may_run: bool  # false until the user agrees to run code with no isolation
    tuning: Tuning | None  # it takes the place of a repair


def prepare(
    goal: str,
    scratch: Path,
    *,
    workspace: PathLike | None = None,
    edit: Paths = (),
    check: str | Iterable[str] = (),
    hidden: Paths = (),
    read: Paths = (),
    allow_network: bool = False,
    python: str | None = None,
    read_only: bool = False,
    cell: Cell | None = None,
    packs: Sequence[Pack] = (),
    request: Request | None = None,
    **given: Any,
) -> Prepared:
    """Raises UsageError for whatever is wrong with the request. It changes nothing and runs nothing."""
    root = _root(workspace)
    settings, notes = config.load(root, given)
    commands = (check,) if isinstance(check, str) else tuple(check or ())
    task = Task(
        (goal or "").strip(),
        root,
        edit=tuple(dict.fromkeys(_in_scope(root, path) for path in _each(edit)))
        or (() if cell or read_only else (".",)),
        checks=commands,
        hidden=tuple(_located(root, path, "--hidden", file=True) for path in _each(hidden)),
        read=tuple(_located(root, path, "--read") for path in _each(read)),
        allow_network=allow_network,
        read_only=read_only,
        cell=cell,
        budget=settings.budget,
    )
    if secret := next(filter(is_secret, task.read), None):
        raise UsageError(f"--read {secret}: credentials are never readable in the sandbox.")
    if request := request or request_in(task):
        return _prepare_tuning(task, scratch, request, settings, notes, given)
    _validate(task)
    for pack in (packs := (*packs, GENERAL)):
        pack.ensure_usable()
    space, model = Workspace(task, scratch / "write"), _model(settings, notes)
    if read_only and not model:
        raise UsageError("A question needs a model: install nbsolve[local], or name one with --model.")
    checks = [] if read_only else _checks(task, packs)
    target = None if read_only else single_target(space, model)
    offered = (tool for pack in packs for tool in pack.tools if tool.effect == "read" or not read_only)
    tools = [] if not model or target or is_small(model) else list(offered)
    if task.budget.calls is None:
        task = replace(task, budget=replace(task.budget, calls=_LOOP_CALLS if tools else _SHORT_PATH_CALLS))
    guidance = "\n".join(pack.guidance for pack in packs if pack.guidance)
    failure = failure_of(cell)
    first = opening(task, space, model, tools, guidance, {}, failure)
    kind, reasons = route(task.goal, cell.source if cell else _code(space))
    capabilities = _capabilities(task, checks, model, tools, kind, packs)
    sandbox = detect(settings.sandbox)
    plan = Plan(
        goal=task.goal,
        workspace=str(root),
        route=kind,
        reasons=reasons,
        path="tools" if tools else "short" if model else "model-free",
        edit=list(task.edit) or ([] if read_only else ["the cell"]),
        checks=[check.name + " (hidden)" * check.hidden for check in checks],
        model=model.record.name if model else "none",
        sandbox=sandbox.name,
        sandbox_gaps=list(sandbox.gaps),
        capabilities=capabilities,
        context=measure(first.request, first.sections, model, task.budget),
        budget=asdict(task.budget),
        notes=notes,
    )
    arguments = {"workspace": str(root), "edit": task.edit, "check": commands, "allow_network": allow_network}
    arguments |= {
        "hidden": list(map(str, task.hidden)),
        "read": list(map(str, task.read)),
        "python": python,
        **given,
    }
    python = python or next(filter(None, map(named_python, commands)), None)
    return Prepared(
        plan,
        task,
        {**arguments, "for_cell": bool(cell)},
        space,
        checks,
        model,
        tools,
        guidance,
        {
            name: source
            for pack in packs
            for name, source in pack.sources.items()
            if capabilities[name]["selected"]
        },
        sandbox,
        Python.current() if cell or read_only else Python.find(root, python),
        may_run=sandbox.name != "none" or settings.unsandboxed,
        tuning=None,
    )


def _prepare_tuning(
    task: Task, scratch: Path, request: Request, settings: config.Settings, notes: list[str], given: Json
) -> Prepared:
    model = _model(settings, notes)
    tuning = Tuning(request, model, config.home() / "schedules")
    task, sandbox = tuning.adapted(task), detect(settings.sandbox)
    space = Workspace(task, scratch / "write")
    plan = Plan(
        goal=task.goal,
        workspace=str(task.root),
        route="operator",
        reasons=[request.reason],
        path="short" if "model" in tuning.sources else "model-free",
        edit=[tuning.destination(space) or "the cell"],
        checks=["proof", "timing"],
        model=model.record.name if model else "none",
        sandbox=sandbox.name,
        sandbox_gaps=[*sandbox.gaps, *sandbox.gpu_gaps * task.gpu],
        capabilities=_recorded(tuning.capabilities),
        context=measure(BLANK_REQUEST, {}, model, task.budget),  # the rest is known once the code is traced
        budget=asdict(task.budget),
        notes=notes,
    )
    arguments = {"workspace": str(task.root), "read": list(map(str, task.read)), **given}
    arguments |= {"for_cell": not request.file, "tune": request.settings}
    may_run = sandbox.name != "none" or settings.unsandboxed
    return Prepared(
        plan, task, arguments, space, (), model, (), "", tuning.sources, sandbox, Python.current(),
        may_run, tuning,
    )  # fmt: skip


def _validate(task: Task) -> None:
    if task.read_only and not task.goal:
        raise UsageError("There is no question to answer.")
    if not (task.goal or task.checks or (task.cell and task.cell.source)):
        raise UsageError("There is nothing to repair: give a goal, or a --check that fails.")
    if is_home(task.root) and (task.edit or not task.cell):
        raise UsageError(
            f"{task.root} holds more than a project: work in a folder of its own, or give --workspace."
        )
    if task.cell and task.hidden and not task.edit:
        raise UsageError("--hidden tests files, not a cell: give --edit too.")


def _checks(task: Task, packs: Sequence[Pack]) -> list[Check]:
    checks = [check_for(spec, task.root, packs) for spec in task.checks]
    if task.cell:
        checks = [CellGuards(task.cell), CellRuns(task.cell), *checks]
    return [*(checks or [Imports()]), *map(Hidden, task.hidden)]


def _model(settings: config.Settings, notes: Sequence[str]) -> Model | None:
    record = {name: getattr(settings, name) for name in ("native_tools", "input_price", "output_price")}
    try:
        model = open_model(
            settings.model or ("local" if local_is_installed() else "none"),
            home=config.home(),
            base_url=settings.base_url,
            api_key=os.environ.get(settings.api_key_env),
            overrides={name: value for name, value in record.items() if value is not None},
        )
    except UsageError as error:
        raise UsageError(f"{error}{'. ' * bool(notes)}{' '.join(notes)}") from None
    if (
        model
        and settings.max_cost is not None
        and None in (model.record.input_price, model.record.output_price)
    ):
        raise UsageError(
            f"--max-cost needs the model's prices: set input_price and output_price in {config.user_file()}."
        )
    return model


def _capabilities(
    task: Task,
    checks: Sequence[Check],
    model: Model | None,
    tools: Sequence[Tool],
    kind: str,
    packs: Sequence[Pack],
) -> dict[str, Json]:
    """For each: whether it is selected, with the reason for and the reason against."""
    writes_cell = bool(task.cell and not task.cell.error)
    tested = any(check.behavioural and not check.hidden for check in checks)
    choices = {
        name: (not task.read_only, "A pack offers it.", "Nothing is changed.")
        for p in packs
        for name in p.sources
    }
    choices |= {
        "quick fixes": (
            not task.read_only and not writes_cell,
            "They cost no call.",
            "There is no error to mend.",
        ),
        "mutations": (tested, "A check tests results.", "No check tests results."),
        "model": (bool(model), "It is asked when the rest fails.", "The model is none."),
        "tools": (
            bool(tools),
            "There is more than one target.",
            "There is one target, or no model that can use them.",
        ),
        "live variables": (bool(task.cell), "The task is in a kernel.", "The task is about files."),
        "hidden tests": (bool(task.hidden), "They judge the final candidate.", "None was given."),
    }
    if kind != "general":
        present = any(pack.name == kind for pack in packs)
        lack = _NO_OPERATOR if kind == "operator" else "It is not installed"
        choices[f"{kind} pack"] = (
            present,
            "The task is routed to it.",
            f"{lack}: the general pack takes the task.",
        )
    return _recorded(choices)


def _recorded(choices: Mapping[str, tuple[bool, str, str]]) -> dict[str, Json]:
    return {
        name: {
            "selected": selected,
            "activated": False,
            "delivered": False,
            "reason": pro if selected else con,
        }
        for name, (selected, pro, con) in choices.items()
    }


def _code(workspace: Workspace) -> str:
    texts = []
    for name in [name for name in workspace.editable if name.endswith((".py", ".cu"))][:_FILES_ROUTED_BY]:
        with suppress(ToolError):
            texts.append(workspace.peek(name, {}))
    return "\n".join(texts)


def _each(paths: Paths | None) -> list[Path]:
    listed = [paths] if isinstance(paths, str | os.PathLike) else paths or ()
    return [Path(os.path.expanduser(path)) for path in listed]


def _root(workspace: PathLike | None) -> Path:
    [root] = _each(workspace or ".")
    if not os.path.isdir(root):
        raise UsageError(f"The workspace {root} is not a folder.")
    return root.resolve()


def _in_scope(root: Path, path: Path) -> str:
    found = next((place.resolve() for place in (root / path, path) if os.path.exists(place)), None)
    if not found:
        raise UsageError(
            f"--edit {path}: there is no such file or folder in {root}. To add a file, name its folder."
        )
    if not found.is_relative_to(root):
        raise UsageError(f"--edit {path} is outside the workspace {root}.")
    if is_secret(found.relative_to(root)):
        raise UsageError(f"--edit {path}: credentials are never read or changed.")
    return found.relative_to(root).as_posix()


def _located(root: Path, path: Path, option: str, file: bool = False) -> Path:
    exists = os.path.isfile if file else os.path.exists
    found = next(
        (place.resolve() for place in (path, root / path) if exists(place) and os.access(place, os.R_OK)),
        None,
    )
    if not found:
        raise UsageError(f"{option} {path}: there is no such {'file' if file else 'file or folder'} to read.")
    return found
