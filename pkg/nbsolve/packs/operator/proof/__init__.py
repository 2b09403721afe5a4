"""Proves and times kernels. `compare` is for trusted code; anything else goes through `job.run`."""

from nbsolve.packs.operator.proof.cases import Evidence, compare
from nbsolve.packs.operator.proof.inputs import CASES, Inputs, sample
from nbsolve.packs.operator.proof.tolerance import Comparison, Expected

__all__ = ["CASES", "Comparison", "Evidence", "Expected", "Inputs", "compare", "sample"]
