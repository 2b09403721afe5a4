"""The judge: proves and times candidates, and runs none of their code. JSON in, JSON out."""

import math
import pickle
import statistics
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import torch

from nbsolve.errors import UsageError
from nbsolve.packs.operator import compiler
from nbsolve.packs.operator.delivery import Delivery, deliver
from nbsolve.packs.operator.proof import contestants, timing
from nbsolve.packs.operator.proof.cases import Evidence
from nbsolve.packs.operator.proof.inputs import Inputs, sample
from nbsolve.packs.operator.proof.memory import keep_freed_memory
from nbsolve.packs.operator.proof.needs import SLAB_ELEMENTS, traffic
from nbsolve.packs.operator.proof.remote import Remote
from nbsolve.packs.operator.proof.tolerance import Comparison, Expectation
from nbsolve.packs.operator.proof.watch import undeclared
from nbsolve.packs.operator.proof.worker import Foul, Reply, level

Json = dict[str, Any]


class Example(NamedTuple):
    operator: Callable[..., Any]
    inputs: Sequence[Any]
    keywords: Mapping[str, Any] = {}


_DEVICES = {"cpu": "cpu", "cuda": "cuda", "interpreter": "cpu"}
_RIVALS = ("eager", "compile", "copy")
_LARGE = 1 << 20  # elements, past which an operator's domain is found on its shrunk program


def warm() -> None:
    """For a fork server: does the slow imports of a first capture, and starts no thread or device."""
    if not torch.cuda.device_count():  # a capture may wake the driver, which no fork could then use
        compiler.capture(torch.relu, [torch.empty(2, device="meta")])


def run(job: Mapping[str, Any], example: Callable[[], tuple[Any, ...]] | None = None) -> Json:
    """docs/packs/kernel-proof.md has the job and the report. This process must not yet have used a GPU or threads."""
    target, candidates = job["target"], job.get("candidates", [])
    rivals = [] if target == "interpreter" else job.get("rivals", ["eager", "copy"])
    if target not in _DEVICES or not set(rivals) <= set(_RIVALS):
        raise UsageError(
            f"The target is one of {', '.join(_DEVICES)}, and rivals are among {', '.join(_RIVALS)}."
        )
    with ExitStack() as stack:
        names = [*rivals, *map(str, range(len(candidates)))]
        remotes = {name: stack.enter_context(closing(Remote(job.get("seconds", 120)))) for name in names}
        call = Example(*(example() if example else pickle.loads(Path(job["example"]).read_bytes())))
        judge = _Judge(call, target, job.get("threads", torch.get_num_threads()), remotes)
        evidence = judge.prove({str(place): one for place, one in enumerate(candidates)}, job.get("cases"))
        passed = {name: candidates[int(name)] for name, found in evidence.items() if found.passed}
        kept = judge.deliver(passed)
        times = judge.time(rivals, kept) if rivals and (kept or not candidates) else {}
    entries = []
    for name, found in evidence.items():
        entry = {**asdict(found), "cases": list(found.cases), **times.get(name, {})}
        if name in kept:
            entry["delivery"] = asdict(kept[name])
        entries.append({**entry, "passed": not entry["failure"]})
    return {
        "target": target,
        "shapes": [list(one.shape) for one in judge.program.arguments],
        "bytes": judge.traffic,
        "candidates": entries,
        "rivals": {name: times[name] for name in rivals if name in times},
    }


class _Judge:
    def __init__(
        self,
        example: Example,
        target: str,
        threads: int,
        remotes: Mapping[str, Remote],
    ) -> None:
        if target == "cuda" and not torch.cuda.is_available():
            raise UsageError("There is no GPU that torch can use here.")
        level(threads)
        keep_freed_memory()  # the workers have started, and keep the allocator that the user has
        self._example, self._remotes = example, remotes
        self._device, self._interpreted = _DEVICES[target], target == "interpreter"
        self._whole = whole = compiler.record(*example)
        self.program = compiler.shrink(whole) if self._interpreted else whole
        samples = {
            one.name: sample(tensor) for one, tensor in zip(whole.arguments, whole.tensors, strict=True)
        }
        is_large = sum(one.numel for one in self.program.arguments) > _LARGE
        # A shrunk program would keep labels under its own small sizes, unless the example has some.
        has_labels = all(samples[one.name] or one.dtype.is_floating_point for one in whole.arguments)
        small = compiler.shrink(whole) if is_large and (has_labels or target == "cuda") else None
        slab = None if self._interpreted else compiler.slab(whole, SLAB_ELEMENTS[self._device], *example)
        self._inputs = Inputs(self.program, samples, self._device, small, slab)
        self.traffic = traffic(whole)
        for remote in remotes.values():
            remote.begin(self._device, threads, self.program.mutated)

    def prove(self, candidates: Mapping[str, Json], cases: Sequence[str] | None) -> dict[str, Evidence]:
        evidence = {name: self._load(name, candidate) for name, candidate in candidates.items()}

        def settle(case: str, expected: Expectation, replies: Mapping[str, Future[Reply]]) -> None:
            for name, reply in replies.items():
                if not evidence[name].failure:
                    evidence[name] = evidence[name].adding(
                        case, self._found(reply, candidates[name], expected)
                    )

        # While the workers have one case, this process compares the one before and draws the one after.
        with ThreadPoolExecutor(1) as courier:
            begun: list[tuple[str, Expectation, dict[str, Future[Reply]]]] = []
            for case in cases or self._inputs.cases:
                if not (running := [name for name, found in evidence.items() if not found.failure]):
                    break
                expected = self._inputs.expect(case)
                replies = {
                    name: courier.submit(self._remotes[name].ask, "prove", tensors=expected.inputs)
                    for name in running
                }
                begun.append((case, expected, replies))
                if len(begun) > 1:
                    settle(*begun.pop(0))
            for last in begun:
                settle(*last)
        return evidence

    def deliver(self, candidates: Mapping[str, Json]) -> dict[str, Delivery]:
        """What the user would keep of each."""
        operator, inputs, keywords = self._example
        device = "cuda" if self._interpreted else self._device
        return {
            name: deliver(one["text"], one["entry"], self._whole, operator, inputs, device, keywords)
            for name, one in candidates.items()
        }

    def time(self, rivals: Sequence[str], candidates: Mapping[str, Delivery]) -> dict[str, Json]:
        operator, inputs, keywords = self._example
        subject = contestants.Subject(operator, inputs, keywords, self.program)
        known: dict[str, contestants.Contestant] = {
            "eager": contestants.Eager(subject),
            "compile": contestants.Compiled(subject),
            "copy": contestants.Copy(self.traffic),
        }
        field = {name: known[name] for name in rivals}
        field |= {name: contestants.Delivered(subject, kept) for name, kept in candidates.items()}
        report = dict[str, Json]()
        entrants = {name: (self._remotes[name], contestant) for name, contestant in field.items()}
        result = timing.race(entrants, candidates, self._inputs, self._device)
        for name, rounds in result.rounds.items():
            report[name] = {
                "seconds": statistics.median(rounds),
                "noise": timing.noise(rounds),
                "rounds": rounds,
            }
            report[name]["first_call"] = result.first_calls[name]
            if name in candidates:
                beaten = [one for one in ("eager", "compile") if one in result.rounds]
                gains = {one: timing.speedup(result.rounds[one], rounds) for one in beaten}
                report[name]["speedups"] = {one: asdict(gain) for one, gain in gains.items()}
                report[name]["faster"] = bool(gains) and all(gain.beyond_noise for gain in gains.values())
                report[name]["beats"] = [
                    other
                    for other, theirs in result.rounds.items()
                    if timing.speedup(theirs, rounds).beyond_noise
                ]
        return report | {name: {"failure": failure} for name, failure in result.failures.items()}

    def _load(self, name: str, candidate: Json) -> Evidence:
        try:
            text = candidate.get("shrunk", candidate["text"])
            self._remotes[name].ask("load", text, candidate["entry"], self._interpreted)
        except Foul as foul:
            return Evidence(failure=f"While loading, it {foul}.")
        return Evidence()

    def _found(self, reply: Future[Reply], candidate: Json, expected: Expectation) -> Comparison:
        try:
            seen, outputs = reply.result()
            declared = candidate.get("vendor_calls", ())
            if extra := undeclared(map(str, seen.get("ops", ())), declared):
                allowed = ", ".join(declared) or "none"
                raise Foul(
                    f"left {', '.join(extra)} to torch (calls allowed: {allowed}): compute that in the kernel"
                )
            if not seen.get("launches") and any(one.numel for one in self.program.outputs):
                raise Foul("ran no kernel of its own")
            if shared := [one for one in seen.get("aliases", ()) if one not in expected.aliases]:
                raise Foul(f"returned no new tensor: {shared[0]}")
            if not seen.get("aliases"):  # an input that is handed back keeps its own
                _require_strides(outputs, self.program.outputs)
        except Foul as foul:
            return Comparison(math.inf, f"it {foul}")
        return expected.compare(outputs)


def _require_strides(outputs: Sequence[torch.Tensor], contract: Sequence[compiler.Buffer]) -> None:
    """The caller's next `view` counts on them. A wrong shape or count is for the comparison to name."""
    for got, wanted in zip(outputs, contract, strict=False):
        if got.shape == wanted.shape and wanted.numel:
            layouts = zip(got.shape, got.stride(), wanted.strides, strict=True)
            if any(size > 1 and have != want for size, have, want in layouts):
                raise Foul(f"returned a tensor with strides {list(got.stride())}, not {list(wanted.strides)}")
