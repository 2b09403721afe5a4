"""The tools with which a model turns to the user, or to its own later self."""

from pathlib import Path

from nbsolve.agent import questions
from nbsolve.errors import ToolError
from nbsolve.sandbox import Rules, is_secret
from nbsolve.tools import Desk, Tool
from nbsolve.workspace import is_home

_MAX_NOTE, _MAX_QUESTION = 400, 1000


def ask(desk: Desk, question: str) -> str:
    """Ask the user what only they can know. The task waits for them, so do it seldom."""
    return str(questions.ask(desk.session.state, "question", question[:_MAX_QUESTION])["text"])


def request(desk: Desk, why: str, edit: str = "", read: str = "", network: bool = False) -> str:
    """Ask the user to let you `edit` another path, or let trials `read` an outside one or use the `network`."""
    task, wanted = desk.trials.task, []
    options: dict[str, object] = {}
    if edit and desk.workspace.scope != task.edit:
        raise ToolError("This stage's scope is fixed. Say in your reply what else has to change.")
    if edit and (name := _existing(desk, edit)) not in task.edit:
        options["edit"] = [*task.edit, name]
        wanted.append(
            f"change `{name}`{', which is part of the checks' if name in desk.workspace.judges else ''}"
        )
    if read and (path := _readable(task.root / read)) not in task.read:
        options["read"] = list(map(str, [*task.read, path]))
        wanted.append(f"let trials read `{path}`")
    if network and not task.allow_network:
        if not Rules.current().network:
            raise ToolError("This server's admin does not let trials use the network.")
        options["allow_network"] = True
        wanted.append("let trials use the network")
    if not wanted:  # as after a yes, which widens the task before this call is made again
        return "That is allowed now."
    text, shown = f"May the model {' and '.join(wanted)}?", f"Its reason: {why[:_MAX_QUESTION]}"
    return questions.objection(desk.session.state, text, shown=shown, options=options)


def note(desk: Desk, text: str) -> str:
    """Write down a plan or a hypothesis. Notes outlast the conversation, which is summed up when it grows long."""
    desk.session.log("note", text=text[:_MAX_NOTE])
    return "Noted."


TOOLS = (Tool("ask", "read", ask), Tool("request", "write", request), Tool("note", "read", note))


def _existing(desk: Desk, path: str) -> str:
    if not (desk.workspace.root / (name := desk.workspace.name(path))).exists():
        raise ToolError(f"There is no {name}. To add a file, ask for its folder.")
    return name


def _readable(path: Path) -> Path:
    try:
        real = path.resolve(strict=True)
    except (OSError, ValueError, RuntimeError):
        real = None
    # One refusal for all, so that it tells nothing of what is outside.
    if not real or is_secret(real) or is_home(real):
        raise ToolError(f"{path} cannot be asked for.")
    return real
