"""The transformer, with a key-value cache that holds a tree of tokens.

Each token attends only to its ancestors, so samples share whatever they have in common, the prompt above
all, and guesses at their next tokens ride along in the same pass over the weights.
"""

import math
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
from numpy.typing import NDArray

from nbsolve.errors import ModelError
from nbsolve.models.local.shape import Shape
from nbsolve.models.protocol import Progress

ROOT = -1  # the parent of a text's first token
CHUNK = 64  # given tokens in one pass: a cancelled request stops after the pass that is under way
_ROOM = 256  # spare slots after the cache is resized


class Network:
    """Tokens live in numbered slots, each after its parent. `grow` adds them and `run` computes them."""

    def __init__(self, folder: Path) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read on import
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = available_cores()
        options.log_severity_level = 4  # failures arrive as exceptions
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._session = onnxruntime.InferenceSession(folder / "model.onnx", options, ["CPUExecutionProvider"])
        shape = self.shape = Shape.read(folder)
        self._embeddings = np.memmap(folder / "embeddings.bin", np.float16, "r").reshape(-1, shape.width)
        self._frequencies = shape.rope_base ** -(np.arange(0, shape.head_size, 2) / shape.head_size)
        self._cache = np.zeros((2 * shape.layers, 1, shape.cache_heads, 0, shape.head_size), np.float32)
        self._slots: dict[tuple[int, int], int] = {}  # by parent and token, in order
        self._computed = 0

    def find(self, parent: int, token: int) -> int | None:
        return self._slots.get((parent, token))

    def grow(self, parent: int, tokens: Iterable[int]) -> int:
        """Add the tokens that are not already below `parent`, and return the last one's slot."""
        for token in tokens:
            parent = self._slots.setdefault((parent, token), len(self._slots))
        return parent

    def recall(self, tokens: Sequence[int]) -> int:
        """Forget all but the longest known beginning of `tokens`, and return its length."""
        slot = ROOT
        for token in tokens:
            child = self.find(slot, token)
            if child is None or child >= self._computed:
                break
            slot = child
        self.keep([slot])
        if self._cache.shape[3] > 4 * (len(tokens) + _ROOM):
            self._resize(len(tokens))
        return self._computed

    def room_after(self, tokens: Sequence[int]) -> int:
        context = self.shape.context
        if len(tokens) >= context:
            raise ModelError(
                f"the request has {len(tokens):,} tokens, and the model's context holds {context:,}"
            )
        return context - len(tokens)

    def read(self, tokens: Sequence[int], progress: Progress) -> None:
        """Hold just these tokens, each in the slot of its position."""
        for begin in range(self.recall(tokens), len(tokens), CHUNK):
            progress("reading", begin / len(tokens))
            self.grow(begin - 1, tokens[begin : begin + CHUNK])
            self.run(score=False)

    def keep(self, leaves: Sequence[int]) -> dict[int, int]:
        """Forget all but these computed slots and their ancestors, and return their new slots."""
        entries = list(self._slots)
        kept = np.flatnonzero(self._ancestry(leaves).any(axis=0))
        moved = np.flatnonzero(kept != np.arange(len(kept)))
        self._cache[:, :, :, moved] = self._cache[:, :, :, kept[moved]]
        new = {ROOT: ROOT} | {old: slot for slot, old in enumerate(kept.tolist())}
        self._slots = {(new[entries[old][0]], entries[old][1]): new[old] for old in kept.tolist()}
        self._computed = len(kept)
        return new

    def run(self, *, score: bool) -> dict[int, NDArray[np.float32]]:
        """Compute the slots added since the last run. With `score`, return the logits that follow each."""
        total = len(self._slots)
        fresh = range(self._computed, total)
        if total > self._cache.shape[3]:
            self._resize(total)
        visible = self._ancestry(fresh)
        angles = np.outer(visible.sum(axis=1) - 1, self._frequencies)[None]
        tokens = [token for _, token in list(self._slots)[fresh.start :]]
        inputs = {
            "embedded": self._embeddings[tokens][None].astype(np.float32),
            "cos": np.cos(angles).astype(np.float32),
            "sin": np.sin(angles).astype(np.float32),
            "mask": np.where(visible, 0, -1e30)[None, None].astype(np.float32),
            "last": np.array([total - 1], np.int32),
            "total": np.array(total, np.int32),
            "wanted": np.arange(len(fresh) if score else 0, dtype=np.int64),
        }
        binding = self._session.io_binding()
        for name, array in inputs.items():
            binding.bind_cpu_input(name, array)
        binding.bind_output("logits")
        for index, cache in enumerate(self._cache):  # one buffer as input and output: updated in place
            buffer = "cpu", 0, np.float32, cache.shape, cache.ctypes.data
            binding.bind_input(f"past.{index}", *buffer)
            binding.bind_output(f"present.{index}", *buffer)
        self._session.run_with_iobinding(binding)
        self._computed = total
        return dict(zip(fresh, binding.get_outputs()[0].numpy()[0].copy(), strict=False))

    def _ancestry(self, slots: Sequence[int]) -> NDArray[np.bool_]:
        """A row for each slot, true at itself and its ancestors."""
        parents = [parent for parent, _ in self._slots]
        table = np.zeros((len(slots), len(parents)), np.bool_)
        rows: dict[int, NDArray[np.bool_]] = {}
        for row, slot in zip(table, slots, strict=True):
            ancestor = slot
            while ancestor != ROOT and ancestor not in rows:
                row[ancestor] = True
                ancestor = parents[ancestor]
            row |= rows.get(ancestor, False)
            rows[slot] = row
        return table

    def _resize(self, slots: int) -> None:
        old = self._cache
        self._cache = np.zeros((*old.shape[:3], slots + slots // 4 + _ROOM, old.shape[4]), np.float32)
        self._cache[:, :, :, : self._computed] = old[:, :, :, : self._computed]


def available_cores() -> int:
    """Physical cores, within this process's affinity and its container's quota."""
    limits = [psutil.cpu_count(logical=False) or os.cpu_count() or 1]
    if hasattr(os, "sched_getaffinity"):
        limits.append(len(os.sched_getaffinity(0)))
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):  # cgroup v2, v1
        with suppress(OSError, ValueError):  # no cgroup, or a quota of "max"
            quota, period = map(
                int, " ".join(Path("/sys/fs/cgroup", file).read_text() for file in files).split()
            )
            if quota > 0:
                limits.append(math.ceil(quota / period))
    return min(limits)
