"""A checkpoint's dimensions, from its config.json."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Self

_SUPPORTED = {  # the first of each is the default
    "model_type": ("llama", "smollm3"),
    "rope_type": ("default",),
    "hidden_act": ("silu",),
    "partial_rotary_factor": (1,),
    "attention_bias": (False,),
    "mlp_bias": (False,),
    "use_sliding_window": (False,),
    "quantization_config": (None,),
}


@dataclass(frozen=True)
class Shape:
    context: int
    width: int
    layers: int
    heads: int
    cache_heads: int
    head_size: int
    epsilon: float
    rope_base: float
    rotary: tuple[bool, ...]  # for each layer: SmolLM3 leaves positions out of some
    tied: bool  # the output layer reuses the embeddings

    @classmethod
    def read(cls, folder: Path) -> Self:
        """Raises ValueError, naming the feature, for a model that would run wrongly."""
        config = json.loads((folder / "config.json").read_bytes())
        rope = config.get("rope_scaling") or config.get("rope_parameters") or {}
        config |= {"rope_type": rope.get("type", "default")} | rope
        for key, supported in _SUPPORTED.items():
            if config.get(key, supported[0]) not in supported:
                raise ValueError(
                    f"its {key} is {config[key]!r}, which the embedded runtime does not implement"
                )
        width, layers, heads = (
            config["hidden_size"],
            config["num_hidden_layers"],
            config["num_attention_heads"],
        )
        return cls(
            context=config["max_position_embeddings"],
            width=width,
            layers=layers,
            heads=heads,
            cache_heads=config.get("num_key_value_heads") or heads,
            head_size=config.get("head_dim") or width // heads,
            epsilon=config["rms_norm_eps"],
            rope_base=config.get("rope_theta", 10_000),
            rotary=tuple(map(bool, config.get("no_rope_layers") or [True] * layers)),
            tied=config.get("tie_word_embeddings", False),
        )
