"""Scenarios in which 8 of XLA's CPU devices run what autoshard gives. test_handover.py starts them.

Usage: on_xla.py SCENARIO
"""

import functools
import re
import runpy
import sys

import equinox
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import shardmill
from jax import lax
from jax.sharding import PartitionSpec as P

MESH = {"x": 4, "y": 2}


def normal(*shape):
    return np.random.default_rng(len(shape)).standard_normal(shape).astype("f4")


def assert_close(got, wanted):
    close = functools.partial(np.testing.assert_allclose, rtol=1e-4, atol=1e-4)
    jax.tree.map(close, got, wanted)


def training():
    example = runpy.run_path("examples/train.py")
    text = np.fromfile("LICENSE", np.uint8)
    batches = [example["draw_batch"](text, step) for step in range(6)]

    def losses(step):
        state = jax.jit(example["first_state"])()
        for batch in batches:
            state, loss = step(state, batch)
            yield float(loss)

    shapes = jax.eval_shape(example["first_state"]), batches[0]
    step, specs = shardmill.autoshard(
        example["train_step"], *shapes, donate_argnums=0, machine="cpu-cluster"
    )
    got, wanted = list(losses(step)), list(losses(jax.jit(example["train_step"])))
    print(dict(step.mesh.shape), specs[1], got, wanted, sep="\n")
    assert step.mesh.size == 8 and step.report.summary["bytes_sent_per_device"] > 0
    np.testing.assert_allclose(got, wanted, rtol=1e-5)


def stem(images, kernel):
    def loss(kernel):
        numbers = "NHWC", "HWIO", "NHWC"
        y = lax.conv_general_dilated(images, kernel, (2, 2), "SAME", dimension_numbers=numbers)
        pooled = lax.reduce_window(y, -np.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME")
        return jnp.tanh(pooled / 10).mean()

    return jax.value_and_grad(loss)(kernel)


def uneven(x, table):
    x = jnp.exp(x)  # so that padding is not zero
    rows = jnp.argmax(x, axis=0)
    bits = jnp.bitwise_xor.reduce((x * 100).astype("i4"), axis=0)
    looked_up = table.at[rows].add(1)[rows + 1]
    return x.T @ x, jnp.roll(x, 3, 0)[::-2], lax.top_k(x.T, 3), lax.cummax(x), bits, looked_up


def factors(matrices):
    return jnp.linalg.solve(matrices + 5 * np.eye(3), matrices), jnp.fft.fft(matrices, axis=0)


def programs():
    images = normal(2, 29, 22, 3), normal(7, 7, 3, 8)
    for function, arguments, specs in [
        (stem, images, (P("y", "x"), None)),
        (uneven, (normal(13, 5), normal(15, 3)), (P("x", "y"), P(("y", "x")))),
        (factors, (normal(6, 3, 3),), (P("x"),)),
    ]:
        partitioned, _ = shardmill.autoshard(
            function, *arguments, mesh=MESH, specs=specs, space_to_depth=True
        )
        assert_close(partitioned(*arguments), jax.jit(function)(*arguments))
        if function is stem:
            text = jax.jit(partitioned).lower(*arguments).as_text()
            forward, gradient = re.findall(r"stablehlo.convolution.*", text)
            assert ", tensor<4x4x12x" in forward and "-> tensor<4x4x12x" in gradient


def diverging(x):
    """The rows of devices make different numbers of trips, each with a collective."""

    def row(tile):
        def trip(state):
            return state[0] + 1, lax.psum(state[1], "y") / 3 + state[1]

        row_number = lax.axis_index("x")
        _, tile = lax.while_loop(lambda state: state[0] < row_number, trip, (0, tile))
        return lax.cond(row_number == 1, lambda t: lax.ppermute(t, "y", [(0, 1)]), jnp.sin, tile)

    return jax.shard_map(row, in_specs=P("x", "y"), out_specs=P("x", "y"), check_vma=False)(x)


def control_flow():
    """XLA cannot run this program as it is: the permute waits for devices that do not reach it."""
    x = normal(4, 2)
    wanted = x.copy()
    for trips, row in enumerate(wanted):
        for _ in range(trips):
            row += row.sum() / 3
        row[:] = [0, row[0]] if trips == 1 else np.sin(row)
    partitioned, _ = shardmill.autoshard(diverging, x, mesh=MESH)
    assert_close(partitioned(x), wanted)


def interface():
    @functools.partial(jax.jit, donate_argnums=0)
    def step(state, key, scale):
        noise = jax.random.normal(key, state["w"].shape)
        return {"w": state["w"] + scale * noise, "unused": state["unused"] * 0}, key

    def fresh():
        return {"w": jnp.ones((16, 8)), "unused": jnp.ones(3)}, jax.random.key(1), 0.5

    layout = {"mesh": MESH, "specs": ({"w": P("x", "y"), "unused": None}, None, None)}
    partitioned, specs = shardmill.autoshard(step, *fresh(), **layout)
    assert specs == ({"w": P("x", "y"), "unused": P(None)}, P(), P())
    placed = jax.device_put(fresh(), partitioned.shardings)
    state, key = partitioned(*placed)
    assert placed[0]["w"].is_deleted() and state["w"].sharding == partitioned.shardings[0]["w"]
    assert key == placed[1]
    assert_close(state, step(*fresh())[0])

    def twice(function, state, key, scale):
        return function(function(state, key, scale)[0], key, 2 * scale)[0]["w"].sum()

    assert_close(jax.jit(functools.partial(twice, partitioned))(*fresh()), twice(step, *fresh()))
    with pytest.raises(TypeError, match=r"\[0\]\['w'\] is float32\[8, 8\]"):
        partitioned({"w": jnp.ones((8, 8)), "unused": jnp.ones(3)}, *fresh()[1:])

    def apply(net, x):
        return jax.vmap(net)(x), net

    net, x = equinox.nn.MLP(4, 3, 8, 2, key=jax.random.key(0)), normal(16, 4)
    partitioned, _ = shardmill.autoshard(apply, net, x, devices=jax.devices()[2:6])
    y, same = partitioned(net, x)
    assert_close(y, jax.vmap(net)(x))
    assert y.devices() == set(jax.devices()[2:6]) and same.activation is net.activation
    with pytest.raises(TypeError, match="no array"):
        partitioned(equinox.tree_at(lambda net: net.activation, net, jnp.tanh), x)


if __name__ == "__main__":
    globals()[sys.argv[1]]()
