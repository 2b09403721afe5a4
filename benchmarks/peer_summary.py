"""The tables of peers.py. Each of nbsolve's arms is paired with each peer, on the tasks that both have run."""

import json
import math
import random

from nbsolve.benchmark import tables
from nbsolve.benchmark.tallies import arms_of, comparisons, summary

OURS = {"combined": ("default", "local"), "model-only": ("gate", "local"), "model-free": ("default", "none")}
PEERS = ("loop", "aider", "mini")
DRAWS, ENOUGH = 2000, 20  # fewer tasks than enough, drawn again, give too narrow an interval
NOTE = f"""
The target is twice as many solved as the best peer, or half as many failed where it solves over half, with half its
tokens per solved task. The ratios are ours over theirs, with 95% paired bootstrap intervals from {ENOUGH} tasks up.
A small model's results do not predict a frontier model's."""


def over(ours, theirs):
    """Nothing over nothing is a draw."""
    return 1 if ours == theirs else ours / theirs if theirs else math.inf


def totals(trials):
    solved = sum(trial["solved"] for trial in trials)
    tokens = sum(sum((trial["tokens"] or {}).values()) for trial in trials)
    return solved, len(trials) - solved, tokens / solved if solved else math.inf


def ratios(pairs):
    """Of the solved, the failed, and the tokens per solved task."""
    ours, theirs = map(totals, zip(*pairs, strict=True))
    return list(map(over, ours, theirs))


def margin(ours, theirs):
    by_task = {trial["task"]: trial for trial in theirs}
    pairs = [(trial, by_task[trial["task"]]) for trial in ours if trial["task"] in by_task]
    if not pairs:
        return None
    draw = random.Random(0)
    drawn = zip(*(ratios(draw.choices(pairs, k=len(pairs))) for _ in range(DRAWS)), strict=True)
    solved, failed, tokens = found = ratios(pairs)
    counts = [totals(side)[0] for side in zip(*pairs, strict=True)]
    row = {"arm": ours[0]["policy"], "against": theirs[0]["policy"], "tasks": str(len(pairs))}
    row["solved"] = "{} to {}".format(*counts)
    for name, ratio, values in zip(
        ("ratio", "failed", "tokens per solved"), found, map(sorted, drawn), strict=True
    ):
        interval = f" ({values[DRAWS // 40]:.2f} to {values[-1 - DRAWS // 40]:.2f})"
        row[name] = f"{ratio:.2f}{interval if len(pairs) >= ENOUGH else ''}"
    wins = failed <= 0.5 if 2 * counts[1] > len(pairs) else solved >= 2
    return row | {"target": "met" if wins and tokens <= 0.5 else "missed"}


def summarise(out):
    files = (file for tool in (*OURS, *PEERS) for file in sorted(out.glob(f"*/{tool}.json")))
    records = [json.loads(file.read_text()) for file in files]
    for suite in sorted({record["suite"] for record in records}):
        arms = arms_of(record for record in records if record["suite"] == suite)
        summaries = {arm: summary(trials, True) for arm, trials in arms.items()}
        peers = sorted((arm for arm in arms if arm[0] in PEERS), key=lambda arm: -summaries[arm]["rate"])
        pairs = [(ours, peer) for peer in peers for ours in arms if ours[0] in OURS]
        gains = [
            gain for ours, peer in pairs for gain in comparisons({peer: arms[peer], ours: arms[ours]}, {})
        ]
        found = tables.tables_of(list(summaries.values()), gains, [])
        if rows := [row for ours, peer in pairs if (row := margin(arms[ours], arms[peer]))]:
            found.append(tables.Table("Margins, the best peer first", "", rows))
        print(f"\n# {suite}", *map(tables.text_of, found), sep="\n\n")
    for file in sorted(out.glob("*/calibration")):
        if faults := json.loads(file.read_text())["faults"]:
            print(f"\nLeft out: {file.parent.name}. {faults[0].splitlines()[0]}")
    print(NOTE)
