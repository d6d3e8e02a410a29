"""Everything that shardmill needs of JAX's private modules. No other file imports them.

After a release of JAX, run `make test-jax` with it, and add it to TESTED_VERSIONS.
"""

import functools
import importlib
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.mlir.dialects import stablehlo

from shardmill import _callbacks, _plugin

TESTED_VERSIONS = ("0.12.2",)
PLATFORM = "shardmill"

# The primitives that are lowered as for the CPU: to routines that shardmill has kernels for, such
# as LAPACK's, or to callbacks. JAX's generic rules serve all others.
_AS_ON_CPU = frozenset(
    "cholesky eig eigh geqp3 geqrf hessenberg householder_product lu ormqr schur svd "
    "triangular_solve tridiagonal tridiagonal_solve "
    "digamma lgamma check debug_callback debug_print spsolve".split()
)


def _private(module: str, name: str) -> Any:
    """The object with a dotted name in a module of jax._src."""
    try:
        found = importlib.import_module(f"jax._src.{module}")
        return functools.reduce(getattr, name.split("."), found)
    except (ImportError, AttributeError) as error:
        raise RuntimeError(
            f"shardmill needs jax._src.{module}.{name}, which JAX {jax.__version__} lacks; "
            f"it was tested with JAX {', '.join(TESTED_VERSIONS)}"
        ) from error


def _wrap(module: str, name: str, wrapper: Callable[..., Any]) -> Callable[..., Any]:
    """Replaces a function or method by `wrapper`, which gets the original as its first argument."""
    original = _private(module, name)
    path, _, attribute = name.rpartition(".")
    owner = _private(module, path) if path else importlib.import_module(f"jax._src.{module}")

    @functools.wraps(original)
    def replacement(*args: Any, **kwargs: Any) -> Any:
        return wrapper(original, *args, **kwargs)

    setattr(owner, attribute, replacement)
    return replacement


# The backend


def register_backend(create: Callable[[], Any]) -> None:
    _private("xla_bridge", "register_backend_factory")(PLATFORM, create, fail_quietly=False)


def install() -> None:
    """Loads the plugin into jaxlib, and teaches JAX to lower programs for it."""
    if jax.__version_info__ < (0, 12):
        raise RuntimeError(
            f"shardmill needs JAX 0.12 or later, not {jax.__version__}; "
            f"it was tested with JAX {', '.join(TESTED_VERSIONS)}"
        )
    _private("interpreters.mlir", "_platforms_with_donation").append(PLATFORM)
    _install_rules()
    emit = _wrap("callback", "emit_python_callback", _emit_callback)
    jax.interpreters.mlir.emit_python_callback = emit
    _wrap("stages", "Executable.as_text", _as_text)
    _wrap("array", "ArrayImpl.__dlpack__", _through_cpu)
    _wrap("array", "ArrayImpl.__dlpack_device__", _dlpack_device)
    _private("lib", "xla_client.load_pjrt_plugin_dynamically")(PLATFORM, str(_plugin.LIBRARY))
    _private("lib", "xla_client.initialize_pjrt_plugin")(PLATFORM)


def create_client() -> Any:
    """The client learns of other processes from MPI, so it is not given JAX's coordinator."""
    return _private("lib", "xla_client.make_c_api_client")(PLATFORM, {}, None)


def coordinated_process() -> tuple[int, int]:
    """This process's number, and the count of all, as jax.distributed.initialize has set them."""
    return (
        _private("distributed", "global_state.process_id"),
        _private("distributed", "global_state.num_processes"),
    )


def start_coordinator(
    address: str, bind_address: str | None, rank: int, ranks: int, *, may_catch_sigterm: bool
) -> None:
    """Does what jax.distributed.initialize does, which refuses to run while backends start."""
    initialize = _private("distributed", "global_state.initialize")
    preemption = _private("distributed", "_ENABLE_PREEMPTION_SERVICE")
    with preemption(preemption.value and may_catch_sigterm):
        initialize(
            address,
            ranks,
            rank,
            cluster_detection_method="deactivate",
            coordinator_bind_address=bind_address,
        )


def create_cpu_client() -> Any:
    made = _private("xla_bridge", "_backends").get("cpu")
    return made or _private("xla_bridge", "make_cpu_client")()


def keep_cpu_client(client: Any) -> None:
    """Makes it the CPU backend, whether or not JAX_PLATFORMS names that one later."""
    _private("xla_bridge", "_backends")["cpu"] = client
    registration = _private("xla_bridge", "_backend_factories")["cpu"]
    if "cpu" in jax.config.jax_platforms.split(","):
        registration.factory = lambda: client


# Lowering


class _Rules(dict[Any, Any]):
    """The platform's rules. The CPU's are looked up late, since importing a module may add one."""

    def __init__(self, of_cpu: dict[Any, Any]) -> None:
        super().__init__()
        self.of_cpu = of_cpu

    def get(self, primitive: Any, default: Any = None) -> Any:
        if primitive not in self and primitive.name in _AS_ON_CPU:
            return self.of_cpu.get(primitive, default)
        return super().get(primitive, default)


def _install_rules() -> None:
    by_platform = _private("interpreters.mlir", "_platform_specific_lowerings")
    generic = _private("interpreters.mlir", "_lowerings")
    entry = _private("interpreters.mlir", "LoweringRuleEntry")
    rules = by_platform[PLATFORM] = _Rules(by_platform["cpu"])
    for name, parameter in ("platform_index_p", "platforms"), ("cond_p", "branches_platforms"):
        primitive = _private("lax.control_flow.conditionals", name)
        rule = functools.partial(_choose_cpu_branch, generic[primitive].rule, parameter)
        rules[primitive] = entry(rule, generic[primitive].inline)
    primitive = _private("custom_partitioning", "custom_partitioning_p")
    rules[primitive] = entry(_inline_custom_partitioning, generic[primitive].inline)
    primitive = _private("debugging", "inspect_sharding_p")
    rules[primitive] = entry(_inspect_sharding, generic[primitive].inline)


def _choose_cpu_branch(
    rule: Callable[..., Any], parameter: str, ctx: Any, *args: Any, **params: Any
) -> Any:
    """lax.platform_dependent takes its branch for the CPU, if it has none that applies here."""
    branches = params.get(parameter)
    if branches and all(names is not None and PLATFORM not in names for names in branches):
        params[parameter] = tuple((*each, PLATFORM) if "cpu" in each else each for each in branches)
    return rule(ctx, *args, **params)


def _inline_custom_partitioning(ctx: Any, *values: Any, call: Any, **_: Any) -> Any:
    """The function's own ops are partitioned, as they define its result."""
    function = _private("core", "jaxpr_as_fun")(call)
    return jax.interpreters.mlir.lower_fun(function, multiple_results=True)(ctx, *values)


def _inspect_sharding(ctx: Any, value: Any, *, callback: Callable[[Any], Any]) -> list[Any]:
    axes = ctx.module_context.axis_context
    mesh = getattr(axes, "mesh", None)  # which only the inside of shard_map has
    devices = axes.device_assignment if mesh is None else list(mesh.devices.flat)
    if mesh is None and axes.abstract_mesh is not None:
        grid = np.reshape(devices, axes.abstract_mesh.axis_sizes)
        mesh = jax.sharding.Mesh(grid, axes.abstract_mesh.axis_names)

    def report(serialized: bytes) -> None:
        tiles = _private("lib", "xla_client.OpSharding")()
        tiles.ParseFromString(serialized)
        if mesh is None or mesh.empty:
            callback(_private("sharding_impls", "GSPMDSharding")(devices, tiles))
        else:
            spec = _private("sharding_impls", "parse_flatten_op_sharding")(tiles, mesh)[0]
            callback(jax.NamedSharding(mesh, spec))

    served = _callbacks.Inspection(report)
    ctx.module_context.add_keepalive(served)
    _custom_call(_plugin.INSPECTION_TARGET, served, [value], [], has_side_effect=True)
    return []


def _custom_call(
    target: str,
    served: _callbacks.Callback,
    operands: Sequence[Any],
    result_types: Sequence[Any],
    *,
    has_side_effect: bool,
) -> Sequence[Any]:
    return _private("interpreters.mlir", "custom_call")(
        target,
        result_types=result_types,
        operands=operands,
        backend_config=str(served.number),
        has_side_effect=has_side_effect,
    ).results


def _check_callback_place(axis_context: Any, sharding: Any, partitioned: bool) -> None:
    """Outside shard_map, a callback gets whole arrays in the process of the first device."""
    devices = getattr(axis_context, "device_assignment", None)
    if partitioned and getattr(axis_context, "num_devices", 1) > 1:
        raise NotImplementedError(
            "shardmill has no partitioned=True; a callback inside shard_map gets each device's tile"
        )
    if devices and sharding is not None and (ids := sharding.shardings[0].logical_device_ids):
        if devices[ids[0]].process_index != devices[0].process_index:
            raise NotImplementedError(
                f"shardmill runs a callback in the process of {devices[0]}, the program's first "
                f"device, and not in that of {devices[ids[0]]}"
            )


def _emit_callback(
    original: Callable[..., Any],
    ctx: Any,
    callback: Callable[..., Any],
    token: Any,
    operands: Sequence[Any],
    operand_avals: Sequence[Any],
    result_avals: Sequence[Any],
    **options: Any,
) -> tuple[Sequence[Any], Any, Any]:
    """Emits a custom call for host code. Side effects keep their order, so it needs no token."""
    module = ctx.module_context
    if tuple(module.platforms) != (PLATFORM,):
        return original(ctx, callback, token, operands, operand_avals, result_avals, **options)
    _check_callback_place(
        module.axis_context, options.get("sharding"), options.get("partitioned", False)
    )
    stored = _private("core", "physical_aval")  # a random key is stored as integers
    served = _callbacks.Callback(callback, [stored(aval) for aval in operand_avals], result_avals)
    module.add_host_callback(served)
    # Host code runs once for each instance of its operands, and a side effect is for each device.
    if options["has_side_effect"] and getattr(module.axis_context, "manual_axes", None):
        operands = [*operands, stablehlo.partition_id()]
    to_type = _private("interpreters.mlir", "aval_to_ir_type")
    results = _custom_call(
        _plugin.CALLBACK_TARGET,
        served,
        operands,
        [to_type(module, aval) for aval in result_avals],
        has_side_effect=options["has_side_effect"],
    )
    return results, token, served


# Executables and arrays


def _as_text(original: Callable[..., str], executable: Any) -> str:
    """PJRT carries a compiled program only as HLO, which cannot express a plan."""
    loaded = executable.xla_extension_executable()
    if getattr(getattr(loaded, "client", None), "platform", None) != PLATFORM:
        return original(executable)
    return _plugin.plan_text(loaded.fingerprint)


def _is_ours(array: jax.Array) -> bool:
    devices = array.sharding.device_set
    return len(devices) == 1 and next(iter(devices)).platform == PLATFORM


def _through_cpu(original: Callable[..., Any], array: jax.Array, **options: Any) -> Any:
    """jaxlib exports to DLPack only from its own platforms. It takes over a view with no copy."""
    if _is_ours(array):
        array = jax.device_put(array.__array__(), jax.local_devices(backend="cpu")[0])
    return original(array, **options)


def _dlpack_device(original: Callable[..., Any], array: jax.Array) -> Any:
    return (_private("dlpack", "DLDeviceType.kDLCPU"), 0) if _is_ours(array) else original(array)
