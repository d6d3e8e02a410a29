"""Writes this folder's files. It needs jax."""

import os

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

jax.config.update("jax_num_cpu_devices", 4)
jax.config.update("jax_traceback_in_locations_limit", 1)
jax.config.update("jax_hlo_source_file_canonicalization_regex", ".*/")
mesh = jax.make_mesh((2, 2), ("data", "model"), (AxisType.Auto,) * 2)


@jax.shard_map(mesh=mesh, in_specs=P("data", "model"), out_specs=P("data"))
def ring(x):
    x = lax.fori_loop(0, 3, lambda _, y: x + lax.ppermute(y, "data", [(0, 1), (1, 0)]), x)
    return lax.psum(x, "model")


def step(x, w, rows):
    y = jnp.dot(x, w, precision="F32_F32_F32")
    y = lax.with_sharding_constraint(y, NamedSharding(mesh, P(P.UNCONSTRAINED, "model")))
    masked = jnp.where(np.arange(12).reshape(1, 12) % 5 < 2, jnp.tile(y, (1, 2)), -1.5)
    small = jnp.asarray(np.array([-8, -1, 0, 7, 3, -5]), jnp.int4).astype("f4")
    image = lax.conv(y[None, None], w[None, None, :3, :2], (2, 1), ((1, 0), (0, 1)))
    factor = jnp.linalg.cholesky(w.T @ w + jnp.eye(6))
    picked = y[rows].at[rows % 3].add(small)
    return ring(y), *lax.top_k(masked, 3), lax.erf(image), factor, jnp.sort(picked, 0)


os.chdir(os.path.dirname(__file__))
random = np.random.default_rng(0)
x, w = random.normal(size=(8, 4)).astype("f4"), random.normal(size=(4, 6)).astype("f4")
inputs = {"x": x, "w": w, "rows": np.array([7, 0, 4], "i4")}
shardings = tuple(NamedSharding(mesh, spec) for spec in (P("data"), P(None, "model"), P()))
jitted = jax.jit(step, in_shardings=shardings)
exported = jax.export.export(jitted)(*inputs.values())
np.savez("inputs.npz", **inputs)
np.savez("expected.npz", *jitted(*inputs.values()))
for name, content in (
    ("program.jaxexport", exported.serialize()),
    ("program.mlirbc", exported.mlir_module_serialized),
    ("module.mlir", exported.mlir_module().encode()),
):
    with open(name, "wb") as file:
        file.write(content)
