"""How constants and ops are spelled in Triton."""

from dataclasses import dataclass
from math import isfinite

import torch

from ..compiler.ir import Const

# Python's precedence, loosest first.
COMPARISON, OR, AND, SUM, PRODUCT, ATOM = range(6)


@dataclass(frozen=True)
class Code:
    text: str
    binds: int = ATOM

    def at(self, precedence: int) -> str:
        return self.text if self.binds >= precedence else f"({self.text})"


INFIX = {
    "add": ("+", SUM), "sub": ("-", SUM), "mul": ("*", PRODUCT), "div": ("/", PRODUCT),
    "and": ("&", AND), "or": ("|", OR),
    "eq": ("==", COMPARISON), "ne": ("!=", COMPARISON), "lt": ("<", COMPARISON),
    "le": ("<=", COMPARISON), "gt": (">", COMPARISON), "ge": (">=", COMPARISON),
}  # fmt: skip
# tl.exp and tl.sqrt are approximations, and the rest of these tl lacks.
CALLS = {
    **{op: f"libdevice.{op}" for op in ("exp", "expm1", "log1p", "tanh", "pow", "trunc")},
    **{
        op: f"tl.{op}"
        for op in ("log", "rsqrt", "sin", "cos", "erf", "sigmoid", "floor", "ceil", "abs", "where")
    },
    "round": "libdevice.rint",
    "sqrt": "tl.sqrt_rn",
}
TYPES = {"float": "tl.float32", "int": "tl.int64", "bool": "tl.int1"}
NOUNS = {
    "sum": "total", "prod": "product", "max": "largest", "min": "smallest", "argmax": "best_at", "argmin": "best_at",
    "add": "summed", "sub": "shifted", "mul": "scaled", "div": "ratio", "neg": "negated", "abs": "magnitude",
    "maximum": "floored", "minimum": "capped", "where": "chosen", "cast": "converted", "pow": "power",
    "round": "rounded", "rsqrt": "inverse_root", "sqrt": "root",
}  # fmt: skip

HELPERS = {
    "_max": '''
@triton.jit
def _max(a, b):
    """tl.max drops NaN, where torch keeps it."""
    return tl.maximum(a, b, propagate_nan=tl.PropagateNan.ALL)
''',
    "_min": '''
@triton.jit
def _min(a, b):
    """tl.min drops NaN, where torch keeps it."""
    return tl.minimum(a, b, propagate_nan=tl.PropagateNan.ALL)
''',
    "_prod": """
@triton.jit
def _prod(a, b):
    return a * b
""",
    **{
        f"_arg{op}": f'''
@triton.jit
def _arg{op}(a, a_at, b, b_at):
    """As in torch, NaN wins and a tie goes to the first."""
    tie = (a == b) | ((a != a) & (b != b))
    keep = tl.where(tie, a_at < b_at, (a {better} b) | (a != a))
    return tl.where(keep, a, b), tl.where(keep, a_at, b_at)
'''
        for op, better in (("max", ">"), ("min", "<"))
    },
}


def literal(constant: Const, typed: bool = False) -> Code:
    """Triton gives a bare number the type of its neighbour; with no tensor beside it, it must be `typed`."""
    text = repr(constant.value)
    if constant.kind == "float":
        single = torch.tensor(constant.value, dtype=torch.float32, device="cpu").numpy()[()]
        text = str(single) if isfinite(single) else f'float("{single}")'
        typed |= bool(0 < abs(single) < 2**-126 or 3.4e38 < abs(single) < float("inf"))  # else taken as fp64
    elif constant.kind == "bool":
        typed = True
    return Code(f"tl.full((), {text}, {TYPES[constant.kind]})") if typed else Code(text)


def operation(op: str, kind: str, operands: list[Code]) -> Code:
    first = operands[0]
    if op in INFIX:
        symbol, binds = INFIX[op]
        return Code(f"{first.at(binds + (binds == COMPARISON))} {symbol} {operands[1].at(binds + 1)}", binds)
    arguments = ", ".join(operand.text for operand in operands)
    match op:
        case "maximum" | "minimum":
            return Code(f"_{op[:3]}({arguments})" if kind == "float" else f"tl.{op}({arguments})")
        case "neg":  # Triton's -x is 0 - x, which loses the sign of zero
            return Code(f"-1 * {first.at(ATOM)}", PRODUCT)
        case "not":
            return Code(f"{first.at(OR)} == 0", COMPARISON)
        case "cast":
            return Code(f"{first.at(ATOM)}.to({TYPES[kind]})")
        case "round_f16" | "round_bf16":
            return Code(
                f"{first.at(ATOM)}.to(tl.{'float16' if op == 'round_f16' else 'bfloat16'}).to(tl.float32)"
            )
    return Code(f"{CALLS[op]}({arguments})")


def combined(op: str, kind: str, total: str, element: Code) -> str:
    """The statement that folds an element into a running total."""
    if op in ("sum", "prod"):
        return f"{total} {'+' if op == 'sum' else '*'}= {element.text}"
    return f"{total} = {operation(f'{op}imum', kind, [Code(total), element]).text}"


def reduction(op: str, kind: str, tile: str, axis: str) -> str:
    if op == "sum" or (kind == "int" and op in ("max", "min")):
        return f"tl.{op}({tile}, {axis})"
    return f"tl.reduce({tile}, combine_fn=_{op}, {axis})"
