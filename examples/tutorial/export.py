"""Exports the training step of docs/tutorial.md, with its data, into the current folder."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import PartitionSpec as P
from shardmill import export, save

Tree = dict[str, jax.Array]


def loss(params: Tree, x: jax.Array, y: jax.Array) -> jax.Array:
    hidden = jnp.tanh(x @ params["up"])
    return jnp.mean((hidden @ params["down"] - y) ** 2)


def step(params: Tree, x: jax.Array, y: jax.Array) -> dict[str, jax.Array | Tree]:
    value, gradients = jax.value_and_grad(loss)(params, x, y)
    return {"loss": value, "params": jax.tree.map(lambda p, g: p - g, params, gradients)}


random = np.random.default_rng(0)
params = {
    "up": random.standard_normal((8, 64), np.float32) / 8,
    "down": random.standard_normal((64, 8), np.float32) / 8,
}
x = random.standard_normal((128, 8), np.float32)
y = np.sin(x)

# The spec of "down" is the mistake that the tutorial finds.
specs = ({"up": P(None, "model"), "down": P(None, "model")}, P("data"), P("data"))
export(step, (params, x, y), "step.mlir", mesh={"data": 2, "model": 2}, specs=specs)
save("params.npz", {"params": params})
save("data.npz", {"x": x, "y": y})
