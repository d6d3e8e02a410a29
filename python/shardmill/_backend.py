"""Starts the backend, and ties the life of this process to that of the other ranks."""

import atexit
import contextlib
import functools
import os
import sys
from types import TracebackType
from typing import Any

import jax

from shardmill import _callbacks, _jax_hooks, _plugin


def register() -> None:
    """JAX only logs an error here, so the work that can fail is left to `_create_client`."""
    _jax_hooks.register_backend(_create_client)


def _create_client() -> Any:
    _load()
    client = _jax_hooks.create_client()
    _plugin.extension().serve_callbacks(_callbacks.serve)
    rank = client.process_index()
    ranks = client.device_count() // client.local_device_count()
    # The plugin has set this for the processes that a rank starts, but os.environ is a copy.
    if ranks > 1:
        os.environ["SHARDMILL_RANK_PID"] = str(os.getpid())
        _watch_for_the_end()
    if jax.distributed.is_initialized():
        _check_coordinator(rank, ranks)
    # JAX gives a callback its arguments on the CPU backend. Made after our coordinator, that would
    # open connections between all ranks.
    cpu = _jax_hooks.create_cpu_client()
    if ranks > 1 and not jax.distributed.is_initialized():
        _start_coordinator(rank, ranks)
    _jax_hooks.keep_cpu_client(cpu)
    return client


@functools.cache
def _load() -> None:
    _plugin.extension()
    _jax_hooks.install()


def _check_coordinator(rank: int, ranks: int) -> None:
    process, processes = _jax_hooks.coordinated_process()
    if (process, processes) != (rank, ranks):
        raise RuntimeError(
            f"jax.distributed.initialize made this process {process} of {processes}, but it is "
            f"rank {rank} of {ranks} in MPI; start the script with mpirun, and leave out that call"
        )


def _start_coordinator(rank: int, ranks: int) -> None:
    """Computing needs only MPI, but Orbax and other libraries need JAX's coordinator."""
    given = os.environ.get("JAX_COORDINATOR_ADDRESS")
    address = given or _plugin.find_service_address()
    is_bound_by_user = given or "JAX_COORDINATOR_BIND_ADDRESS" in os.environ
    _jax_hooks.start_coordinator(
        address,
        None if is_bound_by_user else address,
        rank,
        ranks,
        # Only a script that starts the coordinator itself expects it to catch SIGTERM.
        may_catch_sigterm="JAX_ENABLE_PREEMPTION_SERVICE" in os.environ,
    )


@functools.cache
def _watch_for_the_end() -> None:
    show = sys.excepthook

    def show_and_abort(
        kind: type[BaseException], error: BaseException, trace: TracebackType | None
    ) -> None:
        """An ordinary exit would wait for threads and for ranks that are waiting for this one."""
        try:
            show(kind, error, trace)
        finally:
            for stream in sys.stdout, sys.stderr:
                with contextlib.suppress(Exception):
                    stream.flush()
            _plugin.extension().abort(1)

    sys.excepthook = show_and_abort
    # This comes before JAX's own handler, which would wait for the others without telling them.
    atexit.register(_plugin.extension().leave)
