"""The one Python API. The magics and the command line are thin skins over it."""

import os
import re
from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any

from nbsolve import config, places
from nbsolve.errors import Conflict, UsageError
from nbsolve.events import SUCCESSES, State, Watcher
from nbsolve.packs import Pack
from nbsolve.plan import Plan, prepare, previewed
from nbsolve.result import Result
from nbsolve.runs import begin, followed_up, go_on, options_of
from nbsolve.sandbox import scratch_folder
from nbsolve.store import Store
from nbsolve.stored import NEWEST, opened

_OF_A_CHECK = {
    "workspace", "hidden", "read", "allow_network", "python", "sandbox", "timeout", "trial_timeout",
    "name", "watch", "packs",
}  # fmt: skip


def solve(
    goal: str = "",
    *,
    apply: bool = False,
    name: str | None = None,
    watch: Watcher | None = None,
    **options: Any,
) -> Result:
    """Repair or write code in a private copy, and check it there.

    The options are those of the command line: `workspace`, `edit`, `check`, `hidden`, `read`, `allow_network`,
    `python`, `mode`, `model`, `base_url`, `max_calls`, `max_tool_calls`, `max_tokens`, `max_cost`, `timeout`,
    `trial_timeout`, `context`, `margin`, `sandbox`, `stages`, `branches`, `role`, `git`, `cache`, `experience`
    and `without`. `tools` are typed functions for the model to call, and `packs` are further Packs.
    Wrong ones raise UsageError. Anything that happens after the session has started, an interrupt included, is
    told by the Result.
    """
    return _applied(begin({"goal": goal, **options}, watch, name=name), apply)


def tune(
    operator: Callable[..., Any] | str | os.PathLike[str],
    /,
    *inputs: Any,
    backend: str = "auto",
    keywords: Mapping[str, Any] = {},
    compile: bool = True,
    workers: int | None = None,
    scheduler: str | None = None,
    **options: Any,
) -> Result:
    """A verified, measured kernel for `operator(*inputs, **keywords)`, or for a KernelBench-style file.

    The result's `code` is the source to keep, and its `kernel` is called as the operator is. `backend` is "auto",
    "triton" or "c". Unless `compile` is false, torch.compile is timed last, for comparison. With `workers` or
    `scheduler`, kernels are tried in local processes or on a Dask cluster, one GPU to each. The other options are
    those of `solve` that say nothing of edits and checks.
    """
    from nbsolve.packs.operator.tuning.procedure import Tuning
    from nbsolve.packs.operator.tuning.request import Request

    if unknown := options.keys() & {"edit", "check", "hidden", "python", "allow_network"}:
        raise UsageError(f"tune takes no {min(unknown)}.")
    request = Request.of(
        operator,
        inputs,
        keywords,
        backend,
        compile,
        options.pop("variable", ""),
        workers=workers,
        scheduler=scheduler,
    )
    if request.file and not options.get("workspace"):
        options["workspace"] = request.file.parent
    return solve(packs=[Pack("tune", claim=partial(Tuning, request)), *options.pop("packs", ())], **options)


def check(*checks: str, **options: Any) -> Result:
    """Run checks on a private copy of the code as it is. The status is `unchanged` if they pass, or else `failed`."""
    if unknown := options.keys() - _OF_A_CHECK:
        raise UsageError(f"check takes no {min(unknown)}.")
    return solve(check=checks, only_check=True, model="none", mode="auto", **options)


def ask(question: str, **options: Any) -> Result:
    """Answer a question about the code. Nothing is run or changed."""
    options["mode"] = "read-only"
    return solve(question, **options)


def inspect(goal: str = "", *, watch: Watcher | None = None, **options: Any) -> Plan:
    """What `solve` would do with the same arguments. No model is called, and nothing is run or changed."""
    options = {name: value for name, value in options.items() if name not in ("apply", "name")}
    with scratch_folder() as scratch:
        return previewed(prepare(goal, scratch, **options), partial(watch or (lambda *_: None), State("")))


def resume(
    result: Result | str,
    *,
    name: str | None = None,
    apply: bool = False,
    watch: Watcher | None = None,
    **options: Any,
) -> Result:
    """Go on with a session that stopped, on what is left of its budget.

    Options replace the session's own. A new `goal`, `check` or `hidden` is a new version of the task.
    """
    result = opened(result)
    if name is not None:
        result.rename(name)
    return _applied(go_on(result, options, watch), apply)


def fork(
    result: Result | str,
    *,
    name: str | None = None,
    apply: bool = False,
    watch: Watcher | None = None,
    **options: Any,
) -> Result:
    """Go on from a session's state as a new session, which starts with all that the old one has spent.

    The options are those of `resume`. With none, the fork of a session that is done or has a question is a copy.
    """
    parent, store = opened(result), Store(places.home())
    if name is not None:
        store.require_free(name)
    forked = Result(store.fork(parent.log, name or ""), live=parent.live)
    if forked.status in (*SUCCESSES, "needs_input") and all(value is None for value in options.values()):
        NEWEST.append(forked)
        return _applied(forked, apply)
    try:
        return resume(forked, apply=apply, watch=watch, **options)
    except UsageError:
        forked.delete()
        raise


def answer(
    result: Result | str, reply: str, watch: Watcher | None = None, expect: str | None = None
) -> Result:
    """Answer a session's question with a fix's number, yes, no and a reason, or words. The task then goes on.

    `expect` is the `key` of the question that is meant; by default, of the one that `result` shows.
    """
    result = opened(result)
    if not (question := result.state.question):
        raise UsageError(f"Session {result.session} has no open question.")
    if question["kind"] == "choice":
        if not reply.strip().isdecimal():
            raise UsageError("Answer with the number of a fix.")
        result.choose(int(reply))
        return followed_up(result, watch)
    agreed, words = _understood(reply, question["kind"])
    if agreed or question.get("goes_on"):
        options_of(result)  # it says so if the task cannot go on, before the answer is spent
    with result.log.writing():
        if (result.state.question or {}).get("key") != (expect or question.get("key")):
            raise Conflict(f"Session {result.session} now asks something else: look at it again.")
        result.log.log("answer", agreed=agreed, text=result.without_secrets(words))
    if agreed and question["kind"] == "consent":
        config.remember("unsandboxed")
    return resume(result, watch=watch) if result.status == "paused" else result


def recheck(result: Result | str, keep: Collection[str], watch: Watcher | None = None) -> Result:
    """Check only some `parts` of a fix, named by their keys, as a new session."""
    result = opened(result)
    proposal = result.state.proposal or {}
    parts = [part for part in proposal.get("parts", ()) if part["key"] in keep]
    if not parts or len(parts) != len(set(keep)):
        raise UsageError(f"Name one or more parts of the fix of session {result.session}, by their keys.")

    result.log.require_intact()
    kept = {"origin": proposal["origin"], "changes": proposal["changes"], "parts": parts}
    contents = [
        content for each in result.changes() for content in (each.before, each.after) if content is not None
    ]
    return begin(options_of(result), watch, kept=kept, blobs=contents)


def _applied(result: Result, wanted: bool) -> Result:
    if wanted and result.status in ("verified", "runs"):
        result.apply()
    return result


def _understood(reply: str, kind: str) -> tuple[bool, str]:
    """Whether a reply agrees, and its other words. A yes with conditions is no yes."""
    if kind == "question":
        if not reply.strip():
            raise UsageError("The answer is empty.")
        return True, reply.strip()
    if re.fullmatch(r"\s*y(es)?[\s.!]*", reply, re.IGNORECASE):
        return True, ""
    if refusal := re.fullmatch(r"\s*no?(?![\w/]|\.\w)[\s,.:;!-]*(.*)", reply, re.IGNORECASE | re.DOTALL):
        return False, refusal[1].strip()
    if kind == "selection" and reply.strip():
        return True, reply.strip()
    raise UsageError("Answer yes or no. A reason may follow a no.")
