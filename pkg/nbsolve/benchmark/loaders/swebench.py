"""SWE-bench instances, each in its official image. Only the official harness scores them, from a predictions file."""

import json
from collections.abc import Iterable
from pathlib import Path

from nbsolve.benchmark.loaders.records import records
from nbsolve.benchmark.problem import Problem, Suite
from nbsolve.events import Json

_PYTHON = "/opt/miniconda3/envs/testbed/bin/python"


def load(file: Path) -> Suite:
    """An instance's patch, tests and hints are never read."""
    instances = records(file, ("instance_id", "problem_statement"), ("image_name", "docker_image", "python"))
    return Suite(
        "swebench",
        "SWE-bench: real issues. Score the predictions with its harness.",
        list(map(_problem, instances)),
    )


def predictions(trials: Iterable[Json]) -> str:
    """Of one policy, model and repeat."""
    rows = (
        {
            "instance_id": trial["task"],
            "model_name_or_path": f"nbsolve.{trial['model']}",
            "model_patch": trial["diff"],
        }
        for trial in trials
    )
    return "".join(f"{json.dumps(row)}\n" for row in rows)


def _problem(instance: Json) -> Problem:
    official = f"docker.io/swebench/sweb.eval.x86_64.{instance['instance_id'].replace('__', '_1776_')}:latest"
    image = instance["image_name"] or instance["docker_image"] or official.lower()
    return Problem(
        instance["instance_id"],
        instance["problem_statement"],
        difficulty="hard",
        options={"python": instance["python"] or _PYTHON},
        image=image,
    )
