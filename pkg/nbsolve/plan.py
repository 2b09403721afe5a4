"""Everything that is settled before a task's first call. `inspect` stops here, and `solve` goes on."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, fields, replace
from functools import partial
from pathlib import Path
from typing import Any

from nbsolve import config, places
from nbsolve.agent.context import Survey
from nbsolve.agent.meter import measure
from nbsolve.agent.prompts import is_small
from nbsolve.agent.secrets import Secrets, discreet
from nbsolve.checks import named_python
from nbsolve.errors import UsageError
from nbsolve.events import Json
from nbsolve.models import Model, open_model
from nbsolve.packs.claiming import claimed
from nbsolve.packs.finding import installed
from nbsolve.packs.hooks import heard
from nbsolve.packs.pack import Pack
from nbsolve.packs.shelves import Shelves
from nbsolve.sandbox import Python, Rules, Sandbox, detect, is_secret
from nbsolve.strategies.procedure import Procedure
from nbsolve.strategies.stages import divided
from nbsolve.task import Cell, Task, pack_check
from nbsolve.tools import Tool
from nbsolve.views import budget_figure, plan_text
from nbsolve.workspace.examination import failure_of
from nbsolve.workspace.git import dirty_notes

PathLike = str | os.PathLike[str]
Paths = PathLike | Iterable[PathLike]

_MAY_SPELL_SECRETS = ("check", "hidden", "base_url", "stages", "metric")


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
    escalate: str  # the model that takes over if this one fails
    sandbox: str
    sandbox_gaps: list[str]
    capabilities: dict[str, Json]
    context: Json
    budget: Json
    notes: list[str]
    map: Json | None = None  # for `inspect`: the files, as they rank before any check has run
    cell: Json | None = None  # its `id`, `notebook`, `source` and `typed`

    def to_dict(self) -> Json:
        return asdict(self)

    @property
    def figure(self) -> Any:
        """A plotly figure of where the tokens go."""
        from plotly.graph_objects import Figure

        return Figure(budget_figure(self.to_dict()))

    def __repr__(self) -> str:
        return plan_text(self.to_dict())


@dataclass(frozen=True)
class Prepared:
    plan: Plan
    procedure: Procedure
    packs: Sequence[Pack]  # those that are on
    arguments: Json  # enough to ask for the same task again
    sandbox: Sandbox
    python: Python
    scratch: Path
    may_run: bool  # false until the user agrees to run code with no isolation


@discreet()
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
    select: bool = False,
    stages: Any = None,
    branches: int = 1,
    role: str | Iterable[str] = (),
    metric: str | None = None,
    maximise: bool = False,
    python: str | None = None,
    cell: Cell | None = None,
    packs: Sequence[Pack] = (),
    tools: Sequence[Tool | Callable[..., Any]] = (),
    without: str | Iterable[str] = (),
    as_logged: bool = False,
    **given: Any,
) -> Prepared:
    """Raises UsageError for whatever is wrong with the request. It changes nothing and runs nothing.

    A goal that is `as_logged` has been through the templates and the hooks.
    """
    root = _root(workspace)
    flags = {name: given[name] for name in given.keys() - {each.name for each in fields(config.Settings)}}
    settings, notes = config.load(root, {name: given[name] for name in given.keys() - flags.keys()})
    packs = _packs(root, settings, flags, packs, tools)
    shelves, goal = Shelves(root, packs, notes), (goal or "").strip()
    if not as_logged:
        listening = [pack for pack in packs if (pack.always or not pack.route) and not pack.problem()]
        goal = heard(shelves.expanded(goal), listening, notes).strip()
    if isinstance(stages, str) and stages not in ("auto", "none", "model"):
        stages = shelves.workflow(stages) or stages
    unseen = [hidden] if isinstance(hidden, str | os.PathLike) else list(hidden or ())
    hidden_checks = [each for each in unseen if isinstance(each, str) and pack_check(each)]
    hidden_files = _each([each for each in unseen if each not in hidden_checks])
    rules = Rules.current()
    if (seconds := rules.seconds(settings.timeout)) < settings.timeout:
        notes.append(f"This server's admin allows a task {seconds:g} s, whatever --timeout says.")
        settings = replace(settings, timeout=seconds)
    read_only = settings.mode == "read-only"
    commands = _texts(check)
    task = Task(
        goal,
        root,
        edit=tuple(dict.fromkeys(_in_scope(root, path) for path in _each(edit)))
        or (() if cell or read_only else (".",)),
        checks=commands,
        hidden=tuple(_located(root, path, "--hidden", file=True) for path in hidden_files),
        hidden_checks=tuple(hidden_checks),
        read=tuple(_located(root, path, "--read") for path in _each(read)),
        allow_network=allow_network,
        read_only=read_only,
        asks_first=settings.mode == "ask",
        select=select,
        cell=cell,
        budget=settings.budget,
        metric=metric or "",
        maximise=maximise,
        without=_texts(without),
    )
    task = divided(task, stages, branches, role)
    if secret := next(filter(is_secret, task.read), None):
        raise UsageError(f"--read {secret}: credentials are never readable in the sandbox.")
    procedure, on = claimed(
        task, packs, model_for(settings, notes, bool(given.get("base_url"))), scratch, notes
    )
    offered = {tool.name for tool in procedure.tools}
    if unused := [tool for tool in packs[0].tools if tools and tool.schema and tool.name not in offered]:
        raise UsageError(
            f"The tool {unused[0].name} needs a model that can use tools (--model)"
            + (', and a question needs one that only reads: Tool.of(function, "read").' if read_only else ".")
        )
    notes += dirty_notes(root) if task.edit else []
    sandbox, task = detect(settings.sandbox), procedure.task
    if procedure.runs_code:
        rules.require(sandbox.name, task.allow_network)
    arguments = {
        "workspace": str(root),
        "edit": task.edit,
        "check": commands,
        "hidden": [*map(str, task.hidden), *task.hidden_checks],
        "read": list(map(str, task.read)),
        "allow_network": allow_network,
        "select": select,
        "python": python,
        "without": task.without,
        "for_cell": bool(task.cell),
        **given,
        "mode": settings.mode,
        "git": settings.git,
        "model": settings.model,
        "addressed": bool(settings.base_url and procedure.model and not is_small(procedure.model)),
        **procedure.arguments,
    }
    python = python or next(filter(None, map(named_python, commands)), None)
    plan = _plan(procedure, settings, sandbox, list(dict.fromkeys(notes)))
    secrets = Secrets.around(task, procedure.model)
    return Prepared(
        replace(
            plan,
            **{name: secrets.hide_all(getattr(plan, name)) for name in ("goal", "checks", "cell", "notes")},
        ),
        procedure,
        on,
        arguments | {name: secrets.hide_all(arguments.get(name)) for name in (*_MAY_SPELL_SECRETS, *flags)},
        sandbox,
        _python(task, sandbox, python),
        scratch,
        may_run=not procedure.runs_code or sandbox.name != "none" or settings.unsandboxed,
    )


def previewed(prepared: Prepared, activity: Callable[[str, float | None], None]) -> Plan:
    """The plan with its map. A task draws that only once a model is needed, so that no quick fix waits for it."""
    procedure, task = prepared.procedure, prepared.procedure.task
    is_sent = procedure.capabilities.get("map", {}).get("selected")
    if not (is_sent or task.edit):
        return prepared.plan
    survey = Survey.of(task, procedure.model, procedure.workspace, {}, failure_of(task.cell), activity)
    drawn = survey.map()
    first = procedure.opening(survey.sections(drawn) if is_sent else {})
    context = measure(first.request, first.sections, procedure.model, task.budget)
    return replace(
        prepared.plan,
        map=drawn.to_dict() | {"text": Secrets.around(task, procedure.model).hide(drawn.text)},
        context=context,
    )


def _packs(
    root: Path,
    settings: config.Settings,
    flags: Json,
    given: Sequence[Pack],
    tools: Sequence[Tool | Callable[..., Any]],
) -> list[Pack]:
    """Those that the caller brings come first, and must work."""
    if tools:
        given = [Pack("tools", [each if isinstance(each, Tool) else Tool.of(each) for each in tools]), *given]
    names = {pack.name for pack in given}
    found = installed(root, settings, {**vars(settings), **flags})
    packs = [*given, *(pack for pack in found if pack.name not in names)]
    if problem := next(filter(None, (pack.problem() for pack in given)), None):
        raise UsageError(problem)
    for flag in flags:
        by_cost = sorted(packs, key=lambda pack: bool(pack.route) and not pack.always)
        if not any(not pack.problem() and flag in pack.flags for pack in by_cost):
            raise UsageError(f"{flag}: there is no such setting.")
    return packs


def _plan(procedure: Procedure, settings: config.Settings, sandbox: Sandbox, notes: list[str]) -> Plan:
    task, model, cell = procedure.task, procedure.model, procedure.task.cell
    assert procedure.route
    kind, reasons = procedure.route
    summing = "A full window is summed up from the log, and the contract is kept whole."
    procedure.consider(
        "task memory", bool(model) and not is_small(model), summing, "No model holds a conversation."
    )
    lasting = "while this kernel lives" if cell else "also after a kill"
    procedure.consider(
        "control", True, f"It can be paused, cancelled and resumed on the same budget, {lasting}."
    )
    asking = "Nothing that a model wrote runs until you approve it."
    procedure.consider("approvals", task.asks_first, asking, "Only a wider scope or the network needs one.")
    if task.edit:
        committing = f"Apply also makes a git {settings.git}."
        procedure.consider("git", settings.git != "off", committing, "It was not asked for (--git).")
    first = procedure.opening()
    return Plan(
        goal=task.goal,
        workspace=str(task.root),
        route=kind,
        reasons=reasons,
        **procedure.outline,
        model=model.record.name if model else "none",
        escalate=settings.escalate if settings.escalate and settings.escalate != settings.model else "",
        sandbox=sandbox.name,
        sandbox_gaps=[*sandbox.gaps, *sandbox.gpu_gaps * task.gpu],
        capabilities=procedure.capabilities,
        context=measure(first.request, first.sections, model, task.budget),
        budget=asdict(task.budget),
        notes=notes,
        cell={name: getattr(cell, name) for name in ("id", "notebook", "source", "typed")} if cell else None,
    )


def model_for(
    settings: config.Settings, notes: Sequence[str] = (), url_is_given: bool = False
) -> Model | None:
    name = settings.chosen_model
    opened = partial(
        open_model, home=places.lasting(), profile=settings.profile, providers=settings.providers
    )
    addressed = partial(opened, base_url=settings.base_url, api_key_env=settings.api_key_env)
    record = {key: getattr(settings, key) for key in ("native_tools", "input_price", "output_price")}
    models = []
    try:
        # The settings' address and prices are the first model's. A fault in the second shows before any call.
        if name != (stronger := settings.escalate):
            overrides = {key: value for key, value in record.items() if value is not None}
            models.append(addressed(name, overrides=overrides))
        if stronger:
            has_no_address = stronger.startswith(("openai-compatible:", "openai-compatible@"))
            models.append(
                (addressed if has_no_address or (url_is_given and not models) else opened)(stronger)
            )
    except UsageError as error:
        raise UsageError(
            ". ".join([str(error).removesuffix("."), " ".join(notes)]) if notes else str(error)
        ) from None
    for model in filter(None, models):
        if not model.record.priced and (settings.max_cost, settings.weekly_cap) != (None, None):
            raise UsageError(
                f"--max-cost and weekly_cap need the prices of {model.record.name}: set input_price and "
                f"output_price{' under providers' * (model.record.name == stronger)} in {config.user_file()}."
            )
    return models[0]


def _python(task: Task, sandbox: Sandbox, named: str | None) -> Python:
    if sandbox.foreign:
        return Python.in_image(named)
    return Python.find(task.root, named) if task.edit and not task.cell else Python.current()


def _texts(given: str | Iterable[str] | None) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given or ())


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
