"""The job that takes a module, a function, an optimiser or a script through some steps, and notes each one's values."""

import ast
import base64
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import torch
from torch.optim import Optimizer

from nbsolve.packs.framework.jobs.loading import Data, evaluate, reported, run_script
from nbsolve.packs.framework.jobs.watching import Watcher, parameters, seed, tensors, warm

__all__ = ["run", "warm"]

Named = Mapping[str, torch.Tensor | None]
Step = dict[str, Named]  # the outputs, gradients and updates

_MAX_VALUES = 2_400_000  # in a report: as many as fit in its 32 MB
_SHAPES = ((6, 5), (5,), (3, 2, 4))  # of the parameters that an optimiser is given


def run(job: Data) -> Data:
    return reported(lambda: _stepped(job))


def _stepped(job: Data) -> Data:
    seed(job["seed"])
    recorder = _Recorder(job["steps"], job.get("sample"))
    if "arguments" in job:
        _Script(recorder, job.get("names", [])).run(job)
    elif any(getattr(node, "id", "") == "params" for node in ast.walk(ast.parse(job["code"]["expression"]))):
        _optimiser(job, recorder)
    else:
        _callable(job, recorder)
    return {"steps": recorder.steps, "sample": recorder.sample, "names": recorder.names}


class _Recorder:
    """The reference chooses how many values of each tensor to keep, and the candidate is told."""

    def __init__(self, count: int, sample: int | None) -> None:
        self.count, self.sample = count, sample
        self.steps: list[Data] = []
        self.names: list[str] = []  # of a module's parameters

    def note(self, step: Step) -> None:
        self.sample = self.sample or max(2, _MAX_VALUES // self.count // (1 + sum(map(len, step.values()))))
        self.steps.append(
            {
                kind: {
                    name: None if value is None else _encoded(value, self.sample)
                    for name, value in named.items()
                }
                for kind, named in step.items()
            }
        )


def _encoded(tensor: torch.Tensor, sample: int) -> Data:
    dense = tensor.detach().to_dense().cpu()
    values = (torch.view_as_real(dense.resolve_conj()) if dense.is_complex() else dense).double().flatten()
    norm = None
    if len(values) > sample:
        norm = float(values.norm())
        values = values[torch.linspace(0, len(values) - 1, sample, dtype=torch.float64).long()]
    return {
        "type": str(tensor.dtype).removeprefix("torch."),
        "shape": list(tensor.shape),
        "values": base64.b64encode(values.numpy().tobytes()).decode(),
        "norm": norm,
    }


def _optimiser(job: Data, recorder: _Recorder) -> None:
    """In float64, since an update is a small difference of large numbers."""
    source = torch.Generator().manual_seed(job["seed"])
    params = [
        torch.nn.Parameter(torch.randn(shape, generator=source, dtype=torch.float64)) for shape in _SHAPES
    ]
    optimiser = evaluate(job["code"], params=params)
    for step in range(recorder.count):
        for parameter in params:
            parameter.grad = torch.randn(parameter.shape, generator=source, dtype=torch.float64) * 10.0 ** -(
                step % 3
            )
        if step % 2:
            params[-1].grad = None  # as for a layer that this batch did not use
        before = [parameter.detach().clone() for parameter in params]
        optimiser.step()
        recorder.note(
            {"updates": {f"params[{index}]": params[index] - old for index, old in enumerate(before)}}
        )


def _callable(job: Data, recorder: _Recorder) -> None:
    """A module's last step is in eval mode, on the buffers that the others have left."""
    subject = evaluate(job["code"])
    module = subject if isinstance(subject, torch.nn.Module) else torch.nn.Module()
    if not job["inputs"]:
        raise ValueError('A module or a function needs inputs=, as in inputs="randn(4, 8)".')
    named = _matched(dict(module.named_parameters()), job.get("names"))
    recorder.names = list(named)
    for step in range(recorder.count):
        source = torch.Generator().manual_seed(job["seed"] * 1000 + step)
        _randomise(named.values(), source)
        module.train(step < recorder.count - 1 or not step)
        module.zero_grad()
        seed(job["seed"] * 1000 + step)
        recorder.note(_transition(subject, module, named, evaluate(job["inputs"]), source))


def _transition(
    subject: Callable[..., Any],
    module: torch.nn.Module,
    named: Mapping[str, torch.Tensor],
    given: Any,
    source: torch.Generator,
) -> Step:
    leaves: dict[str, torch.Tensor] = {}

    def tracked(name: str, value: Any) -> Any:
        if type(value) is dict:
            return {key: tracked(f"{name}[{key!r}]", item) for key, item in value.items()}
        if type(value) in (list, tuple):
            return type(value)(tracked(f"{name}[{index}]", item) for index, item in enumerate(value))
        if not isinstance(value, torch.Tensor) or not (value.is_floating_point() or value.is_complex()):
            return value
        leaves[name] = value.detach().requires_grad_()
        return leaves[name].clone()  # which may be changed in place, as a layer's real input may

    keywords = {key: tracked(key, value) for key, value in given.items()} if isinstance(given, dict) else {}
    listed = () if keywords else given if isinstance(given, tuple) else (given,)
    arguments = [tracked(f"input {index}", value) for index, value in enumerate(listed)]
    result = subject(*arguments, **keywords)
    result = torch.as_tensor(result) if isinstance(result, (int, float)) else result
    outputs = dict(tensors(result, "output"))
    if differentiable := [output for output in outputs.values() if output.requires_grad]:
        # With equal weights, the gradient of anything normalised would be zero.
        weights = [torch.randn(each.shape, generator=source).to(each.dtype) for each in differentiable]
        torch.autograd.backward(differentiable, weights)
    after = {**{f"input {index}": value for index, value in enumerate(arguments)}, **keywords}
    state = module.state_dict()
    return {
        "outputs": outputs,
        "gradients": {name: tensor.grad for name, tensor in {**leaves, **named}.items()},
        "updates": {
            **{path: tensor for name, value in after.items() for path, tensor in tensors(value, name)},
            **named,
        },
        "buffers": {name: buffer for name, buffer in module.named_buffers() if name in state},
    }


def _matched(own: Mapping[str, torch.Tensor], names: Sequence[str] | None) -> Mapping[str, torch.Tensor]:
    """Parameters under the reference's names: by name where it has the same ones, else in order."""
    if names is None:
        return own
    if len(own) != len(names):
        raise ValueError(f"Its parameters are {list(own)}, and the reference's are {names}.")
    return (
        {name: own[name] for name in names}
        if set(own) == set(names)
        else dict(zip(names, own.values(), strict=False))
    )


def _randomise(weights: Iterable[torch.Tensor], source: torch.Generator) -> None:
    """A parameter that is left at 0 or 1 could be ignored unseen."""
    with torch.no_grad():
        for weight in weights:
            if weight.ndim > 1:
                weight.copy_(
                    torch.randn(weight.shape, generator=source) / math.sqrt(max(1, weight.shape[1:].numel()))
                )
            else:
                weight.copy_(torch.rand(weight.shape, generator=source) + 0.5)


class _Enough(BaseException):
    pass


class _Script(Watcher):
    def __init__(self, recorder: _Recorder, references: list[str]) -> None:
        super().__init__()
        self._recorder, self._references = recorder, references
        self._places: dict[torch.Tensor, str] = {}
        self._outputs: dict[str, list[torch.Tensor]] = {}
        self._names: dict[int, str] = {}
        self._before: list[torch.Tensor] = []

    def run(self, script: Data) -> None:
        self.install()
        try:
            run_script(script)
        except _Enough:
            return

    def after_forward(self, module: torch.nn.Module, inputs: object, outputs: object) -> None:
        if named := {id(parameter): name for name, parameter in module.named_parameters()}:
            self._names |= named
            # A loss has no rows, so those of micro-batches cannot be joined.
            for name, output in tensors(outputs, "output"):
                if output.ndim:
                    self._outputs.setdefault(name, []).append(output.detach().flatten().clone())

    def before_step(self, optimiser: Optimizer) -> None:
        self._before = [parameter.detach().clone() for parameter in parameters(optimiser)]

    def after_step(self, optimiser: Optimizer) -> None:
        trained = parameters(optimiser)
        self._place([each for each in trained if each not in self._places])
        places = [self._places[each] for each in trained]
        self._recorder.note(
            {
                "outputs": {name: torch.cat(parts) for name, parts in self._outputs.items()},
                "gradients": {place: each.grad for place, each in zip(places, trained, strict=False)},
                "updates": {
                    place: each - old for place, each, old in zip(places, trained, self._before, strict=False)
                },
            }
        )
        self._outputs = {}
        if len(self._recorder.steps) >= self._recorder.count:
            raise _Enough

    def _place(self, new: list[torch.Tensor]) -> None:
        """Numbers the parameters of all optimisers as the reference's: by name where it has the same, else in order."""
        first = len(self._places)
        names = [self._names.get(id(each), f"parameter {index}") for index, each in enumerate(new, first)]
        theirs = self._references[first : first + len(new)]
        same = sorted(set(names)) == sorted(theirs) and len(names) == len(theirs)
        for index, (parameter, name) in enumerate(zip(new, names, strict=True)):
            self._places[parameter] = str(first + (theirs.index(name) if same else index))
        self._recorder.names += names
