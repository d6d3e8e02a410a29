"""What each of two ranks runs for test_ranks.py: `ranks.py SCENARIO [ARGUMENT]`."""

import os
import subprocess
import sys
import threading

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import io_callback, multihost_utils
from numpy.testing import assert_array_equal

VALUES = np.arange(32, dtype=np.float32).reshape(8, 4)


def mesh():
    """It is transposed, so a rank's devices are not consecutive."""
    return jax.sharding.Mesh(np.array(jax.devices()).reshape(2, -1).T, ("x", "y"))


def put(array, *axes):
    sharding = jax.NamedSharding(mesh(), jax.P(*axes))
    return jax.make_array_from_callback(array.shape, sharding, array.__getitem__)


def whole(array):
    return multihost_utils.process_allgather(array, tiled=True)


def check_programs(rank):
    assert (jax.process_count(), jax.device_count(), jax.local_device_count()) == (2, 4, 2)
    x = put(VALUES, "x", "y")
    product = jax.jit(lambda x: x @ x.T)
    if rank == 1:  # work that the other rank never hears of
        assert jnp.arange(4).sum() == 6
        assert "all-gather" in jax.jit(jnp.sort).lower(x).compile().as_text()
    assert_array_equal(whole(product(x)), VALUES @ VALUES.T)
    assert multihost_utils.broadcast_one_to_all(np.int32(rank + 5)) == 5


def check_callbacks(rank):
    seen = []
    x = put(VALUES, "x", "y")
    jax.jit(lambda x: io_callback(seen.append, None, x))(x)
    assert_array_equal(seen, [VALUES] if rank == 0 else [])

    def add_rank(tile):
        return jax.pure_callback(lambda tile: np.asarray(tile) + rank, tile, tile)

    spec = jax.P("x", "y")
    each = jax.shard_map(add_rank, mesh=mesh(), in_specs=spec, out_specs=spec, check_vma=False)
    assert_array_equal(whole(jax.jit(each)(x)), VALUES + [0, 0, 1, 1])
    with pytest.raises(jax.errors.JaxRuntimeError, match="ZeroDivisionError"):
        jax.jit(lambda x: jax.pure_callback(lambda x: 1 / 0, x, x))(x)
    elsewhere = jax.sharding.make_single_device_sharding(jax.devices()[3])
    with pytest.raises(NotImplementedError, match="first device"):
        jax.jit(lambda x: io_callback(seen.append, None, x, sharding=elsewhere))(x)


def check_mismatches(rank):
    x = put(VALUES, "x", "y")
    with pytest.raises(
        jax.errors.JaxRuntimeError, match="runs the program jit_(sin|cos), but rank"
    ):
        jnp.sin(x) if rank else jnp.cos(x)
    with pytest.raises(jax.errors.JaxRuntimeError, match="other ops, shapes, shardings or const"):
        jax.jit(lambda x: x + (rank + 1.0))(x)
    assert x.sum() == VALUES.sum()


def check_checkpoint(folder):
    import orbax.checkpoint as ocp

    with ocp.CheckpointManager(folder) as manager:
        manager.save(1, args=ocp.args.StandardSave({"w": put(VALUES, "x", "y")}))
        manager.wait_until_finished()
        restored = manager.restore(1, args=ocp.args.StandardRestore({"w": put(0 * VALUES, "y")}))
    assert restored["w"].sharding.spec == jax.P("y")
    assert_array_equal(whole(restored["w"]), VALUES)


def together(folder):
    rank = jax.process_index()
    check_programs(rank)
    check_callbacks(rank)
    check_mismatches(rank)
    check_checkpoint(folder)
    if rank == 1:  # as a data loader's worker might
        worker = [sys.executable, "-c", "import jax; print(jax.process_count())"]
        assert subprocess.check_output(worker, env=dict(os.environ)) == b"1\n"
    print("all is well")


def coordinate(address):
    rank = int(os.environ.get("OMPI_COMM_WORLD_RANK") or os.environ["PMI_RANK"])
    jax.distributed.initialize(address, 2, rank, coordinator_bind_address=address)
    assert put(VALUES, "x", "y").sum() == VALUES.sum()
    print("all is well")


def fail():
    if jax.process_index() == 1:
        threading.Thread(target=threading.Event().wait).start()  # an ordinary exit would join it
        raise ValueError("only on rank 1")
    put(VALUES, "x", "y").sum()


def leave():
    if jax.process_index() == 0:
        put(VALUES, "x", "y").sum()


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
