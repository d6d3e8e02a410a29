"""Exports one training step of a small MLP, sharded over a 2 x 2 mesh, from JAX.

Writes step.hlo, inputs.npz and expected.npz beside this file. It needs no accelerator.
"""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import AbstractMesh, AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

Tree = dict[str, jax.Array]

BATCH, WIDTH, HIDDEN = 32, 16, 64
RATE = 0.1


def loss(params: Tree, batch: Tree) -> jax.Array:
    hidden = jnp.tanh(batch["x"] @ params["up"])
    return jnp.mean((hidden @ params["down"] - batch["y"]) ** 2)


def step(params: Tree, batch: Tree) -> tuple[jax.Array, Tree]:
    value, gradients = jax.value_and_grad(loss)(params, batch)
    return value, jax.tree.map(lambda p, g: p - RATE * g, params, gradients)


def main() -> None:
    folder = Path(__file__).resolve().parent
    random = np.random.default_rng(0)

    def draw(rows: int, columns: int) -> jax.Array:
        return jnp.asarray(random.normal(scale=0.25, size=(rows, columns)), jnp.float32)

    params = {"up": draw(WIDTH, HIDDEN), "down": draw(HIDDEN, WIDTH)}
    batch = {"x": draw(BATCH, WIDTH), "y": draw(BATCH, WIDTH)}

    # The batch is split over "data" and the hidden layer over "model". Shardmill infers the rest.
    specs = (
        {"up": P(None, "model"), "down": P("model", None)},
        {"x": P("data", None), "y": P("data", None)},
    )
    mesh = AbstractMesh((2, 2), ("data", "model"), axis_types=(AxisType.Auto, AxisType.Auto))
    arguments = jax.tree.map(
        lambda a, spec: jax.ShapeDtypeStruct(a.shape, a.dtype, sharding=NamedSharding(mesh, spec)),
        (params, batch),
        specs,
    )
    with jax.sharding.use_abstract_mesh(mesh):
        traced = jax.jit(step, keep_unused=True).trace(*arguments)
        text = traced.lower(lowering_platforms=("cpu",)).as_text("hlo", debug_info=True)
    (folder / "step.hlo").write_text(text.replace(f"{folder}/", ""))

    # Each input is saved under its argument's name, such as params['up'].
    named = {
        name + jax.tree_util.keystr(path): leaf
        for name, tree in {"params": params, "batch": batch}.items()
        for path, leaf in jax.tree.leaves_with_path(tree)
    }
    np.savez(folder / "inputs.npz", allow_pickle=False, **named)
    np.savez(folder / "expected.npz", *jax.tree.leaves(step(params, batch)))


if __name__ == "__main__":
    main()
