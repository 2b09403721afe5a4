"""The judge: proves and times candidates, and runs none of their code. JSON in, JSON out."""

import math
import pickle
import statistics
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import torch

from nbsolve.errors import NbsolveError, UsageError
from nbsolve.packs.operator import compiler
from nbsolve.packs.operator.delivery import deliver
from nbsolve.packs.operator.proof import contestants, timing
from nbsolve.packs.operator.proof.cases import Evidence
from nbsolve.packs.operator.proof.inputs import Inputs, sample, span
from nbsolve.packs.operator.proof.memory import keep_freed_memory
from nbsolve.packs.operator.proof.remote import Remote
from nbsolve.packs.operator.proof.tolerance import Comparison, Expected
from nbsolve.packs.operator.proof.watch import undeclared
from nbsolve.packs.operator.proof.worker import Foul, level

Json = dict[str, Any]


class Example(NamedTuple):
    operator: Callable[..., Any]
    inputs: Sequence[Any]
    keywords: Mapping[str, Any] = {}


_DEVICES = {"cpu": "cpu", "cuda": "cuda", "interpreter": "cpu"}
_RIVALS = ("eager", "compile", "copy")
_LARGE = 1 << 20  # elements, past which a GPU operator's domain is found on its shrunk program


def warm() -> None:
    """For a fork server: does the slow imports of a first capture, and starts no thread or device."""
    if not torch.cuda.device_count():  # a capture may wake the driver, which no fork could then use
        compiler.capture(torch.relu, [torch.empty(2, device="meta")])


def run(job: Mapping[str, Any], example: Callable[[], tuple[Any, ...]] | None = None) -> Json:
    """See docs/kernel-proof.md for the job and the report. This process must not have used a GPU or threads yet."""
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
        times = judge.time(rivals, passed) if rivals and (passed or not candidates) else {}
    entries = []
    for name, found in evidence.items():
        entry = {**asdict(found), "cases": list(found.cases), **times.get(name, {})}
        entries.append({**entry, "passed": not entry["failure"]})
    return {
        "target": target,
        "shapes": [list(one.shape) for one in judge.program.arguments],
        "bytes": judge.traffic,
        "candidates": entries,
        "rivals": {name: times[name] for name in rivals if name in times},
    }


def traffic(program: compiler.Program) -> int:
    """The bytes that any kernel must read and write."""
    buffers = (*program.arguments, *program.outputs)
    return sum(min(span(one), one.numel) * one.dtype.itemsize for one in buffers)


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
        whole = compiler.record(*example)
        self.program = compiler.shrink(whole) if self._interpreted else whole
        large = sum(map(span, self.program.arguments)) > _LARGE
        samples = {
            one.name: sample(tensor) for one, tensor in zip(whole.arguments, whole.tensors, strict=True)
        }
        small = compiler.shrink(whole) if large and target == "cuda" else None
        self._inputs = Inputs(self.program, samples, self._device, small)
        self.traffic = traffic(whole)
        for remote in remotes.values():
            remote.begin(self._device, threads, self.program.mutated)

    def prove(self, candidates: Mapping[str, Json], cases: Sequence[str] | None) -> dict[str, Evidence]:
        evidence = {name: self._load(name, candidate) for name, candidate in candidates.items()}
        for case in cases or self._inputs.cases:
            if not (running := [name for name, found in evidence.items() if not found.failure]):
                break
            expected = self._inputs.expect(case)
            for name in running:
                try:
                    found = self._try(self._remotes[name], candidates[name], expected)
                except Foul as foul:
                    found = Comparison(math.inf, f"it {foul}")
                evidence[name] = evidence[name].adding(case, found)
        return evidence

    def time(self, rivals: Sequence[str], candidates: Mapping[str, Json]) -> dict[str, Json]:
        operator, inputs, keywords = self._example
        subject = contestants.Subject(operator, inputs, keywords, self.program)
        known: dict[str, contestants.Contestant] = {
            "eager": contestants.Eager(subject),
            "compile": contestants.Compiled(subject),
            "copy": contestants.Copy(self.traffic),
        }
        field, report = {name: known[name] for name in rivals}, dict[str, Json]()
        for name, one in candidates.items():
            try:
                kept = deliver(
                    one["text"], one["entry"], self.program, operator, inputs, self._device, keywords
                )
                field[name] = contestants.Delivered(subject, kept)
            except NbsolveError as error:
                report[name] = {"failure": f"It cannot be delivered: {error}"}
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
            self._remotes[name].ask("load", candidate["text"], candidate["entry"], self._interpreted)
        except Foul as foul:
            return Evidence(failure=f"While loading, it {foul}.")
        return Evidence()

    def _try(self, remote: Remote, candidate: Json, expected: Expected) -> Comparison:
        reply, outputs = remote.ask("prove", tensors=expected.inputs)
        declared = candidate.get("vendor_calls", ())
        if extra := undeclared(map(str, reply.get("ops", ())), declared):
            allowed = ", ".join(declared) or "none"
            raise Foul(
                f"left {', '.join(extra)} to torch (calls allowed: {allowed}): compute that in the kernel"
            )
        if not reply.get("launches") and any(one.numel() for one in expected.eager):
            raise Foul("ran no kernel of its own")
        if shared := [one for one in reply.get("aliases", ()) if one not in expected.aliases]:
            raise Foul(f"returned no new tensor: {shared[0]}")
        return expected.compare(outputs)
