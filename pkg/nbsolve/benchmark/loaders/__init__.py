"""Public benchmarks as suites, named `KIND:PATH`. Nothing is downloaded."""

from collections.abc import Callable, Mapping
from pathlib import Path

from nbsolve.benchmark.loaders import cells, humanevalfix, kernelbench, quixbugs, swebench
from nbsolve.benchmark.problem import Suite

LOADERS: Mapping[str, Callable[[Path], Suite]] = {
    "humanevalfix": humanevalfix.load,
    "quixbugs": quixbugs.load,
    "cells": cells.load,
    "kernelbench": kernelbench.load,
    "swebench": swebench.load,
}
