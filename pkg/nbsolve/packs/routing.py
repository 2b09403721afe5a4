"""Rules, not a model, say what kind of task this is."""

from collections.abc import Sequence
from contextlib import suppress

from nbsolve.errors import ToolError
from nbsolve.packs.manifest import rule
from nbsolve.packs.pack import Pack
from nbsolve.task import pack_check
from nbsolve.workspace import Workspace

_FILES = 20
_CODE = (".py", ".cu", ".c", ".cc", ".cpp", ".cxx", ".h", ".hpp", "CMakeLists.txt")


def routed(packs: Sequence[Pack], goal: str, checks: Sequence[str], code: str) -> dict[str, str]:
    """The packs whose routes fit, with the reasons. Checks outweigh the goal, and the goal the code."""
    ruled = [pack for pack in packs if pack.route]
    named = [found[0] for found in map(pack_check, checks) if found]
    reasons = {name: "A check names it." for name in named if any(pack.name == name for pack in ruled)}
    for part, text, wording in (("goal", goal, "The goal says"), ("code", code, "The code has")):
        matches = {
            pack.name: rule(part, pack.route[part]).search(text) for pack in ruled if part in pack.route
        }
        for _, name, words in sorted(
            (match.start(), name, match[0]) for name, match in matches.items() if match
        ):
            reasons.setdefault(name, f"{wording} {words!r}.")
    return reasons


def code_of(workspace: Workspace) -> str:
    texts = []
    for name in [name for name in workspace.editable if name.endswith(_CODE)][:_FILES]:
        with suppress(ToolError):
            texts.append(workspace.peek(name, {}))
    return "\n".join(texts)
