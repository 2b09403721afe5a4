"""`tune`, outside the sandbox. Importing this does not import torch."""

from nbsolve.packs.operator.tuning.calls import evaluated, request_in
from nbsolve.packs.operator.tuning.procedure import Tuning
from nbsolve.packs.operator.tuning.request import Request
from nbsolve.packs.operator.tuning.variants import BLANK_REQUEST

__all__ = ["BLANK_REQUEST", "Request", "Tuning", "evaluated", "request_in"]
