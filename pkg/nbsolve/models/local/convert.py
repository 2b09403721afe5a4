"""Turns a Llama-shaped safetensors checkpoint into the 8-bit ONNX graph that `network` runs."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import ml_dtypes  # noqa: F401 (teaches numpy bfloat16)
import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper
from safetensors import safe_open

from nbsolve.models.local.shape import Shape
from nbsolve.models.protocol import Progress

EMBEDDINGS = "model.embed_tokens"
SLICE = 2048  # rows in memory at a time
PAGE = 65_536  # aligned weights can be mapped instead of read
MICROSOFT = "com.microsoft"


class Checkpoint:
    def __init__(self, folder: Path) -> None:
        self._files: dict[str, Path] = {}
        for file in sorted(folder.glob("model*.safetensors")):
            with safe_open(file, "numpy") as tensors:
                self._files |= dict.fromkeys(tensors.keys(), file)

    def slices(self, module: str) -> Iterator[NDArray[np.float32]]:
        name = f"{module}.weight"
        if name not in self._files:
            raise ValueError(f"no model*.safetensors file holds {name}")
        with safe_open(self._files[name], "numpy") as tensors:
            tensor = tensors.get_slice(name)
            rows = tensor.get_shape()[0]
            for row in range(0, rows, SLICE):
                yield tensor[row : min(row + SLICE, rows)].astype(np.float32)


class Graph:
    """Collects nodes, and writes each weight to disk as it comes."""

    def __init__(self, checkpoint: Checkpoint, shape: Shape, data: BinaryIO) -> None:
        self.checkpoint, self.shape, self.data = checkpoint, shape, data
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[TensorProto] = []

    def node(self, op: str, *inputs: str, outputs: Sequence[str] = (), **attributes: Any) -> str:
        outputs = outputs or [f"{op}.{len(self.nodes)}"]
        self.nodes.append(helper.make_node(op, inputs, outputs, **attributes))
        return outputs[0]

    def weight(self, parts: Sequence[NDArray[Any]]) -> str:
        array = np.concatenate(parts)
        offset = self.data.seek(-self.data.tell() % PAGE, 1)
        self.data.write(array.data)
        tensor = TensorProto(
            name=f"weight.{len(self.weights)}",
            dims=array.shape,
            data_type=helper.np_dtype_to_tensor_dtype(array.dtype),
            data_location=TensorProto.EXTERNAL,
        )
        place: Mapping[str, object] = {"location": "weights.bin", "offset": offset, "length": array.nbytes}
        for key, value in place.items():
            tensor.external_data.add(key=key, value=str(value))
        self.weights.append(tensor)
        return tensor.name

    def norm(self, x: str, module: str) -> str:
        scale = self.weight(list(self.checkpoint.slices(module)))
        return self.node("RMSNormalization", x, scale, epsilon=self.shape.epsilon)

    def linear(self, x: str, module: str) -> str:
        codes, scales = [], []
        for rows in self.checkpoint.slices(module):
            width = rows.shape[1]
            block = min(128, width & -width)  # the largest power of two that divides a row
            blocks = rows.reshape(len(rows), -1, block)
            scale = np.maximum(np.abs(blocks).max(axis=2) / 127, 1e-30)
            codes.append((np.rint(blocks / scale[..., None]) + 128).astype(np.uint8))
            scales.append(scale)
        inputs = x, self.weight(codes), self.weight(scales)
        sizes = {"K": width, "N": sum(map(len, codes)), "block_size": block}
        # Accuracy level 4 rounds the activations to 8 bits too, for the CPU's integer dot products.
        return self.node("MatMulNBits", *inputs, domain=MICROSOFT, bits=8, accuracy_level=4, **sizes)

    def attention(self, x: str, layer: int) -> str:
        shape, module = self.shape, f"model.layers.{layer}.self_attn"
        query, key, value = (self.linear(x, f"{module}.{part}_proj") for part in "qkv")
        if shape.rotary[layer]:
            query = self.node("RotaryEmbedding", query, "cos", "sin", num_heads=shape.heads)
            key = self.node("RotaryEmbedding", key, "cos", "sin", num_heads=shape.cache_heads)
        caches = 2 * layer, 2 * layer + 1
        mixed = self.node(
            "GroupQueryAttention",
            *(query, key, value, *(f"past.{cache}" for cache in caches), "last", "total", "", "", "", "mask"),
            outputs=[module, *(f"present.{cache}" for cache in caches)],
            domain=MICROSOFT,
            num_heads=shape.heads,
            kv_num_heads=shape.cache_heads,
        )
        return self.linear(mixed, f"{module}.o_proj")

    def layer(self, x: str, layer: int) -> str:
        module = f"model.layers.{layer}"
        x = self.node("Add", x, self.attention(self.norm(x, f"{module}.input_layernorm"), layer))
        normed = self.norm(x, f"{module}.post_attention_layernorm")
        gate, up = (self.linear(normed, f"{module}.mlp.{part}_proj") for part in ("gate", "up"))
        gated = self.node("Mul", self.node("Mul", gate, self.node("Sigmoid", gate)), up)
        return self.node("Add", x, self.linear(gated, f"{module}.mlp.down_proj"))

    def model(self) -> onnx.ModelProto:
        shape, value, real = self.shape, helper.make_tensor_value_info, TensorProto.FLOAT
        caches, cache = range(2 * shape.layers), (1, shape.cache_heads, "capacity", shape.head_size)
        inputs = [
            value("embedded", real, [1, "new", shape.width]),
            *(value(name, real, [1, "new", shape.head_size // 2]) for name in ("cos", "sin")),
            value("mask", real, [1, 1, "new", "all"]),
            value("last", TensorProto.INT32, [1]),
            value("total", TensorProto.INT32, []),
            value("wanted", TensorProto.INT64, ["scored"]),
            *(value(f"past.{index}", real, cache) for index in caches),
        ]
        outputs = [value("logits", real, None), *(value(f"present.{index}", real, None) for index in caches)]
        graph = helper.make_graph(self.nodes, "decoder", inputs, outputs, self.weights)
        opsets = [helper.make_opsetid("", 23), helper.make_opsetid(MICROSOFT, 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=11)


def convert(source: Path, target: Path, progress: Progress) -> None:
    shape, checkpoint = Shape.read(source), Checkpoint(source)
    with (target / "embeddings.bin").open("wb") as data:
        for rows in checkpoint.slices(EMBEDDINGS):
            data.write(rows.astype(np.float16).data)
    with (target / "weights.bin").open("wb") as data:
        graph, x = Graph(checkpoint, shape, data), "embedded"
        for layer in range(shape.layers):
            progress("converting", layer / shape.layers)
            x = graph.layer(x, layer)
        x = graph.norm(graph.node("Gather", x, "wanted", axis=1), "model.norm")
        graph.node("Identity", graph.linear(x, EMBEDDINGS if shape.tied else "lm_head"), outputs=["logits"])
    (target / "model.onnx").write_bytes(graph.model().SerializeToString())
