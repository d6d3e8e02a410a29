"""Trains a small transformer to predict the bytes of a text, with Flax, Optax and Orbax.

Nothing here is particular to shardmill. README.md has the commands that run it there and on XLA.
"""

import argparse
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import numpy as np
import optax
import orbax.checkpoint as ocp
from jax.sharding import AxisType, Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

Tree = dict[str, Any]

BYTES, CONTEXT, WIDTH, HEADS, LAYERS = 256, 32, 64, 4, 2
BATCH, EVALUATION_BATCHES = 24, 4
OPTIMIZER = optax.chain(optax.clip_by_global_norm(1), optax.adamw(3e-3))


class Transformer(nn.Module):
    @nn.compact
    def __call__(self, tokens: jax.Array) -> jax.Array:
        positions = self.param("positions", nn.initializers.normal(0.02), (CONTEXT, WIDTH))
        x = nn.Embed(BYTES, WIDTH)(tokens) + positions
        mask = nn.make_causal_mask(tokens)
        for layer in range(LAYERS):
            x += nn.MultiHeadDotProductAttention(HEADS)(nn.LayerNorm()(x), mask=mask)
            hidden = nn.Dense(4 * WIDTH, name=f"up{layer}")(nn.LayerNorm()(x))
            x += nn.Dense(WIDTH, name=f"down{layer}")(nn.gelu(hidden))
        return nn.Dense(BYTES)(nn.LayerNorm()(x))


def loss(params: Tree, batch: jax.Array) -> jax.Array:
    logits = Transformer().apply(params, batch[:, :-1])
    return optax.softmax_cross_entropy_with_integer_labels(logits, batch[:, 1:]).mean()


def first_state() -> Tree:
    params = Transformer().init(jax.random.key(0), np.zeros((1, CONTEXT), np.int32))
    return {"params": params, "optimizer": OPTIMIZER.init(params)}


def train_step(state: Tree, batch: jax.Array) -> tuple[Tree, jax.Array]:
    value, gradients = jax.value_and_grad(loss)(state["params"], batch)
    updates, optimizer = OPTIMIZER.update(gradients, state["optimizer"], state["params"])
    return {"params": optax.apply_updates(state["params"], updates), "optimizer": optimizer}, value


def make_mesh() -> Mesh:
    model = math.gcd(jax.device_count(), 2)
    shape = jax.device_count() // model, model
    return jax.make_mesh(shape, ("data", "model"), (AxisType.Auto,) * 2)


def state_shardings(mesh: Mesh) -> Tree:
    """The hidden layers are split over "model", in the optimiser's state too."""

    def sharding(path: Any, leaf: jax.ShapeDtypeStruct) -> NamedSharding:
        name = jax.tree_util.keystr(path)
        if "'up" in name:
            return NamedSharding(mesh, P(None, "model") if leaf.ndim == 2 else P("model"))
        return NamedSharding(mesh, P("model") if "'down" in name and leaf.ndim == 2 else P())

    return jax.tree.map_with_path(sharding, jax.eval_shape(first_state))


def draw_batch(text: np.ndarray, step: int) -> np.ndarray:
    """A batch depends on its step alone, so a resumed run sees the same data."""
    windows = np.lib.stride_tricks.sliding_window_view(text, CONTEXT + 1)
    return np.random.default_rng(step).choice(windows, BATCH).astype(np.int32)


def load_batches(text: np.ndarray, steps: range, sharding: NamedSharding) -> Iterator[jax.Array]:
    """Each process hands over only the rows of its own devices."""
    for step in steps:
        batch = draw_batch(text, step)
        yield jax.make_array_from_callback(batch.shape, sharding, batch.__getitem__)


def say(line: str) -> None:
    if jax.process_index() == 0:
        print(line, flush=True)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help="any file to learn from")
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--every", type=int, default=50, help="steps between evaluations and saves")
    parser.add_argument("--checkpoints", type=Path, help="a folder to save to and resume from")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    text = np.fromfile(options.text, np.uint8)
    training, held_out = np.split(text, [len(text) * 9 // 10])
    mesh = make_mesh()
    shardings, by_rows = state_shardings(mesh), NamedSharding(mesh, P("data"))
    step = jax.jit(
        train_step, out_shardings=(shardings, NamedSharding(mesh, P())), donate_argnums=0
    )
    evaluate = jax.jit(loss)

    state, done, manager = jax.jit(first_state, out_shardings=shardings)(), 0, None
    if options.checkpoints:
        keeping = ocp.CheckpointManagerOptions(max_to_keep=2)
        manager = ocp.CheckpointManager(options.checkpoints.resolve(), options=keeping)
        done = manager.latest_step() or 0
        if done:
            state = manager.restore(done, args=ocp.args.StandardRestore(state))
            say(f"resumed after step {done}")

    for batch in load_batches(training, range(done, options.steps), by_rows):
        state, value = step(state, batch)
        done += 1
        if done % options.every == 0 or done == options.steps:
            batches = load_batches(held_out, range(EVALUATION_BATCHES), by_rows)
            mean = np.mean([float(evaluate(state["params"], each)) for each in batches])
            say(f"step {done}: training loss {float(value):.5f}, held-out loss {mean:.5f}")
            if manager:
                manager.save(done, args=ocp.args.StandardSave(state))
    if manager:
        manager.close()


if __name__ == "__main__":
    main()
