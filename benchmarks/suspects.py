"""How often the function that a real fix changed is among those that nbsolve tries changing. No model is asked.

    python benchmarks/suspects.py SUITE [--python ENV]

SUITE is one that commits.py made, or any other with reference fixes.
"""

import argparse
import ast
import os
import tempfile
from pathlib import Path

import nbsolve
from nbsolve.benchmark.suites import open_suite
from nbsolve.packs import Pack
from nbsolve.strategies.grafts import functions_of
from nbsolve.strategies.suspects import suspects


def bodies(source):
    return {name: ast.dump(node) for name, node in functions_of(ast.parse(source)).items()}


def place_of_the_fix(problem, root, python):
    """Counted from 1, or None if no suspect was changed."""
    found, pack = [], Pack("suspects")
    pack.source(lambda run: found.extend(suspects(run)) or (), "listing")
    problem.lay(root)
    alone = {"model": "none", "packs": [pack], "without": ["quick fixes", "mutations"], "stages": "none"}
    task = {"workspace": root, "edit": problem.edit, "check": problem.check, "python": python}
    nbsolve.solve(problem.goal, **task, **alone, **problem.options)
    for place, (path, function) in enumerate(found, 1):
        before = (root / path).read_bytes()
        if bodies(before)[function] != bodies(problem.reference.get(path, before)).get(function):
            return place
    return None


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("suite")
    parser.add_argument("--python", metavar="ENV")
    options, places = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as folder:
        os.environ["NBSOLVE_HOME"] = str(Path(folder, "home"))
        for problem in open_suite(options.suite).problems:
            places.append(place_of_the_fix(problem, Path(folder, problem.id), options.python))
            print(f"{problem.id:28}{places[-1] or '-'}", flush=True)
    print(f"Of {len(places)} tasks, it is first in {places.count(1)}, and tried in {sum(map(bool, places))}.")


if __name__ == "__main__":
    main()
