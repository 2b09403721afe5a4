"""Everything that is settled before a task's first call. `inspect` stops here, and `solve` goes on."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, fields, replace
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
from nbsolve.packs.gathering import gathered, require_owners, tools_of
from nbsolve.packs.hooks import heard
from nbsolve.packs.pack import Pack
from nbsolve.packs.shelves import Shelves
from nbsolve.request import Request
from nbsolve.sandbox import Python, Rules, Sandbox, detect
from nbsolve.strategies.procedure import Procedure
from nbsolve.strategies.stages import divided
from nbsolve.task import Task
from nbsolve.tools import Tool
from nbsolve.views import budget_figure, plan_text
from nbsolve.workspace.examination import failure_of
from nbsolve.workspace.git import dirty_notes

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
    owner: Pack  # of the procedure
    packs: Sequence[Pack]  # those that are on
    arguments: Json  # enough to ask for the same task again
    needs: list[str]  # with these options, which `arguments` may not hold
    sandbox: Sandbox
    python: Python
    scratch: Path
    may_run: bool  # false until the user agrees to run code with no isolation

    @property
    def record(self) -> Json:
        """For the event that begins a run."""
        return {"arguments": self.arguments, "needs": self.needs, "plan": self.plan.to_dict()}


@discreet()
def prepare(
    goal: str,
    scratch: Path,
    *,
    packs: Sequence[Pack] = (),
    tools: Sequence[Tool | Callable[..., Any]] = (),
    as_logged: bool = False,
    **options: Any,
) -> Prepared:
    """Raises UsageError for whatever is wrong with the request. It changes nothing and runs nothing.

    The `options` are a Request's, settings, and packs' flags. A goal that is `as_logged` has been through the
    templates and the hooks.
    """
    request, chosen, flags = _sorted_out(options)
    rules = Rules.current()
    settings, notes = config.load(request.root, chosen)
    if (seconds := rules.seconds(settings.timeout)) < settings.timeout:
        notes.append(f"This server's admin allows a task {seconds:g} s, whatever --timeout says.")
        settings = replace(settings, timeout=seconds)
    brought, own_tools = packs or (), tools_of(tools or ())
    visible = {**vars(settings), "python": request.python, **flags}  # to the packs
    packs = gathered(brought, own_tools, request.root, settings, visible)
    require_owners(flags, packs)
    asked = request.task((goal or "").strip(), settings)
    task = _shaped(asked, request, packs, notes, as_logged)
    model = model_for(settings, notes)
    procedure, owner, on = claimed(task, packs, model, scratch, notes)
    _require_offered(own_tools, procedure)
    notes += dirty_notes(task.root) if task.edit and settings.git != "off" else []
    sandbox, task = detect(settings.sandbox), procedure.task
    if procedure.runs_code:
        rules.require(sandbox.name, task.allow_network)
    arguments = {
        **request.again(task),
        "check": asked.checks,  # with none, the task has its stages'
        **chosen,
        **flags,
        "mode": settings.mode,
        "git": settings.git,
        "model": settings.model,
        "escalate": settings.escalate,
        **procedure.arguments,
    }
    names = {pack.name for pack in brought}
    needs = {
        "cell": task.cell,
        "base_url": settings.base_url and procedure.model and not is_small(procedure.model),
        "tools": own_tools,
        "packs": any(pack.tools or pack.hooks for pack in packs if pack.name in names),
    }
    plan = _plan(procedure, settings, sandbox, list(dict.fromkeys(notes)))
    hide = Secrets.around(task, procedure.model).hide_all
    return Prepared(
        replace(plan, **{name: hide(getattr(plan, name)) for name in ("goal", "checks", "cell", "notes")}),
        procedure,
        owner,
        on,
        arguments | {name: hide(arguments.get(name)) for name in (*_MAY_SPELL_SECRETS, *flags)},
        [name for name, is_needed in needs.items() if is_needed],
        sandbox,
        _python(task, sandbox, request.python or next(filter(None, map(named_python, asked.checks)), None)),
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
        notes=list(dict.fromkeys(prepared.plan.notes + (dirty_notes(task.root) if task.edit else []))),
    )


def _sorted_out(options: Json) -> tuple[Request, Json, Json]:
    """Into the Request, the settings, and what is left: the packs' flags."""
    rest = dict(options)
    asked = {each.name: rest.pop(each.name) for each in fields(Request) if each.name in rest}
    settings = {each.name: rest.pop(each.name) for each in fields(config.Settings) if each.name in rest}
    return Request(**asked), settings, rest


def _shaped(task: Task, request: Request, packs: Sequence[Pack], notes: list[str], as_logged: bool) -> Task:
    """By the templates, the `input` hooks and the workflows."""
    packs = [pack for pack in packs if pack.name not in task.without]
    shelves, stages = Shelves(task.root, packs, notes, task.hidden), request.stages
    if task.goal and not as_logged:
        listening = [pack for pack in packs if pack.is_for_all and not pack.problem()]
        task = replace(task, goal=heard(shelves.expanded(task.goal), listening, notes).strip())
    if isinstance(stages, str) and stages not in ("auto", "none", "model"):
        stages = shelves.workflow(stages) or stages
    return divided(task, stages, request.branches, request.role)


def _require_offered(tools: Sequence[Tool], procedure: Procedure) -> None:
    task, offered = procedure.task, {tool.name for tool in procedure.tools}
    if unused := [tool for tool in tools if tool.schema and tool.name not in (*offered, *task.without)]:
        problem = f"The tool {unused[0].name} needs a model that can use tools (--model)"
        if task.read_only:
            problem += ', and a question needs one that only reads: Tool.of(function, "read")'
        raise UsageError(f"{problem}.")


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
        sandbox_gaps=[*sandbox.gaps, *(sandbox.gpu_gaps if task.gpu else ())],
        capabilities=procedure.capabilities,
        context=measure(first.request, first.sections, model, task.budget),
        budget=asdict(task.budget),
        notes=notes,
        cell={name: getattr(cell, name) for name in ("id", "notebook", "source", "typed")} if cell else None,
    )


def model_for(settings: config.Settings, notes: Sequence[str] = ()) -> Model | None:
    """The one to escalate to is opened too, so that a fault in it shows before any call."""
    model = _opened(settings, notes)
    if settings.escalate:
        _opened(settings.escalated(), notes)
    return model


def _opened(settings: config.Settings, notes: Sequence[str]) -> Model | None:
    record = {key: getattr(settings, key) for key in ("native_tools", "input_price", "output_price", "seed")}
    try:
        model = open_model(
            settings.chosen_model,
            home=places.lasting(),
            base_url=settings.base_url,
            api_key_env=settings.api_key_env,
            profile=settings.profile,
            providers=settings.providers,
            overrides={key: value for key, value in record.items() if value is not None},
        )
    except UsageError as error:
        if notes:  # a setting that was not heeded may be the cause
            raise UsageError(f"{str(error).removesuffix('.')}. {' '.join(notes)}") from None
        raise
    if model and not model.record.priced and (settings.max_cost, settings.weekly_cap) != (None, None):
        table = " under providers" if settings.model == settings.escalate else ""
        raise UsageError(
            f"--max-cost and weekly_cap need the prices of {model.record.name}: "
            f"set input_price and output_price{table} in {config.user_file()}."
        )
    return model


def _python(task: Task, sandbox: Sandbox, named: str | None) -> Python:
    if sandbox.foreign:
        return Python.in_image(named)
    return Python.find(task.root, named) if task.edit and not task.cell else Python.current()
