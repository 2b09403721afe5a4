"""Each kind of training state as short texts, which are equal only if the states are."""

import hashlib
import pickle
import random
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from types import FrameType
from typing import Any, TypeVar

import numpy
import torch
from torch.optim import Optimizer

from nbsolve.packs.framework.jobs.loading import is_own
from nbsolve.packs.framework.jobs.watching import parameters

Texts = dict[str, str]
Item = TypeVar("Item")

_ATTRIBUTE_DEPTH, _MAX_ITEMS = 2, 2000


def digest(values: Iterable[object]) -> str:
    """It starts with #, so that it is not shown as a value."""
    total = hashlib.sha256()
    for value in values:
        if isinstance(value, torch.Tensor):
            dense = value.detach().to_dense().cpu().resolve_conj()
            total.update(f"{dense.dtype}{dense.shape}".encode())
            total.update(
                dense.flatten().clone(memory_format=torch.contiguous_format).view(torch.uint8).numpy().data
            )
        else:
            total.update(repr(value).encode())
    return f"#{total.hexdigest()[:12]}"


def generators() -> Texts:
    return {
        "torch's generator": digest([torch.get_rng_state()]),
        "numpy's generator": digest([pickle.dumps(numpy.random.get_state(legacy=False))]),
        "Python's generator": digest([random.getstate()]),
    }


def optimiser_state(optimiser: Optimizer) -> Texts:
    """Its settings and what it keeps for the parameters, each field over all of them."""
    fields = defaultdict(list)
    kept = (optimiser.state.get(parameter, {}) for parameter in parameters(optimiser))
    for record in (*kept, *optimiser.param_groups):
        for key, value in record.items():
            if key not in ("params", "param_names"):
                fields[key].append(value)
    return _spelt(type(optimiser).__name__, fields)


def stated(owners: Iterable[Any]) -> Texts:
    """For schedulers and scalers. Their private fields, but for one, only keep the books."""
    fields: dict[str, dict[str, list[object]]] = defaultdict(lambda: defaultdict(list))
    for owner in owners:
        for key, value in owner.state_dict().items():
            if not key.startswith("_") or key == "_growth_tracker":
                fields[type(owner).__name__][key].append(value)
    return {name: text for owner, own in fields.items() for name, text in _spelt(owner, own).items()}


def variables() -> dict[str, object]:
    """Those of the running script, and the attributes of its objects."""
    found: dict[str, object] = {}
    frame: FrameType | None = sys._getframe()
    while frame:
        if is_own(frame.f_code.co_filename):
            found = _with_attributes({**frame.f_globals, **frame.f_locals}, _ATTRIBUTE_DEPTH) | found
        frame = frame.f_back
    return found


def modules(variables: Mapping[str, object]) -> dict[str, torch.nn.Module]:
    """By name. An averaged copy is in no optimiser."""
    found = {name: value for name, value in variables.items() if isinstance(value, torch.nn.Module)}
    named = set(map(id, found.values()))
    for name, value in variables.items():
        items = _items(value, torch.nn.Module).items()
        found |= {f"{name}[{key!r}]": item for key, item in items if id(item) not in named}
    # A part of a model says nothing that the whole does not, and a loop's variable may be any part.
    parts = {id(part) for module in found.values() for part in list(module.modules())[1:]}
    names = {
        id(module): name for name, module in sorted(found.items(), reverse=True) if id(module) not in parts
    }
    return {name: found[name] for name in sorted(names.values())}


def buffers(named: Mapping[str, torch.nn.Module]) -> Texts:
    fields = defaultdict(list)
    for name, module in named.items():
        for part in module.modules():
            for key, buffer in part.named_buffers(recurse=False):
                if key not in part._non_persistent_buffers_set:  # those are caches, by their author's word
                    fields[f"{key} in {name}"].append(buffer)
    return {name: digest(values) for name, values in fields.items()}


def shadows(
    variables: Mapping[str, object], trained: list[torch.Tensor], named: Mapping[str, torch.nn.Module]
) -> Texts:
    """The lists and dicts that hold a tensor for each parameter, as an average or a velocity kept by hand does."""
    shapes = Counter(parameter.shape for parameter in trained if parameter.requires_grad)
    live = [*trained, *(tensor for module in named.values() for tensor in module.parameters())]
    live += [parameter.grad for parameter in trained if parameter.grad is not None]
    addresses = {tensor.data_ptr() for tensor in live if not tensor.is_sparse}
    found = {}
    for name, value in variables.items():
        held = list(_items(value, torch.Tensor).values())
        fits = (
            held and not shapes - Counter(tensor.shape for tensor in held) and len(held) <= 4 * len(trained)
        )
        if fits and not any(tensor.is_sparse or tensor.data_ptr() in addresses for tensor in held):
            found[name] = digest(sorted(digest([tensor]) for tensor in held))  # loading may change the order
    return found


def _items(container: object, kind: type[Item]) -> dict[object, Item]:
    """Only if all are of this kind: a checkpoint holds several, and a longer container is data."""
    if not isinstance(container, (dict, list, tuple)) or len(container) > _MAX_ITEMS:
        return {}
    items = container if isinstance(container, dict) else dict(enumerate(container))
    return items if all(isinstance(item, kind) for item in items.values()) else {}


def _with_attributes(variables: Mapping[str, object], depth: int) -> dict[str, object]:
    found = dict(variables)
    for name, value in variables.items() if depth else ():
        home = sys.modules.get(type(value).__module__)
        keeps_state = hasattr(type(value), "state_dict") or is_own(getattr(home, "__file__", None))
        if keeps_state and not isinstance(value, torch.nn.Module):
            inner = _with_attributes(getattr(value, "__dict__", {}), depth - 1)
            found |= {f"{name}.{attribute}": each for attribute, each in inner.items()}
    return found


def _spelt(owner: str, fields: Mapping[str, list[object]]) -> Texts:
    """A field that is one number or word is shown as that."""
    texts = {}
    for key, values in fields.items():
        leaves = [leaf for value in values for leaf in _leaves(value)]
        plain = not any(isinstance(leaf, torch.Tensor) for leaf in leaves) and len(set(leaves)) == 1
        texts[f"{owner}'s {key.lstrip('_')}"] = repr(leaves[0]) if plain else digest(leaves)
    return texts


def _leaves(value: object) -> list[object]:
    """Plain values, whatever containers and number types a checkpoint's format has turned them into."""
    if isinstance(value, Mapping):
        public = (item for key, item in value.items() if not str(key).startswith("_"))
        return [leaf for item in public for leaf in _leaves(item)]
    if isinstance(value, (list, tuple)):
        return [leaf for item in value for leaf in _leaves(item)]
    if isinstance(value, numpy.generic) or (isinstance(value, torch.Tensor) and not value.ndim):
        value = value.item()
    if isinstance(value, float) and value.is_integer():
        return [int(value)]
    return [value] if value is None or isinstance(value, (torch.Tensor, int, float, str)) else []
