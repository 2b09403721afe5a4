"""Turns a traced graph into a functional one over few ops, with torch's own decompositions."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import torch
from torch import fx
from torch._decomp import core_aten_decompositions, get_decompositions
from torch.fx.experimental.proxy_tensor import get_proxy_mode, make_fx

from .lowering import LOWERINGS
from .program import Unsupported

aten = torch.ops.aten

BEYOND_CORE = """
    _native_batch_norm_legit _native_batch_norm_legit_functional _native_batch_norm_legit_no_training
    native_layer_norm native_group_norm _fused_rms_norm _softmax _log_softmax
    elu gelu hardtanh leaky_relu upsample_bilinear2d addmm addmv mv dot linalg_vector_norm
"""


def batch_norm(x: Any, weight: Any, bias: Any, mean: Any, variance: Any, *options: Any) -> Any:
    """The usual op's schema hides that it updates the running statistics. This one's declares it."""
    if mean is None:
        return aten._native_batch_norm_legit.no_stats(x, weight, bias, *options)
    if not options[0]:
        return aten._native_batch_norm_legit_no_training(x, weight, bias, mean, variance, *options[1:])
    return aten._native_batch_norm_legit(x, weight, bias, mean, variance, *options)


WHILE_TRACING = {aten.native_batch_norm.default: batch_norm}


@cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    table = {
        **core_aten_decompositions(),
        **get_decompositions([getattr(aten, op) for op in BEYOND_CORE.split()]),
    }
    return {op: rule for op, rule in table.items() if op._schema.name not in LOWERINGS}


def mark_new_nodes(**facts: Any) -> None:
    for node in reversed(get_proxy_mode().tracer.graph.nodes):  # type: ignore[union-attr]
        if "source" in node.meta or node.op == "placeholder":
            break
        node.meta.update(facts)


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


class Replay(fx.Interpreter):
    """Passes each op's line and name on to the ops that it decomposes into."""

    def run_node(self, node: fx.Node) -> Any:
        self.extra_traceback = False
        if torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ()):
            reason = "it draws random numbers (for dropout, call .eval() first)"
            raise Unsupported(str(node.target), reason, *node.meta["source"])
        try:
            result = super().run_node(node)
        except Exception as error:
            raise Unsupported(str(node.target), first_line(error), *node.meta["source"]) from error
        mark_new_nodes(source=node.meta["source"], written=node.target)
        return result


def decompose(
    traced: fx.GraphModule, arguments: Sequence[torch.Tensor]
) -> tuple[fx.GraphModule, tuple[int, ...]]:
    """The graph, and the arguments that it mutates. Their new values follow its outputs."""
    functional = torch.func.functionalize(lambda *flat: Replay(traced).run(*flat))
    with torch.no_grad():
        module = make_fx(functional, decompositions(), tracing_mode="fake")(*arguments)
    graph = module.graph
    placeholders = graph.find_nodes(op="placeholder")
    updates = {}
    for node in graph.find_nodes(op="call_function", target=aten.copy_.default):
        if node.args[0] in placeholders:
            updates[placeholders.index(node.args[0])] = node.args[1]
            node.replace_all_uses_with(node.args[1])
            graph.erase_node(node)
    results: Any = graph.output_node().args[0]
    graph.output_node().args = ([*results, *updates.values()],)
    graph.eliminate_dead_code()
    for node in graph.nodes:
        node.meta.setdefault("source", traced.graph.output_node().meta["source"])
    return module, tuple(updates)
