"""One process of a training run: it notes the state at each step and each save, and dies where it is told to."""

import importlib.util
import json
import math
import os
import random
import re
import sys
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NoReturn, cast

import numpy
import torch
from torch.optim import Optimizer

from nbsolve.packs.framework.jobs import states
from nbsolve.packs.framework.jobs.loading import Data, own_modules, reported, root, run_script
from nbsolve.packs.framework.jobs.watching import Watcher, follow, leaves, parameters, seed, tensors

_STEPS_AFTER_A_SAVE = 10
_LOG = re.compile(r"\.(log|txt|csv|jsonl)$|\.tfevents\.")


def run_leg(order: Data) -> NoReturn:
    """Runs the `arguments`, and writes a `report` file. It is cut off at `limit` steps, or:

    - with `stop`, at the first checkpoint from that step on;
    - with `enough`, from that step on, once some steps have followed a checkpoint.
    """
    seed(None)
    leg = _Leg(order)
    leg.install()
    leg.end(reported(leg.run))


def checkpoints(pattern: str) -> dict[str, tuple[int, int]]:
    """The files that match, or are in a folder that does, each with its size and time."""
    matches = Path(root()).glob(pattern) if pattern else ()
    files = (file for match in matches for file in (match, *match.rglob("*")) if file.is_file())
    return {str(file): (file.stat().st_size, file.stat().st_mtime_ns) for file in files}


class _Leg(Watcher):
    def __init__(self, order: Data) -> None:
        super().__init__()
        self._order, self._process = order, os.getpid()
        self._steps: list[Data] = []
        self._saves: dict[int, Data] = {}
        self._files = checkpoints(order["checkpoint"])
        self._before: Data = {}
        self._batches: list[str] = []
        self._modes: list[bool] = []
        self._held: set[str] = set()  # states that the generators were given, or had, before the first step
        self._made: dict[str, list[weakref.ref[Any]]] = {"scheduler": [], "scaler": []}
        self._modules: dict[str, torch.nn.Module] = {}
        self._loss = 0.0  # the sum of all that was differentiated since the last step
        self._has_optimiser = False
        self._by_hand: list[torch.Tensor] = []  # what the script itself updates, after the last backward pass
        self._thread = threading.current_thread()  # that takes the steps

    def install(self) -> None:
        super().install()
        # Not every scheduler calls its base's __init__, but this is called even for one that is unpickled.
        for kind, base in (
            ("scheduler", torch.optim.lr_scheduler.LRScheduler),
            ("scaler", torch.amp.GradScaler),
        ):
            base.__new__ = self._noting(self._made[kind])  # type: ignore[method-assign]
        for owner, name in (
            (torch, "set_rng_state"),
            (torch.random, "set_rng_state"),
            (numpy.random, "set_state"),
            (random, "setstate"),
        ):
            follow(owner, name, self._note_generators)
        for name in ("__init__", "__setstate__"):
            follow(Optimizer, name, self._note_optimiser)
        torch.save = self._saving(torch.save, "obj", "f")
        if importlib.util.find_spec("safetensors"):
            writer = vars(importlib.import_module("safetensors.torch"))
            writer["save_file"] = self._saving(writer["save_file"], "tensors", "filename")

    def run(self) -> Data:
        run_script(self._order)
        self._notice_files()
        return {"finished": True}

    def after_forward(self, module: torch.nn.Module, inputs: object, outputs: object) -> None:
        if data := [tensor for _, tensor in tensors(inputs) if not tensor.grad_fn]:
            self._batches.append(states.digest(data))
        self._modes += [part.training for part in module.modules()]

    def after_backward(self, losses: list[torch.Tensor]) -> None:
        scale = next((scaler.get_scale() for each in self._made["scaler"] if (scaler := each())), 1) or 1
        self._loss += sum(float(loss.detach()) for loss in losses if loss.numel() == 1) / scale
        if not self._has_optimiser:
            self._note_updates_by_hand()
            trained = leaves(losses)
            stand_in = cast(Optimizer, SimpleNamespace(param_groups=[{"params": trained}], state={}))
            self.before_step(stand_in)
            self.after_step(stand_in)
            self._by_hand = trained

    def before_step(self, optimiser: Optimizer) -> None:
        self._thread = threading.current_thread()
        self._notice_files()
        if self._is_over():
            self.end({"finished": False})
        variables = states.variables()
        self._modules = states.modules(variables)
        weights = {name: states.digest(module.parameters()) for name, module in self._modules.items()}
        self._before = {
            "trained": states.digest(parameters(optimiser)),
            "weights": weights | states.shadows(variables, parameters(optimiser), self._modules),
            "optimiser": states.optimiser_state(optimiser),
            **{
                kind: states.stated(filter(None, (each() for each in made)))
                for kind, made in self._made.items()
            },
        }

    def after_step(self, optimiser: Optimizer) -> None:
        # Not before it, since a step with a closure does its own forward and backward pass.
        trained = parameters(optimiser)
        mode = "train" if all(self._modes) else "partly eval" if any(self._modes) else "eval"
        step = {
            "mode": {"the model's mode": mode},
            "RNG": states.generators(),
            "data order": {"": states.digest(self._batches)},
            "buffers": states.buffers(self._modules),
            "gradients": {"": states.digest(parameter.grad for parameter in trained)},
            "updates": {"": states.digest(trained)},
        }
        lost = any(parameter.isnan().any() for parameter in trained)
        self._steps.append({**self._before, **step, "loss": self._loss, "NaN": lost})
        self._modules = {}
        self._begin_step()

    def end(self, ending: Data) -> NoReturn:
        """As a pre-empted machine would: with no handler run. Only a save in another thread may finish."""
        if os.getpid() == self._process:
            self._note_updates_by_hand()
            for thread in threading.enumerate():
                if not thread.daemon and thread is not threading.current_thread():
                    thread.join(5)
            files = [vars(module)["__file__"] for module in own_modules().values()]
            saves = list(self._saves.values())
            report = {"steps": self._steps, "saves": saves, "held": sorted(self._held), "sources": files}
            Path(self._order["report"]).write_text(json.dumps(report | ending))
        for stream in (sys.stdout, sys.stderr):
            with suppress(Exception):
                stream.flush()
        os._exit(0)

    def _is_over(self) -> bool:
        order, done = self._order, len(self._steps)
        if "stop" in order and done >= order["stop"] and done in self._saves:
            return True
        tested = any(0 < step <= done - _STEPS_AFTER_A_SAVE for step in self._saves)
        return bool(done >= order["limit"] or (tested and done >= order.get("enough", math.inf)))

    def _begin_step(self) -> None:
        self._batches, self._modes, self._loss = [], [], 0.0

    def _note_optimiser(self, *_: object, **__: object) -> None:
        if not self._has_optimiser:  # any backward pass so far was a trial run, and no step
            self._has_optimiser, self._steps, self._saves, self._by_hand = True, [], {}, []

    def _note_updates_by_hand(self) -> None:
        if self._by_hand:
            self._steps[-1]["updates"] = {"": states.digest(self._by_hand)}

    def _note_generators(self, *_: object, **__: object) -> None:
        if not self._steps:
            self._held.update(states.generators().values())

    def _save(self, files: list[str]) -> Data:
        step = len(self._steps)
        save = self._saves.setdefault(
            step, {"step": step, "files": [], "written": [], "RNG": {}, "checkpoint": {}}
        )
        save["files"] += files
        return save

    def _notice_files(self) -> None:
        before, self._files = self._files, checkpoints(self._order["checkpoint"])
        changed = [file for file, stamp in self._files.items() if before.get(file) != stamp]
        # A folder of checkpoints may hold a log too, which grows at each step.
        if any(_LOG.search(self._order["checkpoint"]) or not _LOG.search(file) for file in changed):
            self._save(sorted(changed, key=lambda file: self._files[file][1]))

    def _saving(self, save: Callable[..., None], what: str, where: str) -> Callable[..., None]:
        @wraps(save)
        def saving(*arguments: Any, **keywords: Any) -> None:
            given = dict(zip((what, where), arguments, strict=False)) | keywords
            f: Any = given.get(where)
            named = isinstance(f, (str, os.PathLike))
            if named:
                # Data is linked read-only into the private copy until Python opens it. torch's writer is in C++.
                with suppress(OSError):
                    Path(f).open("wb").close()
            save(*arguments, **keywords)
            file = os.fspath(f) if named else getattr(f, "name", None)
            pattern = self._order["checkpoint"]
            if isinstance(file, str) and (not pattern or checkpoints(pattern) != self._files):
                noted = self._save([] if pattern else [str(Path(file).absolute())])
                if threading.current_thread() is self._thread:  # or there is no telling which step it is of
                    noted["written"].append(Path(file).name)
                    self._note_contents(noted, given[what])

        return saving

    def _note_contents(self, save: Data, saved: object) -> None:
        save["RNG"] = states.generators()
        listed = dict(enumerate(saved)) if isinstance(saved, (list, tuple)) else {}
        which = f" in file {len(save['written'])} of the step" if len(save["written"]) > 1 else ""
        for key, part in (saved if isinstance(saved, dict) else listed).items():
            if arrays := [each for _, each in tensors(part) if each.is_floating_point() and each.ndim]:
                # Sorted, since loading may leave a dict in another order.
                save["checkpoint"][f"the saved {'item ' if listed else ''}{key!r}{which}"] = states.digest(
                    sorted(states.digest([each]) for each in arrays)
                )
        self._begin_step()  # what came before the save, a resumed run does not repeat

    @staticmethod
    def _noting(made: list[weakref.ref[Any]]) -> Any:
        def new(kind: type, *_: object, **__: object) -> object:
            instance: object = object.__new__(kind)
            made.append(weakref.ref(instance))
            return instance

        return staticmethod(new)
