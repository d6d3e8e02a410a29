"""Has shardmill shard and partition a function, which JAX then runs on any backend."""

import functools
import math
import tempfile
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding

from shardmill._export import lower
from shardmill._handover import Handover, read_handover
from shardmill._report import PROGRAM, Report, plan_in, plan_options
from shardmill._trees import tensors_of, with_tensors, without_tensors


class Partitioned:
    """A function as shardmill has partitioned it, for arguments of fixed shapes and types.

    mesh:      its devices, with the axes that the specs name.
    shardings: for each argument, a tree of NamedSharding. A call moves arrays that lie otherwise.
    report:    the plan, as `shardmill.plan` gives it.
    """

    def __init__(
        self,
        program: Handover,
        report: Report,
        devices: Sequence[jax.Device],
        example: tuple[tuple[Any, ...], Any],
        donated: Sequence[int],
    ) -> None:
        arguments, results = example
        self.report = report
        self.mesh = Mesh(np.reshape(devices, tuple(program.axes.values())), tuple(program.axes))
        self._types = _types_of(arguments)
        self._settings = without_tensors(arguments)
        self._results = results
        self.shardings = self._shardings_of(self._types, program.argument_specs)
        structure = jax.tree.structure(tensors_of(results))

        def handover(*tensors: Any) -> Any:
            return structure.unflatten(program(*jax.tree.leaves(tensors)))

        self._jitted = jax.jit(
            handover,
            in_shardings=self.shardings,
            out_shardings=self._shardings_of(tensors_of(results), program.result_specs),
            donate_argnums=donated,
        )

    def __call__(self, *arguments: Any) -> Any:
        self._check(arguments)
        placed = jax.tree.map(_place, tensors_of(arguments), self.shardings)
        return with_tensors(self._results, self._jitted(*placed))

    def _shardings_of(self, tree: Any, specs: Sequence[jax.P]) -> Any:
        return jax.tree.structure(tree).unflatten(NamedSharding(self.mesh, s) for s in specs)

    def _check(self, arguments: tuple[Any, ...]) -> None:
        if jax.tree.flatten(without_tensors(arguments)) != jax.tree.flatten(self._settings):
            raise TypeError(
                "the arguments differ from those given to autoshard, in their structure or in a "
                "leaf that is no array"
            )
        given = jax.tree.leaves_with_path(tensors_of(arguments))
        for (path, leaf), wanted in zip(given, jax.tree.leaves(self._types), strict=True):
            got = jax.typeof(leaf)
            if (got.shape, got.dtype) != (wanted.shape, wanted.dtype):
                raise TypeError(
                    f"arguments{jax.tree_util.keystr(path)} is {got.dtype}{list(got.shape)}, but "
                    f"autoshard was given {wanted.dtype}{list(wanted.shape)}"
                )


def autoshard(
    function: Callable[..., Any],
    *arguments: Any,
    devices: Sequence[jax.Device] | None = None,
    mesh: Mapping[str, int] | None = None,
    specs: Sequence[Any] | None = None,
    donate_argnums: int | Sequence[int] = (),
    machine: str | Path | None = None,
    max_memory: int | str | None = None,
    space_to_depth: bool = False,
    options: Sequence[str] = (),
) -> tuple[Partitioned, Any]:
    """Gives `function` partitioned over `devices`, and for each argument a tree of PartitionSpec.

    arguments:      examples, of which only the shapes and types count, as for `export`.
    devices:        by default all of JAX's, or as many as `mesh` has.
    mesh, specs:    as for `export`. The search chooses what they and the function leave open.
    donate_argnums: as for jax.jit. A jitted function keeps its own too. A result that is the next
                    value of a donated argument is sharded like it.

    The others are the options of `shardmill plan`, and `options` takes any more of them.
    """
    if devices is None:
        devices = jax.devices()[: math.prod(mesh.values()) if mesh else None]
    types = _types_of(arguments)
    examples = with_tensors(arguments, types)
    donated = sorted({*np.atleast_1d(donate_argnums).tolist(), *_donations(function, examples)})
    results = []

    @functools.wraps(function, updated=())  # a jitted function's attributes would make it seem so
    def recorded(*values: Any) -> Any:
        result = function(*values)
        results.append(without_tensors(result))
        return result

    platform = devices[0].platform
    if platform == "gpu":
        platform = jax.export.default_export_platform()
    lowered = lower(recorded, examples, mesh=mesh, specs=specs, platform=platform, donated=donated)
    words = [*plan_options(len(devices), machine, max_memory), *options]
    words += ["--space-to-depth"] * space_to_depth + ["--auto"] * ("--no-auto" not in options)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / PROGRAM).write_text(lowered.as_text(debug_info=True), encoding="utf-8")
        report = plan_in(folder, [*words, "--stablehlo", "handover.mlir"])
        text = (folder / "handover.mlir").read_text(encoding="utf-8")
    for warning in report.json["warnings"]:
        warnings.warn(warning, stacklevel=2)
    program = read_handover(text, jax.tree.leaves(types), jax.tree.leaves(lowered.out_info))
    example = examples, with_tensors(results[-1], lowered.out_info)
    partitioned = Partitioned(program, report, devices, example, donated)
    return partitioned, jax.tree.map(lambda sharding: sharding.spec, partitioned.shardings)


def _types_of(tree: Any) -> Any:
    """The shapes and types of a tree's tensors, without the shardings that they have now."""

    def type_of(leaf: Any) -> jax.ShapeDtypeStruct:
        kind = jax.typeof(leaf)
        return jax.ShapeDtypeStruct(kind.shape, kind.dtype, weak_type=kind.weak_type)

    return jax.tree.map(type_of, tensors_of(tree))


def _donations(function: Callable[..., Any], arguments: tuple[Any, ...]) -> list[int]:
    if not hasattr(function, "trace"):
        return []
    positional, _ = function.trace(*arguments).args_info
    return [i for i, tree in enumerate(positional) if any(x.donated for x in jax.tree.leaves(tree))]


def _place(leaf: Any, sharding: NamedSharding) -> Any:
    """jax.jit moves all others itself, but refuses an array that is committed to other tiles."""
    if isinstance(leaf, jax.core.Tracer) or not isinstance(leaf, jax.Array):
        return leaf
    return leaf if leaf.sharding == sharding else jax.device_put(leaf, sharding)
