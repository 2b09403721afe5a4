"""The converter and the tree-shaped cache, against a plain float32 transformer."""

import json
import random

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file

from nbsolve.models.local.convert import convert
from nbsolve.models.local.generate import draw, lookup
from nbsolve.models.local.network import ROOT, Network

LLAMA = {
    "model_type": "llama",
    "hidden_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 4,
    "max_position_embeddings": 512,
    "rms_norm_eps": 1e-5,
    "rope_theta": 1000,
    "tie_word_embeddings": False,
}
SMOLLM3 = LLAMA | {
    "model_type": "smollm3",
    "num_key_value_heads": 2,
    "no_rope_layers": [1, 0],
    "tie_word_embeddings": True,
}


def reference(config, weights, tokens):
    def weight(module):
        return weights[f"{module}.weight"].astype(np.float32)

    def norm(x, module):
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + config["rms_norm_eps"]) * weight(module)

    def rotate(x):
        angles = np.outer(range(count), config["rope_theta"] ** -(np.arange(0, size, 2) / size))
        turned = (x[..., : size // 2] + 1j * x[..., size // 2 :]) * np.exp(1j * angles)
        return np.concatenate([turned.real, turned.imag], -1).astype(np.float32)

    count, heads = len(tokens), config["num_attention_heads"]
    size, x = config["hidden_size"] // heads, weight("model.embed_tokens")[tokens]
    for number, rotary in enumerate(config.get("no_rope_layers", [1] * config["num_hidden_layers"])):
        layer = f"model.layers.{number}"
        h = norm(x, f"{layer}.input_layernorm")
        q, k, v = (h @ weight(f"{layer}.self_attn.{part}_proj").T for part in "qkv")
        q, k, v = (part.reshape(count, -1, size).swapaxes(0, 1) for part in (q, k, v))
        q, k = (rotate(q), rotate(k)) if rotary else (q, k)
        k, v = (part.repeat(heads // len(part), 0) for part in (k, v))
        scores = np.where(np.tri(count), q @ k.swapaxes(1, 2) / size**0.5, -np.inf)
        attention = np.exp(scores - scores.max(-1, keepdims=True))
        mixed = (attention / attention.sum(-1, keepdims=True) @ v).swapaxes(0, 1).reshape(count, -1)
        x = x + mixed @ weight(f"{layer}.self_attn.o_proj").T
        h = norm(x, f"{layer}.post_attention_layernorm")
        gate, up = (h @ weight(f"{layer}.mlp.{part}_proj").T for part in ("gate", "up"))
        x = x + (gate / (1 + np.exp(-gate)) * up) @ weight(f"{layer}.mlp.down_proj").T
    head = "model.embed_tokens" if config["tie_word_embeddings"] else "lm_head"
    return norm(x, "model.norm") @ weight(head).T


def write_checkpoint(folder, config):
    cache = 16 * config["num_key_value_heads"]
    shapes = {"model.embed_tokens": (50, 64), "model.norm": (64,), "lm_head": (50, 64)}
    for layer in ("model.layers.0", "model.layers.1"):
        shapes |= {f"{layer}.{part}_layernorm": (64,) for part in ("input", "post_attention")}
        shapes |= {f"{layer}.self_attn.{part}_proj": (64 if part in "qo" else cache, 64) for part in "qkvo"}
        shapes |= {f"{layer}.mlp.{part}_proj": (96, 64) for part in ("gate", "up")}
        shapes[f"{layer}.mlp.down_proj"] = (64, 96)
    chance = np.random.default_rng(0)
    weights = {
        f"{name}.weight": chance.normal(len(shape) == 1, 0.12, shape).astype(ml_dtypes.bfloat16)
        for name, shape in shapes.items()
    }
    for shard in (0, 1):
        save_file(dict(list(weights.items())[shard::2]), folder / f"model-{shard}.safetensors")
    (folder / "config.json").write_text(json.dumps(config))
    return weights


@pytest.mark.parametrize("config", [LLAMA, SMOLLM3], ids=["llama", "smollm3"])
def test_every_branch_scores_as_if_it_were_alone(tmp_path, config):
    weights = write_checkpoint(tmp_path, config)
    convert(tmp_path, tmp_path, lambda status, share: None)
    network, chance = Network(tmp_path), random.Random(1)
    texts = {ROOT: []}
    for length in [12] * 8 + [300] + [12] * 8:  # the long one makes the cache grow
        for parent in chance.choices(list(texts)[-30:], k=3):
            slot = parent
            for token in chance.choices(range(50), k=chance.randint(length // 2, length)):
                text = [*texts[slot], token]
                slot = network.grow(slot, [token])
                texts[slot] = text
        for slot, logits in list(network.run(score=True).items())[:: length // 3]:
            expected = reference(config, weights, texts[slot])[-1]
            assert np.linalg.norm(logits - expected) < 0.08 * np.linalg.norm(expected)
        moves = network.keep(chance.choices(list(texts)[-30:], k=8))
        texts = {new: texts[old] for old, new in moves.items()}

    longest = max(texts.values(), key=len)
    assert network.recall([*longest[:-3], (longest[-3] + 1) % 50]) >= len(longest) - 3 > 150


def test_lookup_guesses_more_after_a_longer_match():
    assert lookup([1, 2, 3, 4]) == lookup([1]) == []
    assert lookup([1, 2, 3, 4, 5, 6, 9, 2, 3]) == [4]
    assert lookup([1, 2, 3, 4, 5, 6, 9, 3, 8, 1, 2, 3]) == [4, 5]


def test_draws_follow_the_distribution_and_skip_its_tail():
    logits = np.log(np.array([0.01, 0.25, 0.73, 0.01], np.float32))
    chance = np.random.default_rng(0)
    counts = np.bincount([draw(logits, 1, chance) for _ in range(4000)], minlength=4)
    assert counts / 4000 == pytest.approx([0, 0.255, 0.745, 0], abs=0.02)
    assert counts[0] == counts[3] == 0
    assert draw(logits, 0, chance) == 2
