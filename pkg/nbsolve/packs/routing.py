"""Rules, not a model, say what kind of task this is."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class _Rule:
    route: str
    in_goal: str
    in_code: str


_RULES = (
    _Rule(
        "operator",
        r"triton|(?:cuda|gpu|fused|custom|faster) (?:kernel|op(?:erator)?)s?"
        r"|kernel fusion|fuse (?:the )?(?:ops|operators)",
        r"import triton|@triton\.jit|__global__ void",
    ),
    _Rule(
        "framework",
        r"training loop|distributed training|ddp|fsdp|deepspeed|megatron|all[-_ ]?reduce|mixed precision"
        r"|(?:tensor|pipeline|data) parallel\w*|gradient (?:accumulation|checkpointing|clipping)",
        r"torch\.distributed|DistributedDataParallel|import deepspeed|optimizer\.step\(",
    ),
)


def route(goal: str, code: str) -> tuple[str, list[str]]:
    """The route and the reasons for it. The goal outweighs the code."""
    for rule in _RULES:
        if said := re.search(rf"\b(?:{rule.in_goal})\b", goal, re.IGNORECASE):
            return rule.route, [f"The goal says {said[0]!r}."]
    for rule in _RULES:
        if seen := re.search(rule.in_code, code):
            return rule.route, [f"The code has {seen[0]!r}."]
    return "general", ["Neither the goal nor the code is about GPU kernels or a training framework."]
