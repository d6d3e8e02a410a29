"""Arrays on their way to the devices and back."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_array_equal

TYPES = """bool int2 int4 int8 int16 int32 int64 uint2 uint4 uint8 uint16 uint32 uint64
    float4_e2m1fn float8_e3m4 float8_e4m3 float8_e4m3fn float8_e4m3fnuz float8_e4m3b11fnuz
    float8_e5m2 float8_e5m2fnuz float8_e8m0fnu float16 bfloat16 float32 float64 complex64
    complex128""".split()


@pytest.mark.parametrize("name", TYPES)
def test_each_type_keeps_its_values(name):
    is_unsigned = name.startswith("u") or name == "float8_e8m0fnu"
    values = np.array([1, 2] if is_unsigned else [1, -2]).astype(jnp.dtype(name))
    with jax.enable_x64():
        x = jax.device_put(values)
        assert x.dtype == values.dtype
        assert np.asarray(x[::-1]).tobytes() == values[::-1].tobytes()
        assert_array_equal(
            x.astype(np.complex64), values.astype(np.float32 if name[0] != "c" else name)
        )


def test_a_type_that_shardmill_lacks_is_refused():
    with pytest.raises(jax.errors.JaxRuntimeError, match="no 1-bit integers or 6-bit floats"):
        jax.device_put(np.zeros(2, jnp.float6_e2m3fn))


def test_any_strides_are_read():
    cube = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
    records = np.zeros(5, [("flag", np.uint8), ("value", np.float32)])
    records["value"] = np.arange(5)
    repeated = np.broadcast_to(cube[0, 0], (3, 4))
    for array in cube.T, cube[:, ::-1, 1::2], repeated, cube[:, :0], records["value"]:
        assert_array_equal(jax.device_put(array), array)


def test_numpy_gets_a_view_that_outlives_the_array():
    x = jnp.arange(100_000.0)
    view = np.asarray(x)
    assert view.ctypes.data == x.unsafe_buffer_pointer()
    x.delete()
    jnp.zeros(100_000).block_until_ready()  # would take the memory, if that were free
    assert_array_equal(view, np.arange(100_000))


def test_dlpack_goes_both_ways():
    x = jnp.arange(64.0)
    assert_array_equal(np.from_dlpack(x), np.arange(64))
    assert_array_equal(x + jnp.from_dlpack(np.ones(64, np.float32), device=x.device), x + 1)


def test_arrays_move_between_devices_and_backends(put):
    values = np.arange(16.0).reshape(4, 4)
    x = put(put(values, "x", "y"), "y", None)
    assert [shard.data.shape for shard in x.addressable_shards] == [(2, 4)] * 4
    for device in jax.devices()[3], jax.devices("cpu")[0], jax.devices()[1]:
        x = jax.device_put(x, device) + 1
        assert x.devices() == {device}
    assert_array_equal(x, values + 3)


@pytest.mark.parametrize("kind", ["pinned_host", "unpinned_host"])
def test_memory_kinds_are_kept(mesh, kind):
    on_host = jax.NamedSharding(mesh, jax.P("x"), memory_kind=kind)
    x = jax.device_put(np.arange(8.0), on_host)
    double = jax.jit(
        lambda x: 2 * jax.device_put(x, jax.memory.Space.Device), out_shardings=on_host
    )
    y = double(x)
    assert {shard.data.sharding.memory_kind for shard in y.addressable_shards} == {kind}
    assert_array_equal(y, 2 * np.arange(8))
    memory = double.lower(x).compile().memory_analysis()
    assert (memory.host_argument_size_in_bytes, memory.argument_size_in_bytes) == (16, 0)


@pytest.mark.parametrize("columns", [2, 6, 8, 12, 7])
@pytest.mark.parametrize("split", [None, 0, 1])
def test_int4_takes_half_a_byte_where_its_tiles_allow(columns, split):
    mesh = jax.make_mesh((2,), ("x",), (jax.sharding.AxisType.Auto,))
    spec = jax.P(*("x" if d == split and columns != 7 else None for d in range(2)))
    values = (np.arange(4 * columns).reshape(4, columns) % 16 - 8).astype(jnp.int4)
    x = jax.device_put(values, jax.NamedSharding(mesh, spec))
    tile = x.addressable_shards[0].data
    turn = jax.jit(lambda x: (x[:, ::-1], x.T), donate_argnums=0).lower(x).compile()
    held = turn.memory_analysis().argument_size_in_bytes
    assert held == tile.size // (1 if tile.shape[1] % 2 else 2)
    flipped, transposed = turn(x)
    assert_array_equal(flipped, values[:, ::-1])
    assert_array_equal(transposed, values.T)
    assert_array_equal(jax.device_put(values.T), values.T)
