"""How the other agents are run: with no telemetry, loopback as their only network, and no sight of the user's files."""

import json
import sys

import psutil

from nbsolve.sandbox import Policy, Python, detect
from scripted import Raw

MODEL = "openai/any"
QUIET = {
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_TELEMETRY": "False",
    "DO_NOT_TRACK": "1",
    "OPENAI_API_KEY": "unused",
    "MSWEA_CONFIGURED": "true",
    "MSWEA_COST_TRACKING": "ignore_errors",
    "MSWEA_MODEL_RETRY_STOP_AFTER_ATTEMPT": "1",
}


def require_loopback_only():
    if psutil.net_if_addrs().keys() != {"lo"}:
        sys.exit(
            f"""Run this with no network: unshare -rn sh -c 'ip link set lo up; exec "$@"' - python {sys.argv[0]} ..."""
        )


def completion(text, calls=(), usage=(1, 1), whole=True):
    """A chat completion in one piece, which is how the peers ask for it."""
    message = {"role": "assistant", "content": text}
    for number, (name, arguments) in enumerate(calls):
        call = {"name": name, "arguments": json.dumps(arguments)}
        message.setdefault("tool_calls", []).append(
            {"id": f"call_{number}", "type": "function", "function": call}
        )
    ending = "tool_calls" if calls else "stop" if whole else "length"
    document = {"id": "chat_1", "object": "chat.completion", "created": 1, "model": "any"}
    document["choices"] = [{"index": 0, "message": message, "finish_reason": ending}]
    document["usage"] = {"prompt_tokens": usage[0], "completion_tokens": usage[1], "total_tokens": sum(usage)}
    return Raw([json.dumps(document)], content_type="application/json")


def mini_command(environment, url, task, steps, text_based):
    """mini-swe-agent, unattended. Its docs advise the text-based format for a model without tool calls."""
    words = [environment / "bin/mini", "--agent-class", "default", "-m", MODEL, "-t", task]
    words += (
        ["--model-class", "litellm_textbased", "-c", "mini_textbased.yaml"]
        if text_based
        else ["-c", "mini.yaml"]
    )
    settings = (
        f"agent.step_limit={steps}",
        f"model.model_kwargs.api_base={url}",
        "model.model_kwargs.timeout=3600",
    )
    return [*map(str, words), *(word for setting in settings for word in ("-c", setting))]


def confined(argv, environment, workspace, seconds, python=None):
    """Runs a command that may run what a model wrote. It can write only in the workspace's parent.

    The checks run on `python`, or else in the peer's own environment.
    """
    if (sandbox := detect(None)).name == "none":
        sys.exit("There is no sandbox here for the peers to run in.")
    own, checking = (Python.find(workspace, str(each)) for each in (environment, python or environment))
    policy = Policy(workspace.parent, runtime=(*own.runtime, *checking.runtime), network=True)
    env = QUIET | {"PYTHONDONTWRITEBYTECODE": "1", "PATH": f"{checking.executable.parent}:/usr/bin:/bin"}
    return sandbox.run(argv, policy, cwd=workspace, env=env, seconds=seconds)
