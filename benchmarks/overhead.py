"""nbsolve's own cost beside its peers', with one scripted model that answers at once.

    python benchmarks/overhead.py [--mini ENV] [--jupyter-ai ENV --cells CELLS.jsonl]

Each ENV is a virtual environment: one with mini-swe-agent, and one with jupyter-ai[magics,jupyternaut] and the
libraries that the cells use. The cells are those of `nbsolve bench cells:PATH`.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path
from statistics import median

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from peer_tools import MODEL, QUIET, completion, mini_command, require_loopback_only

from kernel import Kernel
from scripted import ScriptedModel

ROUNDS, STEPS = 5, 20
GOAL = "Describe each module in a docstring."
OURS = ["--model", "openai-compatible:any", "--base-url"]
# The least that any agent does: one request and one shell. It keeps no record, and has no sandbox.
BARE = """
import http.client, json, subprocess, sys, urllib.parse
server, said = http.client.HTTPConnection(urllib.parse.urlsplit(sys.argv[1]).netloc), []
for _ in range(int(sys.argv[2])):
    server.request("POST", "/v1/chat/completions", json.dumps({"messages": said}).encode())
    line = json.load(server.getresponse())["choices"][0]["message"]["content"]
    said.append(subprocess.check_output(["bash", "-c", line], text=True))
"""
# The agent's first request, from its own prompt and tools. It has not yet read the cell, and has no MCP server's tools.
JUPYTERNAUT = """
import asyncio, sys
from jupyter_ai_jupyternaut.jupyternaut import jupyternaut as own
about = own.JupyternautSystemPromptArgs(model_id=sys.argv[1], persona_name="Jupyternaut", context="")
agent = own.create_agent(
    own.ChatLiteLLM(model=sys.argv[1], api_base=sys.argv[2], streaming=True),
    system_prompt=own.JUPYTERNAUT_SYSTEM_PROMPT_TEMPLATE.render(**about.model_dump()),
    tools=[*own.nb_toolkit, *own.jlab_toolkit, *own.exec_toolkit],
)
asyncio.run(agent.ainvoke({"messages": [{"role": "user", "content": "Fix the cell that failed."}]}))
"""


def timed(command, step, root):
    """The time to the first request, and the median from one request to the next."""
    arrivals = []

    def reply(body):
        arrivals.append(time.perf_counter())
        return step(f"module_{len(arrivals)}.py")

    with ScriptedModel([reply]) as server:
        began = time.perf_counter()
        done = subprocess.run(
            command(server.url), cwd=root, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
    if len(arrivals) != STEPS:
        sys.exit(f"There were {len(arrivals)} requests, and not {STEPS}:\n{done.stdout}{done.stderr}")
    return arrivals[0] - began, median(later - earlier for earlier, later in pairwise(arrivals))


def stepping(mini, root):
    for number in range(1, STEPS + 1):
        (root / f"module_{number}.py").write_text(
            "".join(f"def f{n}(x):\n    return x + {number}\n" for n in range(20))
        )

    def ours(url):
        return [
            Path(sys.executable).with_name("nbsolve"),
            "solve",
            GOAL,
            "--max-calls",
            str(STEPS),
            *OURS,
            url,
        ]

    contestants = {
        "mini-swe-agent, cat": (
            lambda url: mini_command(mini, url, GOAL, STEPS, text_based=False),
            lambda file: completion("", [("bash", {"command": f"cat {file}"})]),
        ),
        "nbsolve, cat in the sandbox": (
            ours,
            lambda file: {"tool": "run", "arguments": {"command": f"cat {file}"}},
        ),
        "nbsolve, its read tool": (ours, lambda file: {"tool": "read", "arguments": {"path": file}}),
        "a bare loop, cat": (
            lambda url: [sys.executable, "-c", BARE, url, str(STEPS)],
            lambda file: completion(f"cat {file}"),
        ),
    }
    rounds = [[timed(*each, root) for each in contestants.values()] for _ in range(ROUNDS + 1)][
        1:
    ]  # one warms up
    medians = [list(map(median, zip(*runs, strict=True))) for runs in zip(*rounds, strict=True)]
    for name, (start, step) in zip(contestants, medians, strict=True):
        shares = start / medians[0][0], step / medians[0][1]
        print(
            f"{name:30}start-up {start:5.2f} s ({shares[0]:.2f}x), a step {step * 1000:5.1f} ms ({shares[1]:.2f}x)"
        )


def sent(python, loading, magic, reply, cases, root):
    """The size of the first request for each failed cell. `%ai fix` sends none for some, since it raises."""
    sizes = {}
    with Kernel(root, python) as kernel:
        for case in cases:
            with ScriptedModel([reply]) as server:
                for code in ("%reset -f", loading, case["setup"], case["cell"], magic.format(url=server.url)):
                    kernel.run(code)
            if server.requests:
                sizes[case["id"]] = int(server.headers[0]["Content-Length"])
    return sizes


def sending(jupyter_ai, cells, root):
    cases = [json.loads(line) for line in cells.read_text().splitlines()]
    python = jupyter_ai / "bin/python"
    solving = f"%solve --max-calls 1 --without 'quick fixes' {' '.join(OURS)} {{url}}"
    own = sent(sys.executable, "%load_ext nbsolve", solving, "", cases, root)
    fixing = "import os; os.environ['OPENAI_API_BASE'] = '{url}'\n%ai fix openai/gpt-4o"
    afresh = "%load_ext jupyter_ai_magic_commands\n%ai reset"  # or it would send the earlier exchanges too
    theirs = sent(python, afresh, fixing, completion("?"), cases, root)
    both = own.keys() & theirs.keys()
    ours, magic = (median(sizes[name] for name in both) for sizes in (own, theirs))
    with ScriptedModel(["?"]) as server:
        subprocess.run(
            [python, "-c", JUPYTERNAUT, MODEL, server.url], cwd=root, check=True, capture_output=True
        )
    print(
        f"The first request for a failed cell, the median of {len(both)} of {len(cases)}: nbsolve {ours:,.0f} bytes"
    )
    for name, size in (("%ai fix", magic), ("Jupyternaut", int(server.headers[0]["Content-Length"]))):
        print(f"  {name}: {size:,.0f} bytes, of which ours is {ours / size:.2f}x")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("--mini", "--jupyter-ai", "--cells"):
        parser.add_argument(name, type=lambda path: Path(path).absolute(), metavar="PATH")
    options = parser.parse_args()
    if bool(options.jupyter_ai) != bool(options.cells) or not (options.mini or options.cells):
        parser.error("give --mini, or --jupyter-ai with --cells, or all three")
    require_loopback_only()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with tempfile.TemporaryDirectory() as folder:
        home, project, notebooks = (Path(folder, name) for name in ("home", "project", "notebooks"))
        for each in (home, project, notebooks):
            each.mkdir()
        os.environ.update(QUIET, HOME=str(home), NBSOLVE_HOME=str(home / "nbsolve"))
        if options.mini:
            stepping(options.mini, project)
        if options.cells:
            sending(options.jupyter_ai, options.cells, notebooks)
    print(f"The load was {os.getloadavg()[0]:.1f}.")


if __name__ == "__main__":
    main()
