"""Hooks see the goal, each tool call and the result. The model here is a script."""

from pathlib import Path
from tempfile import TemporaryDirectory

from stand_in import scripted

import nbsolve
from nbsolve.packs import Pack

house = Pack("house")


@house.hook
def before_tool(name: str, arguments: dict) -> str | None:
    return "Nothing is run by hand here: reply, and the checks will run." if name == "run" else None


@house.hook
def finish(result: nbsolve.Result) -> None:
    print(f"The task is {result.status}, after {result.calls} calls.")


replies = ("run", {"command": "ls"}), ("write", {"path": "VERSION", "text": "2.0\n"}), "Done."
with TemporaryDirectory() as folder, scripted(*replies) as (url, requests):
    Path(folder, "VERSION").write_text("1.0\n")
    result = nbsolve.solve(
        "release 2.0",
        workspace=folder,
        edit="VERSION",
        check="grep -x 2.0 ./VERSION",
        stages=[{"name": "release", "goal": "Raise the version."}],
        packs=[house],
        model="openai-compatible:scripted",
        base_url=url,
    )
assert result.status == "verified" and "Nothing is run by hand" in requests[1]["messages"][-1]["content"]
