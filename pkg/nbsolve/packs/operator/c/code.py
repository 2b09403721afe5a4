"""Nested C blocks. A value is declared in the outermost block that binds all its axes, and is reused inside it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count

from ..compiler.index import Axis, Node


@dataclass
class Block:
    axes: dict[Axis, str] = field(default_factory=dict)
    values: dict[Node, str] = field(default_factory=dict)
    lines: list[str] = field(default_factory=list)


class Code:
    def __init__(self) -> None:
        self.blocks = [Block()]
        self.serials: dict[str, Iterator[int]] = {}

    def fresh(self, stem: str) -> str:
        return f"{stem}{next(self.serials.setdefault(stem, count()))}"

    def line(self, text: str) -> None:
        self.blocks[-1].lines.append(text)

    def declare(self, kind: str, text: str, stem: str = "v") -> str:
        name = self.fresh(stem)
        self.line(f"{kind} {name} = {text};")
        return name

    def bind(self, axis: Axis, name: str) -> None:
        self.blocks[-1].axes[axis] = name

    def remember(self, node: Node, text: str) -> None:
        self.blocks[-1].values[node] = text

    def recall(self, node: Node) -> str | None:
        return next((block.values[node] for block in reversed(self.blocks) if node in block.values), None)

    def variable(self, axis: Axis) -> str:
        return next(block.axes[axis] for block in reversed(self.blocks) if axis in block.axes)

    @contextmanager
    def block(self, opening: str) -> Iterator[None]:
        self.blocks.append(Block())
        yield
        lines = self.blocks.pop().lines
        self.blocks[-1].lines += [f"{opening} {{", *(f"    {line}" for line in lines), "}"]

    @contextmanager
    def loop(self, axis: Axis, stem: str, unrolled: bool = False) -> Iterator[None]:
        name = self.fresh(stem)
        with self.block(
            f"{'UNROLL ' if unrolled else ''}for (i64 {name} = 0; {name} < {axis.size}; {name}++)"
        ):
            self.bind(axis, name)
            yield

    @contextmanager
    def hoisted(self, node: Node) -> Iterator[bool]:
        """Writes in the block where the node belongs, and says whether that is outside the current one."""
        depth = max((at for at, block in enumerate(self.blocks) if node.free & block.axes.keys()), default=0)
        inner = self.blocks[depth + 1 :]
        del self.blocks[depth + 1 :]
        yield bool(inner)
        self.blocks += inner
