"""Exports a training step, its first state and a stack of batches: Adam on a small model that
predicts each byte of a text from those before it. The batch is split over "data", and the hidden
layer over "model". README.md has the command that runs it.
"""

import argparse
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.sharding import PartitionSpec as P
from shardmill_export import export, save

Tree = dict[str, Any]

BYTES, CONTEXT, WIDTH, HIDDEN = 256, 8, 16, 256
BATCH, BATCHES = 128, 1000
OPTIMIZER = optax.adam(3e-3)


def loss(params: Tree, batch: jax.Array) -> jax.Array:
    context = params["embed"][batch[:, :-1]].reshape(BATCH, CONTEXT * WIDTH)
    logits = jax.nn.gelu(context @ params["up"]) @ params["down"]
    return optax.softmax_cross_entropy_with_integer_labels(logits, batch[:, -1]).mean()


def step(state: Tree, batch: jax.Array) -> Tree:
    value, gradients = jax.value_and_grad(loss)(state["params"], batch)
    updates, adam = OPTIMIZER.update(gradients, state["adam"])
    params = optax.apply_updates(state["params"], updates)
    return {"loss": value, "state": {"params": params, "adam": adam}}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help="any file to learn from")
    parser.add_argument("folder", type=Path, help="for step.mlir, state.npz and batches.npz")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(0)

    def draw(rows: int, columns: int) -> jax.Array:
        return jnp.asarray(random.normal(scale=rows**-0.5, size=(rows, columns)), jnp.float32)

    params = {
        "embed": draw(BYTES, WIDTH),
        "up": draw(CONTEXT * WIDTH, HIDDEN),
        "down": draw(HIDDEN, BYTES),
    }
    state = {"params": params, "adam": OPTIMIZER.init(params)}
    specs = {"params": {"embed": P(), "up": P(None, "model"), "down": P("model")}, "adam": None}
    export(
        step,
        (state, jax.ShapeDtypeStruct((BATCH, CONTEXT + 1), jnp.uint8)),
        options.folder / "step.mlir",
        inputs=options.folder / "state.npz",
        mesh={"data": 2, "model": 2},
        specs=(specs, P("data")),
    )

    text = np.fromfile(options.text, np.uint8)
    windows = np.lib.stride_tricks.sliding_window_view(text, CONTEXT + 1)
    save(options.folder / "batches.npz", {"batch": random.choice(windows, (BATCHES, BATCH))})


if __name__ == "__main__":
    main()
