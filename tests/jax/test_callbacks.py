"""Python callbacks, which run as host code."""

import concurrent.futures
import gc
import weakref

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import checkify, io_callback
from numpy.testing import assert_array_equal


def test_prints_keep_their_order_through_loops_and_branches(capsys):
    def body(i, x):
        lax.cond(i % 2, lambda: jax.debug.print("odd {}", i), lambda: jax.debug.print("even"))
        return x + i

    @jax.jit
    def function(x):
        jax.debug.print("start", ordered=True)
        jax.debug.print("end {}", lax.fori_loop(0, 3, body, x), ordered=True)

    function(10)
    assert capsys.readouterr().out.split("\n") == ["start", "even", "odd 1", "even", "end 13", ""]


def test_a_callback_gets_whole_arrays_once_and_may_keep_them(put):
    seen = []

    def keep(x):
        seen.append(x)
        return np.sort(x, axis=0)

    values = -np.arange(16, dtype=np.float32).reshape(4, 4)
    function = jax.jit(lambda x: jax.pure_callback(keep, x, x + 1) * 2)
    assert_array_equal(function(put(values, "x", "y")), 2 * (values[::-1] + 1))
    function(put(0 * values, "x", "y"))
    assert len(seen) == 2
    assert_array_equal(seen[0], values + 1)


def test_inside_shard_map_a_callback_runs_for_each_device(mesh, put):
    tiles, numbers = [], iter(range(4))

    def each(x):
        io_callback(lambda x: tiles.append(x.tolist()), None, x, ordered=True)
        number = io_callback(lambda: np.int32(next(numbers)), jax.ShapeDtypeStruct((), np.int32))
        return number[None]

    specs = {"in_specs": jax.P("x"), "out_specs": jax.P(("x", "y"))}
    mapped = jax.jit(jax.shard_map(each, mesh=mesh, check_vma=False, **specs))
    assert_array_equal(mapped(put(np.arange(4), "x")), [0, 1, 2, 3])
    assert tiles == [[0, 1], [0, 1], [2, 3], [2, 3]]


@pytest.mark.parametrize("dtype", [jnp.int4, jnp.bool_, jnp.bfloat16, jnp.complex64])
def test_a_callback_takes_and_gives_any_type(dtype):
    values = np.array([-3, 0, 2]).astype(dtype)
    flip = jax.jit(lambda x: jax.pure_callback(lambda x: np.asarray(x)[::-1], x, x).astype("c8"))
    assert_array_equal(flip(values), jnp.asarray(values[::-1]).astype("c8"))


def test_a_random_key_is_printed_as_by_xla(capsys):
    for device in jax.devices()[0], jax.devices("cpu")[0]:
        jax.jit(lambda key: jax.debug.print("{}", key))(jax.device_put(jax.random.key(7), device))
        jax.effects_barrier()
    ours, expected = np.split(np.array(capsys.readouterr().out.splitlines()), 2)
    assert "7" in "".join(ours) and ours.tolist() == expected.tolist()


def test_a_failure_ends_the_run_and_names_both_lines():
    def invert(x):
        return np.float32(1 / int(x))

    function = jax.jit(lambda x: jax.pure_callback(invert, x, x))
    line = invert.__code__.co_firstlineno
    pattern = rf"callbacks.py:{line + 3}\).*ZeroDivisionError.*callbacks.py:{line + 1}\)"
    with pytest.raises(jax.errors.JaxRuntimeError, match=pattern):
        function(0.0)
    assert function(2.0) == 0.5


def test_a_result_of_the_wrong_shape_or_type_is_refused():
    for wrong, what in (np.zeros(3, np.float32), "shape"), (np.zeros(2, np.int32), "dtype"):
        with pytest.raises(jax.errors.JaxRuntimeError, match=f"Incorrect output {what}"):
            jax.pure_callback(lambda wrong=wrong: wrong, jax.ShapeDtypeStruct((2,), np.float32))


def test_checkify(put):
    def root(x):
        checkify.check(jnp.all(x >= 0), "the least is {}", x.min())
        return jnp.sqrt(x)

    checked = jax.jit(checkify.checkify(root))
    assert checked(put(np.ones(4), "x"))[0].get() is None
    assert "the least is -3" in checked(put(-np.arange(4.0), "x"))[0].get()


def test_a_callback_may_run_programs_on_any_thread():
    """The inner program needs more work memory than the outer, whose values must survive it."""
    large = jax.device_put(np.ones((700, 700), np.float32), jax.devices()[1])

    def inner():
        return np.asarray(jax.jit(lambda x: jnp.sort(x + x.T)[::-1].sum())(large))

    def twice():
        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            return inner() + pool.submit(inner).result()

    @jax.jit
    def outer(x):
        y = jnp.sort(-x)
        total = io_callback(lambda _: twice(), jax.ShapeDtypeStruct((), np.float32), y)
        return jnp.sort(y + total)

    for _ in range(2):
        assert_array_equal(outer(np.arange(1000.0)), 4 * 700 * 700 - np.arange(1000)[::-1])


def test_a_callback_cannot_run_its_own_program():
    x = jax.device_put(1.0, jax.devices()[0])
    function = jax.jit(lambda y: jax.pure_callback(lambda _: function(x), y, y)).lower(x).compile()
    with pytest.raises(jax.errors.JaxRuntimeError, match="waiting for the callback"):
        function(x)


def test_a_callback_lives_as_long_as_its_executable():
    def double(x):
        return 2 * x

    x, watch = jnp.ones(2), weakref.ref(double)
    compiled = jax.jit(lambda x, f=double: jax.pure_callback(f, x, x)).lower(x).compile()
    executable = compiled.runtime_executable()
    del double, compiled
    jax.clear_caches()
    gc.collect()
    results = executable.execute_sharded([x]).disassemble_into_single_device_arrays()
    assert_array_equal(results[0][0], [2, 2])
    del executable, results
    jax.effects_barrier()
    gc.collect()
    assert watch() is None


def test_a_partitioned_callback_is_refused(put):
    with pytest.raises(NotImplementedError, match="inside shard_map"):
        jax.jit(lambda x: jax.debug.print("{}", x, partitioned=True))(put(np.ones(4), "x"))


def test_shardings_are_inspected_while_compiling(put):
    seen = []

    def body(_, x):
        jax.debug.inspect_array_sharding(x.T, callback=lambda s: seen.append(s.spec))
        return x + 1

    x = put(np.zeros((4, 4)), "x", "y")
    compiled = (
        jax.jit(lambda x: lax.fori_loop(0, x[0, 0].astype(int) + 3, body, x)).lower(x).compile()
    )
    assert seen == [jax.P("y", "x")]
    assert_array_equal(compiled(x), np.full((4, 4), 3))
    assert len(seen) == 1 and "host" not in compiled.as_text()
