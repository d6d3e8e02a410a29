"""shardmill.export, load and plan, on functions and arguments of many forms."""

import functools
import subprocess
from pathlib import Path
from typing import NamedTuple

import equinox
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import shardmill
from jax.experimental import sparse
from jax.sharding import PartitionSpec as P

COMMAND = Path(shardmill.__file__).with_name("bin") / "shardmill"
X, W = np.arange(32, dtype="f4").reshape(8, 4), np.eye(4, dtype="f4")[::-1]
TABLE = np.arange(1200, dtype="f4").reshape(4, 300)
NET = equinox.nn.Sequential(
    [equinox.nn.MLP(4, 3, 8, 2, key=jax.random.key(0)), equinox.nn.Dropout(inference=True)]
)


def train(net, x):
    gradients = equinox.filter_grad(lambda net: jax.vmap(net)(x).sum())(net)
    return equinox.apply_updates(net, gradients)


def printing(x):
    jax.debug.print("{}", x[0, 0])
    return x + 1


class Pair(NamedTuple):
    x: object
    w: object


# For each: the function, its arguments and their specs.
CASES = {
    "variadic": (lambda *parts: parts[0] @ parts[1], (X, W), (P("a"), P())),
    "partial": (functools.partial(lambda scale, x: scale * x, 2.0), (X,), None),
    "static": (jax.jit(lambda n, x: x * n, static_argnums=0), (3, X), (None, P("a"))),
    "unused": (jax.jit(lambda unused, x: x + 1), (W, X), None),
    "numbers": (lambda x, r, k, b: x * r + k + b, (X, 0.5, 3, True), (P("a"), P(), None, P())),
    "key": (lambda key: jax.random.normal(key, (8,)), (jax.random.key(1),), (P(),)),
    "keys": (jax.random.split, (jax.random.key(1),), None),
    "bf16": (lambda x: x * 2, (jnp.asarray(X, jnp.bfloat16),), None),
    "f64": (lambda x: x * 2, (X.astype("f8"),), None),
    "names that NumPy uses": (lambda file, allow_pickle: file @ allow_pickle, (X, W), None),
    "closure": (lambda x: x @ TABLE, (X,), None),
    "tree": (lambda pair: pair.x @ pair.w, (Pair(X, W),), (Pair(P("a"), None),)),
    "sparse": (lambda a, w: a @ w, (sparse.BCOO.fromdense(X * (X % 3 == 0)), W), None),
    "sparse rows": (lambda a, w: a @ w, (sparse.BCSR.fromdense(X * (X % 3 == 0)), W), (None, P())),
    "equinox": (lambda net, x: jax.vmap(net)(x), (NET, X), (None, P("a"))),
    "equinox result": (train, (NET, X), (P(), P("a"))),
    "callback": (printing, (X,), (P("a"),)),
    "uneven": (lambda x, w: x @ w, (X[:7], W), (P(("a", "b")), P(None, "b"))),
}


def arrays_of(tree):
    def plain(leaf):
        is_key = jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)
        return np.asarray(jax.random.key_data(leaf) if is_key else leaf, np.float64)

    return [plain(leaf) for leaf in jax.tree.leaves(tree) if hasattr(leaf, "dtype")]


@pytest.mark.parametrize("name", CASES)
def test_the_command_gives_what_xla_gives(name, tmp_path):
    function, arguments, specs = CASES[name]
    program, inputs = tmp_path / "step.mlir", tmp_path / "in.npz"
    mesh = specs and {"a": 2, "b": 2}
    shardmill.export(function, arguments, program, inputs=inputs, mesh=mesh, specs=specs)
    with jax.default_device(jax.devices("cpu")[0]):
        expected = (function if hasattr(function, "trace") else equinox.filter_jit(function))(
            *arguments
        )
    outputs = tmp_path / ("out.npz" if len(name) % 2 else "out.safetensors")
    subprocess.run([COMMAND, "run", program, "--inputs", inputs, "--outputs", outputs], check=True)
    loaded = shardmill.load(outputs, expected)
    assert jax.tree.structure(loaded) == jax.tree.structure(expected)
    for got, wanted in zip(arrays_of(loaded), arrays_of(expected), strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-5, atol=1e-5)


def test_load_names_what_does_not_match(tmp_path):
    shardmill.save(tmp_path / "state.npz", {"state": {"w": W}})
    assert (shardmill.load(tmp_path / "state.npz", {"w": W}, "state")["w"] == W).all()
    with pytest.raises(KeyError, match=r"has no state\['v'\]"):
        shardmill.load(tmp_path / "state.npz", {"v": W}, "state")
    with pytest.raises(ValueError, match=r"float32\[4, 4\], not float32\[8, 4\]"):
        shardmill.load(tmp_path / "state.npz", {"w": X}, "state")


def test_a_plan_counts_the_sum_of_a_split_product():
    wide = np.tile(X, 100)
    report = shardmill.plan(jnp.dot, wide, wide[:4].T, mesh={"a": 2}, specs=(P(None, "a"), P("a")))
    assert report.summary["bytes_sent_per_device"] == X.nbytes
    assert "all-reduce" in str(report)
    assert report._repr_html_().count("<") == 2  # the page is all within one attribute


def test_a_plan_follows_the_shardings_of_arrays(put):
    assert shardmill.plan(jnp.sum, put(X, "x", "y")).json["devices"] == 4


def test_a_plan_searches_if_no_sharding_is_given():
    big = jax.ShapeDtypeStruct((8192, 8192), "bfloat16")
    report = shardmill.plan(jnp.dot, big, big, devices=8, machine="tpu-v4")
    assert report.json["search"]["machine"] == "tpu-v4"
    assert report.summary["flops_per_device"] == 2 * 8192**3 / 8
    with pytest.raises(RuntimeError, match="over --max-memory"):
        shardmill.plan(jnp.dot, big, big, devices=8, max_memory="1MiB")


def test_exporting_leaves_the_settings_of_jax_alone(tmp_path):
    before = dict(jax.config.values)
    shardmill.export(jnp.sin, (X,), tmp_path / "step.mlir")
    assert dict(jax.config.values) == before
