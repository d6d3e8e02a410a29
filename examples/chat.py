"""Chats with SmolLM2-135M-Instruct, from its published weights, split over all of JAX's devices.

Nothing here is particular to shardmill. README.md has the commands that run it there and on XLA.
"""

import argparse
import functools
import json
import math
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from huggingface_hub import hf_hub_download
from jax.experimental import multihost_utils
from jax.sharding import AxisType, Mesh, NamedSharding
from jax.sharding import PartitionSpec as P
from safetensors import safe_open
from tokenizers import Tokenizer

Tree = dict[str, Any]

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SYSTEM = "You are a helpful AI assistant named SmolLM, trained by Hugging Face"
GROUP = 32  # weights that share a scale
CHUNK = 16  # tokens of a prompt that are read at once


# Weights


def quantise(matrix: np.ndarray, bits: int) -> Tree:
    """Each group gets the scale that maps its largest weight to the most negative code."""
    groups = matrix.astype(np.float32).reshape(len(matrix), -1, GROUP)
    peaks = np.take_along_axis(groups, np.abs(groups).argmax(-1)[..., None], -1)
    scales = (peaks / -(2 ** (bits - 1))).astype(jnp.bfloat16)
    codes = np.round(groups / np.where(scales == 0, 1, scales.astype(np.float32)))
    codes = codes.clip(-(2 ** (bits - 1)), 2 ** (bits - 1) - 1).reshape(matrix.shape)
    if bits == 8:
        return {"codes": codes.astype(np.int8), "scales": scales[..., 0]}
    nibbles = (codes + 8).astype(np.uint8)
    return {"codes": nibbles[:, 0::2] | nibbles[:, 1::2] << 4, "scales": scales[..., 0]}


def dequantise(weights: Any) -> jax.Array:
    if not isinstance(weights, dict):
        return weights
    codes, rows = weights["codes"], len(weights["codes"])
    if codes.dtype == jnp.uint8:
        codes = jnp.stack([codes & 15, codes >> 4], -1).astype(jnp.int8) - 8
    groups = codes.reshape(rows, -1, GROUP).astype(jnp.bfloat16)
    return (groups * weights["scales"][..., None]).reshape(rows, -1)


def load_weights(path: str, config: Tree, precision: str, mesh: Mesh) -> Tree:
    """Matrices are [out, in]. Heads are split over one axis, and other sizes over both."""
    dtype, both = jnp.float32 if precision == "f32" else jnp.bfloat16, ("heads", "rest")
    bits = {"int8": 8, "int4": 4}.get(precision)

    def read(name: str, spec: P, bits: int | None = None) -> Any:
        array = file.get_tensor(f"model.{name}.weight")
        return jax.tree.map(
            lambda x: jax.make_array_from_callback(
                x.shape, NamedSharding(mesh, spec), x.__getitem__
            ),
            quantise(array, bits) if bits else array.astype(dtype),
        )

    def layer(name: str) -> Tree:
        # A model this small loses too much if its attention has only four bits.
        return {
            **{x: read(f"{name}.self_attn.{x}_proj", P("heads"), bits and 8) for x in "qkv"},
            "o": read(f"{name}.self_attn.o_proj", P(None, "heads"), bits and 8),
            **{x: read(f"{name}.mlp.{x}_proj", P(both), bits) for x in ("gate", "up")},
            "down": read(f"{name}.mlp.down_proj", P(None, both), bits),
            "before_attention": read(f"{name}.input_layernorm", P()),
            "before_mlp": read(f"{name}.post_attention_layernorm", P()),
        }

    with safe_open(path, "numpy") as file:
        return {
            "embedding": read("embed_tokens", P(both), bits and 8),
            "layers": [layer(f"layers.{i}") for i in range(config["num_hidden_layers"])],
            "norm": read("norm", P()),
        }


# The model


def linear(weights: Any, x: jax.Array) -> jax.Array:
    return x @ dequantise(weights).T


def normalise(gain: jax.Array, x: jax.Array, config: Tree) -> jax.Array:
    wide = x.astype(jnp.float32)
    wide *= jax.lax.rsqrt((wide * wide).mean(-1, keepdims=True) + config["rms_norm_eps"])
    return wide.astype(x.dtype) * gain


def rotate(x: jax.Array, positions: jax.Array, config: Tree) -> jax.Array:
    half = x.shape[-1] // 2
    angles = positions[:, None, None] * config["rope_theta"] ** (-np.arange(half) / half)
    a, b = jnp.split(x.astype(jnp.float32), 2, -1)
    cos, sin = jnp.cos(angles), jnp.sin(angles)
    return jnp.concatenate([a * cos - b * sin, b * cos + a * sin], -1).astype(x.dtype)


def attend(
    layer: Tree, cache: Tree, x: jax.Array, positions: jax.Array, config: Tree
) -> tuple[jax.Array, Tree]:
    heads, context, depth = cache["keys"].shape
    q, k, v = (linear(layer[name], x).reshape(len(x), -1, depth) for name in "qkv")
    new = {"keys": rotate(k, positions, config), "values": v}
    cache = {
        name: jax.lax.dynamic_update_slice_in_dim(cache[name], rows.swapaxes(0, 1), positions[0], 1)
        for name, rows in new.items()
    }
    q = rotate(q, positions, config).reshape(len(x), heads, -1, depth)
    scores = jnp.einsum("qhgd,hkd->hgqk", q, cache["keys"], preferred_element_type=jnp.float32)
    visible = jnp.arange(context) <= positions[:, None]
    shares = jax.nn.softmax(jnp.where(visible, scores * depth**-0.5, -jnp.inf)).astype(x.dtype)
    mixed = jnp.einsum("hgqk,hkd->qhgd", shares, cache["values"])
    return linear(layer["o"], mixed.reshape(len(x), -1)), cache


def forward(
    config: Tree, weights: Tree, caches: list[Tree], tokens: jax.Array, start: int, last: int
) -> tuple[jax.Array, list[Tree]]:
    """Reads tokens from position `start` on, and gives the likeliest token after tokens[last]."""
    x = dequantise(jax.tree.map(lambda table: table[tokens], weights["embedding"]))
    positions, updated = start + jnp.arange(len(tokens)), []
    for layer, cache in zip(weights["layers"], caches, strict=True):
        y = normalise(layer["before_attention"], x, config)
        y, cache = attend(layer, cache, y, positions, config)
        x += y
        y = normalise(layer["before_mlp"], x, config)
        x += linear(layer["down"], jax.nn.silu(linear(layer["gate"], y)) * linear(layer["up"], y))
        updated.append(cache)
    return linear(
        weights["embedding"], normalise(weights["norm"], x[last], config)
    ).argmax(), updated


class Conversation:
    """The model, and its keys and values for all that has been said."""

    def __init__(self, precision: str, context: int) -> None:
        config = json.loads(Path(hf_hub_download(MODEL, "config.json")).read_bytes())
        heads, devices = config["num_key_value_heads"], jax.device_count()
        split = math.gcd(heads, devices)
        mesh = jax.make_mesh((split, devices // split), ("heads", "rest"), (AxisType.Auto,) * 2)
        path = hf_hub_download(MODEL, "model.safetensors")
        self.weights = load_weights(path, config, precision, mesh)
        by_heads = NamedSharding(mesh, P("heads"))
        shape = heads, context + CHUNK, config["hidden_size"] // config["num_attention_heads"]
        empty = functools.partial(jnp.zeros, shape, self.weights["norm"].dtype, device=by_heads)
        self.caches = [{"keys": empty(), "values": empty()} for _ in self.weights["layers"]]
        self.forward = jax.jit(
            functools.partial(forward, config),
            out_shardings=(NamedSharding(mesh, P()), by_heads),
            donate_argnums=1,
        )
        self.length, self.context, self.end = 0, context, config["eos_token_id"]

    def read(self, tokens: list[int]) -> int:
        """Gives the token that should follow. A short chunk is padded, and later overwritten."""
        if self.length + len(tokens) > self.context:
            raise OverflowError
        size = 1 if len(tokens) == 1 else CHUNK
        for first in range(0, len(tokens), size):
            chunk = tokens[first : first + size]
            padded = np.array(chunk + [0] * (size - len(chunk)), np.int32)
            token, self.caches = self.forward(
                self.weights, self.caches, padded, self.length, len(chunk) - 1
            )
            self.length += len(chunk)
        return int(token)

    def reply(self, prompt: list[int], most: int) -> Iterator[int]:
        token = self.read(prompt)
        for _ in range(most):
            if token == self.end:
                return
            yield token
            token = self.read([token])


# The terminal


def ask() -> str | None:
    """The user's next line, or None at the end. Only the first process has the terminal."""
    line = b""
    if jax.process_index() == 0:
        print("> ", end="", flush=True)
        line = sys.stdin.buffer.readline()
    if jax.process_count() > 1:
        size = int(multihost_utils.broadcast_one_to_all(np.int32(len(line))))
        padded = np.frombuffer(line.ljust(size + 1), np.uint8)
        line = bytes(multihost_utils.broadcast_one_to_all(padded)[:size])
    return line.decode(errors="replace").strip() if line else None


def answer(conversation: Conversation, tokenizer: Any, question: str, most: int) -> None:
    before = "" if conversation.length else f"<|im_start|>system\n{SYSTEM}"
    prompt = f"{before}<|im_end|>\n<|im_start|>user\n{question}<|im_end|>\n<|im_start|>assistant\n"
    tokens, times, shown = [], [], 0
    for token in conversation.reply(tokenizer.encode(prompt).ids, most):
        tokens.append(token)
        times.append(time.perf_counter())
        text = tokenizer.decode(tokens).rstrip("\ufffd")  # a character may take several tokens
        if jax.process_index() == 0:
            print(text[shown:], end="", flush=True)
        shown = len(text)
    if jax.process_index() == 0:
        print(flush=True)
        if len(times) > 2:
            print(f"[{1 / np.median(np.diff(times)):.1f} tokens/s]", file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("questions", nargs="*", help="with none, they are read from the terminal")
    parser.add_argument("--precision", choices=("f32", "bf16", "int8", "int4"), default="bf16")
    parser.add_argument("--tokens", type=int, default=256, help="the most in one reply")
    parser.add_argument("--context", type=int, default=1024, help="the most tokens in all")
    options = parser.parse_args()
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json")).compile()
    conversation = Conversation(options.precision, options.context)
    try:
        for question in options.questions or iter(ask, None):
            answer(conversation, tokenizer, question, options.tokens)
    except OverflowError:
        sys.exit(f"\nThe conversation is longer than --context {options.context}")


if __name__ == "__main__":
    main()
