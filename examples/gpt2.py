"""Generates text with GPT-2: exports one step of greedy decoding, tensor-parallel and with a KV
cache, and has shardmill run it on the published model.safetensors as it is.
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from huggingface_hub import hf_hub_download
from jax.sharding import PartitionSpec as P
from safetensors.numpy import load_file
from shardmill_export import export
from tokenizers import Tokenizer

Tree = dict[str, Any]

MODEL = "openai-community/gpt2"
LAYERS, HEADS, WIDTH, VOCABULARY, POSITIONS = 12, 12, 768, 50257, 1024
DEPTH = WIDTH // HEADS


def normalize(layer: Tree, x: jax.Array) -> jax.Array:
    x = x - x.mean()
    return x * jax.lax.rsqrt((x * x).mean() + 1e-5) * layer["weight"] + layer["bias"]


def dense(layer: Tree, x: jax.Array) -> jax.Array:
    return x @ layer["weight"] + layer["bias"]


def attend(layer: Tree, x: jax.Array, cache: Tree, position: jax.Array) -> tuple[jax.Array, Tree]:
    query, key, value = dense(layer["c_attn"], x).reshape(3, HEADS, DEPTH)
    keys = jax.lax.dynamic_update_index_in_dim(cache["keys"], key, position, axis=1)
    values = jax.lax.dynamic_update_index_in_dim(cache["values"], value, position, axis=1)
    scores = jnp.einsum("hd,htd->ht", query, keys) * DEPTH**-0.5
    weights = jax.nn.softmax(jnp.where(jnp.arange(keys.shape[1]) <= position, scores, -jnp.inf))
    mixed = jnp.einsum("ht,htd->hd", weights, values).reshape(WIDTH)
    return dense(layer["c_proj"], mixed), {"keys": keys, "values": values}


def step(wte: Tree, wpe: Tree, h: list[Tree], ln_f: Tree, prompt: jax.Array, state: Tree) -> Tree:
    """Reads one token, and picks the next. The arguments have the names that the file has."""
    position = state["position"]
    token = jnp.where(position < len(prompt), prompt[position], state["token"])
    x = wte["weight"][token] + wpe["weight"][position]
    caches = []
    for layer, cache in zip(h, state["caches"], strict=True):
        attended, cache = attend(layer["attn"], normalize(layer["ln_1"], x), cache, position)
        x += attended
        hidden = jax.nn.gelu(dense(layer["mlp"]["c_fc"], normalize(layer["ln_2"], x)))
        x += dense(layer["mlp"]["c_proj"], hidden)
        caches.append(cache)
    logits = wte["weight"] @ normalize(ln_f, x)
    return {"position": position + 1, "token": jnp.argmax(logits), "caches": caches}


def weights_of(leaf: Any) -> tuple[Tree, Tree, list[Tree], Tree]:
    """The first arguments of `step`, from leaf(name in the file, shape, sharding)."""

    def norm(name: str) -> Tree:
        return {part: leaf(f"{name}.{part}", (WIDTH,), P()) for part in ("weight", "bias")}

    def linear(name: str, rows: int, columns: int, spec: P) -> Tree:
        return {
            "weight": leaf(f"{name}.weight", (rows, columns), spec),
            "bias": leaf(f"{name}.bias", (columns,), P(spec[1])),
        }

    def block(name: str) -> Tree:
        by_columns, by_rows = P(None, "model"), P("model", None)
        return {
            "ln_1": norm(f"{name}.ln_1"),
            "ln_2": norm(f"{name}.ln_2"),
            "attn": {
                "c_attn": linear(f"{name}.attn.c_attn", WIDTH, 3 * WIDTH, by_columns),
                "c_proj": linear(f"{name}.attn.c_proj", WIDTH, WIDTH, by_rows),
            },
            "mlp": {
                "c_fc": linear(f"{name}.mlp.c_fc", WIDTH, 4 * WIDTH, by_columns),
                "c_proj": linear(f"{name}.mlp.c_proj", 4 * WIDTH, WIDTH, by_rows),
            },
        }

    return (
        {"weight": leaf("wte.weight", (VOCABULARY, WIDTH), P("model"))},
        {"weight": leaf("wpe.weight", (POSITIONS, WIDTH), P())},
        [block(f"h.{index}") for index in range(LAYERS)],
        norm("ln_f"),
    )


def first_state(steps: int) -> Tree:
    empty = np.zeros((HEADS, steps, DEPTH), np.float32)
    caches = [{"keys": empty, "values": empty}] * LAYERS
    return {"position": np.int32(0), "token": np.int32(0), "caches": caches}


@dataclass
class Run:
    """For each step, the token that it picked and the time that it took."""

    tokens: list[int]
    seconds: list[float]


def run_shardmill(weights: str, prompt: np.ndarray, steps: int, ranks: int, folder: Path) -> Run:
    program, inputs, stats = (folder / name for name in ("step.mlir", "start.npz", "stats.json"))
    shapes = weights_of(lambda name, shape, spec: jax.ShapeDtypeStruct(shape, jnp.float32))
    specs = weights_of(lambda name, shape, spec: spec)
    export(
        step,
        (*shapes, prompt, first_state(steps)),
        program,
        inputs=inputs,
        mesh={"model": ranks},
        specs=(*specs, P(), {"position": P(), "token": P(), "caches": P("model")}),
    )
    command = [
        *shlex.split(os.environ.get("MPIRUN", "mpirun --oversubscribe --bind-to none")),
        *("-n", str(ranks), os.environ.get("SHARDMILL", "shardmill"), "run", str(program)),
        *("--inputs", weights, "--inputs", str(inputs), "--steps", str(steps)),
        *("--carry", "result.*=state.*", "--log", "result.token", "--stats", str(stats)),
    ]
    print("$", shlex.join(command), file=sys.stderr)
    job = subprocess.run(command, check=False, stdout=subprocess.PIPE, text=True)
    if job.returncode:
        sys.exit(job.returncode)  # it has said why
    tokens = [int(line.split()[1]) for line in job.stdout.splitlines()[1 : 1 + steps]]
    return Run(tokens, json.loads(stats.read_text())["step_seconds"])


def run_jax(weights: str, prompt: np.ndarray, steps: int) -> Run:
    """On one device that has all the cores, with the cache updated in place."""
    tensors = load_file(weights)
    constants = (*weights_of(lambda name, shape, spec: tensors[name]), prompt)
    constants, state = jax.tree.map(jnp.array, (constants, first_state(steps)))
    compiled = jax.jit(step, donate_argnames="state").lower(*constants, state).compile()
    run = Run([], [])
    for _ in range(steps):
        start = time.perf_counter()
        state = compiled(*constants, state)
        run.tokens.append(int(state["token"]))
        run.seconds.append(time.perf_counter() - start)
    return run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prompt", default="Alan Turing theorized that computers would one day")
    parser.add_argument("--tokens", type=int, default=32, help="how many to generate")
    parser.add_argument("--ranks", type=int, nargs="+", default=[2], choices=range(1, 13))
    parser.add_argument("--check", action="store_true", help="fail unless JAX picks the same")
    parser.add_argument("--keep", type=Path, help="a folder in which to leave the exported files")
    options = parser.parse_args()

    weights = hf_hub_download(MODEL, "model.safetensors")
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json")).compile()
    prompt = np.array(tokenizer.encode(options.prompt).ids, np.int32)
    count, steps = options.tokens, len(prompt) - 1 + options.tokens
    if len(prompt) < 1 or count < 1 or steps > POSITIONS:
        parser.error(f"GPT-2 needs a prompt, and can read 1 to {POSITIONS} tokens in all")

    def report(who: str, run: Run) -> list[int]:
        text = tokenizer.decode(run.tokens[-count:])
        print(f"{who}, {count / sum(run.seconds[-count:]):.1f} tokens/s: {options.prompt}{text}")
        return run.tokens[-count:]

    picked = []
    with tempfile.TemporaryDirectory() as scratch:
        for ranks in options.ranks:
            folder = (options.keep or Path(scratch)) / f"gpt2-{ranks}"
            folder.mkdir(parents=True, exist_ok=True)
            run = run_shardmill(weights, prompt, steps, ranks, folder)
            picked.append(report(f"shardmill on {ranks} rank{'s' * (ranks > 1)}", run))
    if options.check:
        expected = report("JAX", run_jax(weights, prompt, steps))
        if any(tokens != expected for tokens in picked):
            sys.exit("The tokens differ")
        print(f"All {count} tokens are the same")


if __name__ == "__main__":
    main()
