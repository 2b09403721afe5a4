"""How close passages are to a request in meaning, by a small model that runs on this machine."""

import os
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

from nbsolve.errors import ModelError, UsageError
from nbsolve.installing import install_command

MODEL = "Xenova/all-MiniLM-L6-v2"
_MAX_TEXT = 1500  # characters: the model reads 128 tokens


def similarity(request: str, passage: str) -> float:
    return float(_vector(request[:_MAX_TEXT]) @ _vector(passage[:_MAX_TEXT]))


@lru_cache(maxsize=20_000)
def _vector(text: str) -> Any:
    return _encoder()(text.encode(errors="replace").decode())


@cache
def _encoder() -> Callable[[str], Any]:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read on import
    try:
        import numpy
        import onnxruntime
        from tokenizers import Tokenizer

        tokenizer = Tokenizer.from_file(_fetched("tokenizer.json")).compile()
    except ImportError:
        raise UsageError(f"Embeddings are not installed: run `{install_command('local')}`.") from None
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # the texts are too short to share
    network = onnxruntime.InferenceSession(
        _fetched("onnx/model_quantized.onnx"), options, ["CPUExecutionProvider"]
    )

    def encode(text: str) -> Any:
        encoded = tokenizer.encode(text)
        ids = numpy.array([encoded.ids[: sum(encoded.attention_mask)]], numpy.int64)
        inputs = {
            "input_ids": ids,
            "attention_mask": numpy.ones_like(ids),
            "token_type_ids": numpy.zeros_like(ids),
        }
        mean = network.run(None, inputs)[0][0].mean(axis=0)
        return mean / numpy.linalg.norm(mean)

    return encode


def _fetched(name: str) -> str:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if isinstance(kept := try_to_load_from_cache(MODEL, name), str):
        return kept
    try:
        return str(hf_hub_download(MODEL, name))
    except OSError as error:
        raise ModelError(f"{MODEL} cannot be downloaded: {str(error).partition(chr(10))[0]}") from None
