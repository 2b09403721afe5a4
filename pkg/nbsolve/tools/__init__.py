"""What a model may do to the private copy."""

from nbsolve.tools.files import BUILT_IN
from nbsolve.tools.tool import Desk, Tool

__all__ = ["BUILT_IN", "Desk", "Tool"]
