"""shardmill.autoshard, on XLA's CPU devices and on shardmill's own."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import shardmill
from jax.sharding import PartitionSpec as P

X, W = np.arange(40, dtype="f4").reshape(10, 4), np.eye(4, dtype="f4")[::-1]


@pytest.mark.parametrize("scenario", ["training", "programs", "control_flow", "interface"])
def test_xla_runs_the_handover(launch, scenario):
    variables = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "8"}
    done = launch("tests/jax/on_xla.py", scenario, **variables)
    assert done.returncode == 0, done.stderr


def test_the_plugin_runs_the_handover():
    def layer(x, w):
        return jnp.cumsum(x @ w, axis=0)

    partitioned, _ = shardmill.autoshard(layer, X, W, mesh={"x": 4}, specs=(P("x"), None))
    np.testing.assert_array_equal(partitioned(X, W), np.cumsum(X @ W, axis=0))


def test_the_handover_refuses_a_callback_with_its_line():
    def calling(x):
        return jax.pure_callback(np.sin, jax.ShapeDtypeStruct(x.shape, x.dtype), x) + 1

    with pytest.raises(RuntimeError, match=r"test_handover.py:\d+.*cannot be handed over"):
        shardmill.autoshard(calling, X)


def test_the_handover_warns_of_a_print_that_it_drops():
    def printing(x):
        jax.debug.print("{}", x[0, 0])
        return x + 1

    with pytest.warns(UserWarning, match=r"test_handover.py:\d+.*skipped"):
        shardmill.autoshard(printing, X)
