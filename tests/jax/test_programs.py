"""Compiling and running programs, with XLA on the CPU or NumPy as the judge."""

import concurrent.futures
import ctypes
import gc
import gzip
import resource

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental.custom_partitioning import custom_partitioning
from jax.experimental.layout import Format, Layout
from numpy.testing import assert_allclose, assert_array_equal


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def on_xla(function, *arguments):
    return jax.jit(function)(*jax.device_put(arguments, jax.devices("cpu")[0]))


def addresses(array):
    return [shard.data.unsafe_buffer_pointer() for shard in array.addressable_shards]


def test_training_keeps_its_shardings_and_gives_the_losses_of_xla(put):
    def train(weights, x):
        def loss(weights):
            return jnp.mean((jnp.tanh(x @ weights[0]) @ weights[1] - x) ** 2)

        value, gradient = jax.value_and_grad(loss)(weights)
        return jax.tree.map(lambda w, g: w - 0.01 * g, weights, gradient), value

    step = jax.jit(train, donate_argnums=0)
    x, expected = normal(12, 8), [normal(8, 16), normal(16, 8)]
    weights = [put(expected[0], None, "y"), put(expected[1], "y", None)]
    shardings = [w.sharding for w in weights]
    for _ in range(3):
        weights, loss = step(weights, put(x, "x"))
        expected, expected_loss = on_xla(train, expected, x)
        assert_allclose(loss, expected_loss, rtol=1e-5)
        assert all(
            w.sharding.is_equivalent_to(s, 2) for w, s in zip(weights, shardings, strict=True)
        )


def test_devices_may_be_any_and_in_any_order():
    devices = np.array(jax.devices())[[3, 0, 2]]
    sharding = jax.NamedSharding(jax.sharding.Mesh(devices, ("d",)), jax.P("d"))
    y = jax.jit(lambda x: jnp.roll(x, 1))(jax.device_put(np.arange(6), sharding))
    tiles = {shard.device.id: shard.data.tolist() for shard in y.addressable_shards}
    assert tiles == {3: [5, 0], 0: [1, 2], 2: [3, 4]}


def test_a_result_has_equal_tiles_even_if_the_plan_would_not(mesh, put):
    def crop(x):
        return lax.with_sharding_constraint(x[:5], jax.NamedSharding(mesh, jax.P("x", "y")))

    y = jax.jit(crop)(put(normal(8, 4), "x", "y"))
    assert y.sharding.spec == jax.P(None, "y")
    assert_array_equal(y, normal(8, 4)[:5])


def test_empty_arrays_and_programs_with_no_results(put):
    x = put(np.zeros((0, 4), np.float32), "x", "y")
    assert jax.jit(jnp.sin, out_shardings=x.sharding)(x).addressable_shards[0].data.shape == (0, 2)
    assert jax.jit(lambda x: None, keep_unused=True)(x) is None


def test_shard_map_and_pmap(mesh, put):
    def shift(x):
        return lax.psum(lax.ppermute(x, "x", [(0, 1), (1, 0)]), "y")

    x = normal(4, 6)
    mapped = jax.shard_map(shift, mesh=mesh, in_specs=jax.P("x", "y"), out_specs=jax.P("x"))
    for function in mapped, jax.jit(mapped):
        assert_allclose(function(put(x, "x", "y")), np.roll(x[:, :3] + x[:, 3:], 2, 0))
    assert_array_equal(jax.pmap(lambda x: x - lax.pmax(x, "i"), "i")(x), x - x.max(0))


def test_tokens_may_stand_anywhere():
    def function(x, token, y):
        return x + 1, lax.after_all(token), y + 2

    x, _, y = jax.jit(function)(1, lax.create_token(), 10)
    assert (x, y) == (2, 12)


def test_random_numbers_equal_those_of_xla():
    def draw(seed):
        return jax.random.normal(jax.random.key(seed), (50,))

    assert_allclose(draw(7), on_xla(draw, 7), rtol=1e-5)


LINEAR_ALGEBRA = {
    "cholesky": lambda a: jnp.linalg.cholesky(a @ a.T),
    "eigh": lambda a: jnp.linalg.eigvalsh(a + a.T),
    "eig": lambda a: jnp.sort(jnp.abs(jnp.linalg.eigvals(a))),
    "svd": lambda a: jnp.linalg.svd(a)[1],
    "qr": lambda a: jnp.linalg.qr(a)[0],
    "solve": lambda a: jnp.linalg.solve(a, a.T),
    "pivoted_qr": lambda a: jax.scipy.linalg.qr(a, pivoting=True)[1],
    "hessenberg": jax.scipy.linalg.hessenberg,
}


@pytest.mark.parametrize("name", LINEAR_ALGEBRA)
def test_linear_algebra(name, put):
    a, function = normal(6, 6) + 4 * np.eye(6, dtype=np.float32), LINEAR_ALGEBRA[name]
    assert_allclose(jax.jit(function)(put(a, "x")), on_xla(function, a), atol=1e-4)


def test_platform_dependent_prefers_its_own_branch_then_the_default_then_the_cpu():
    def chosen(**numbers):
        branches = {name: lambda x, n=n: x + n for name, n in numbers.items()}
        return jax.jit(lambda x: lax.platform_dependent(x, **branches))(0)

    assert chosen(cpu=1, shardmill=2, default=3) == 2
    assert chosen(cpu=1, default=3) == 3
    assert chosen(tpu=4, cpu=1) == 1


def test_custom_partitioning_runs_the_function_itself(put):
    function = custom_partitioning(lambda x: jnp.cumsum(x, 1))
    function.def_partition(partition=None, sharding_rule="i j -> i j")
    assert_array_equal(jax.jit(function)(put(np.ones((4, 2)), "x", "y")), [[1, 2]] * 4)


def test_a_library_serves_a_custom_call(put):
    call = jax.ffi.ffi_call("row_median", jax.ShapeDtypeStruct((4,), np.float32))
    assert_allclose(jax.jit(call)(put(normal(4, 6), "x", "y")), np.median(normal(4, 6), 1))


def test_an_error_names_the_source_line():
    def function(x):
        return jax.ffi.ffi_call("no_such_target", x)(x)

    line = function.__code__.co_firstlineno + 1
    with pytest.raises(jax.errors.JaxRuntimeError) as failure:
        jax.jit(function).lower(np.ones(2, np.float32)).compile()
    assert f"test_programs.py:{line}): there is no kernel" in str(failure.value)
    assert "column" not in str(failure.value)


# Donation


def test_a_result_takes_the_memory_of_a_donated_argument(put):
    x = put(np.arange(8.0), "x")
    before = addresses(x)
    y = jax.jit(lambda x: x + 1, donate_argnums=0)(x)
    assert x.is_deleted() and addresses(y) == before
    assert_array_equal(y, np.arange(8) + 1)
    with pytest.raises((RuntimeError, ValueError), match="deleted"):
        x + 1


def test_donation_never_changes_a_view_or_another_argument():
    step = jax.jit(lambda x, y: (x + 1) * y[::-1], donate_argnums=0)
    x = jnp.arange(4.0)
    assert_array_equal(step(x, x), [3, 4, 3, 0])
    x = jnp.arange(4.0)
    view = np.asarray(x)
    assert_array_equal(step(x, jnp.ones(4)), [1, 2, 3, 4])
    assert_array_equal(view, [0, 1, 2, 3])


# Analyses


def test_a_compiled_program_shows_its_plan(mesh, put):
    a, b = put(normal(8, 64), None, "x"), put(normal(64, 4), "x")
    compiled = jax.jit(jnp.dot).lower(a, b).compile()
    assert compiled.as_text().count("all-reduce(") == 1
    assert "f32[8,32]" in compiled.as_text() and "f32[8,64]" not in compiled.as_text()
    assert "all-gather" not in compiled.as_text()
    assert compiled.cost_analysis()["flops"] == 2 * 8 * 32 * 4
    memory = compiled.memory_analysis()
    assert memory.argument_size_in_bytes == 4 * (8 * 32 + 32 * 4)
    assert memory.output_size_in_bytes == 4 * 8 * 4
    assert compiled.output_formats.layout.major_to_minor == (0, 1)


def test_a_program_too_large_to_run_can_be_analysed():
    def function(x):
        return jnp.sort(x[:, None] * x, axis=0)[:, ::3].sum()

    x = jnp.ones(1 << 20)
    compiled = jax.jit(function).lower(x).compile()
    assert compiled.memory_analysis().temp_size_in_bytes >= 1 << 40
    with pytest.raises(jax.errors.JaxRuntimeError, match="RESOURCE_EXHAUSTED.*does not fit"):
        compiled(x)


def test_the_memory_profile_lists_live_arrays():
    x = jnp.ones(3) + 1
    assert x.device.platform.encode() in gzip.decompress(jax.profiler.device_memory_profile())


def test_another_layout_is_refused():
    x = jnp.ones((2, 3))
    with pytest.raises(AssertionError, match="layout"):
        jax.jit(jnp.sin, out_shardings=Format(Layout((1, 0)), x.sharding))(x)


# Resources


def page_faults():
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt


def test_a_run_copies_no_argument_and_maps_no_new_memory():
    x = jnp.zeros(1 << 24)
    first = jax.jit(lambda x: x[:300_000] + 1)
    first(x)
    before = page_faults()
    results = [first(x).unsafe_buffer_pointer() for _ in range(20)]
    assert len(set(results)) == 1
    assert page_faults() - before < 200  # a new result has 293 pages, and x has 16,384


def allocated_bytes():
    class Counts(ctypes.Structure):
        _fields_ = [("fields", ctypes.c_size_t * 10)]

    ask = ctypes.CDLL(None).mallinfo2
    ask.restype = Counts
    gc.collect()
    counts = ask().fields
    return counts[4] + counts[7]  # in blocks that are mapped, and in the heap


def test_calls_and_programs_leave_nothing_behind(put):
    step = jax.jit(lambda x, y: (x + 1, y.sum()), donate_argnums=0)

    def work(calls, programs):
        x, y = put(np.zeros(8), "x"), put(np.ones(8), "y")
        for _ in range(calls):
            x, _ = step(x, y)
        assert x[0] == calls
        for i in range(programs):
            jax.jit(lambda x, i=i: x * i)(x)
        jax.clear_caches()

    work(100, 5)
    before = allocated_bytes()
    work(20_000, 40)
    assert allocated_bytes() - before < 200_000  # any leak in a call is 32 bytes or more


def test_threads_compile_and_run_together(put):
    x = put(normal(32, 32), "x", "y")
    shared = jax.jit(lambda x, n: (x @ x.T) * n)

    def work(n):
        own = jax.jit(lambda x: x.sum() + n)
        return [(own(x), shared(x, n)) for _ in range(20)][-1]

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        for n, (total, product) in enumerate(pool.map(work, range(8))):
            assert_allclose(total, np.sum(x) + n, rtol=1e-5)
            assert_allclose(product, n * (normal(32, 32) @ normal(32, 32).T), atol=1e-3)


@pytest.mark.parametrize("order", [17, 32, 33])
def test_batches_of_solves_are_right_on_either_side_of_the_vector_kernels_limit(order):
    def solve(a, b):
        factor = jnp.linalg.cholesky(a @ a.mT)
        return jnp.linalg.solve(a, b), jax.scipy.linalg.cho_solve((factor, True), b)

    a = normal(11, order, order) + order * np.eye(order, dtype=np.float32)[::-1]
    b = normal(11, order, 3)
    for got, want in zip(jax.jit(solve)(a, b), on_xla(solve, a, b), strict=True):
        assert_allclose(got, want, rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize("function", [lax.lgamma, lax.digamma])
def test_gamma_functions_are_single_ops(function):
    x = np.linspace(-3.3, 50, 1 << 20, dtype=np.float32)
    compiled = jax.jit(function).lower(x).compile()
    assert f"{function.__name__}(" in compiled.as_text()
    assert_allclose(compiled(x), on_xla(function, x), rtol=1e-5, atol=1e-5)


def test_a_pipeline_of_attention_layers_gives_the_gradients_of_xla(put):
    def layer(h, w):
        scores = jax.nn.softmax(jnp.einsum("btd,bsd->bts", h @ w[0], h) / 8)
        return h + jax.nn.gelu(scores @ h @ w[1]), None

    gradient = jax.grad(lambda ws, x: jnp.mean(lax.scan(layer, x, ws)[0] ** 2))
    ws, x = normal(4, 2, 64, 64) / 16, normal(128, 32, 64)
    got = jax.jit(gradient)(put(ws, "x"), put(x, "y"))
    assert_allclose(got, on_xla(gradient, ws, x), rtol=1e-3, atol=1e-6)
