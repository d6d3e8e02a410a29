"""Exports a JAX function as a program, with its arguments' names and its source lines."""

import contextlib
import functools
import inspect
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
from jax.sharding import AbstractMesh, AxisType, NamedSharding, PartitionSpec

from shardmill._tensors import save
from shardmill._trees import tensors_of, with_tensors


def export(
    function: Callable[..., Any],
    arguments: Sequence[Any],
    program: str | Path,
    *,
    inputs: str | Path | None = None,
    mesh: Mapping[str, int] | None = None,
    specs: Sequence[Any] | None = None,
) -> None:
    """Writes `function(*arguments)` to the file `program`, as StableHLO text.

    function:  jitted or not. A jitted one keeps its shardings, donations and static arguments.
    arguments: trees of arrays, which may be sparse matrices and Equinox modules. A
               jax.ShapeDtypeStruct stands for an array that another file will give.
    inputs:    an .npz file for the arrays, each under the name that the program has for it.
    mesh:      the size of each axis, such as {"data": 2, "model": 4}.
    specs:     for each argument, a PartitionSpec over those axes or a tree of them, as jax.jit's
               in_shardings has. None leaves the choice to shardmill. The axes need not divide the
               sizes, unless the function is jitted already.
    """
    lowered = lower(function, arguments, mesh=mesh, specs=specs)
    Path(program).write_text(lowered.as_text(debug_info=True), encoding="utf-8")
    if inputs is not None:
        save(inputs, inspect.signature(function).bind(*arguments).arguments)


def lower(
    function: Callable[..., Any],
    arguments: Sequence[Any],
    *,
    mesh: Mapping[str, int] | None,
    specs: Sequence[Any] | None,
    platform: str = "cpu",
    donated: Sequence[int] = (),
) -> jax.stages.Lowered:
    """As `export` takes them. `donated` is only for a function that is not jitted."""
    if not isinstance(arguments, tuple | list):
        raise TypeError("arguments must be a tuple, even if there is only one")
    if specs is not None and mesh is None:
        raise ValueError("specs name the axes of a mesh, but no mesh is given")
    traced, placed = _on_tensors(function, tuple(arguments))
    with contextlib.ExitStack() as stack:
        stack.enter_context(_embedded_constants())
        stack.enter_context(jax.default_device("cpu"))  # lowering a callback asks for the backend
        if mesh is not None:
            axes = AbstractMesh(tuple(mesh.values()), tuple(mesh), (AxisType.Auto,) * len(mesh))
            stack.enter_context(jax.sharding.use_abstract_mesh(axes))
        if specs is not None:
            traced, placed = _place(traced, placed, tuple(specs), axes)
        if not hasattr(traced, "trace"):
            traced = jax.jit(traced, keep_unused=True, donate_argnums=donated)
        return traced.trace(*placed).lower(lowering_platforms=(platform,))


@contextlib.contextmanager
def _embedded_constants() -> Iterator[None]:
    """Without this, large arrays that a function closes over would be left out of the program."""
    before = jax.config.values["jax_embedded_constants_max_bytes"]
    jax.config.update("jax_embedded_constants_max_bytes", 2**31)
    try:
        yield
    finally:
        jax.config.update("jax_embedded_constants_max_bytes", before)


def _on_tensors(function: Callable[..., Any], arguments: tuple[Any, ...]) -> tuple[Any, Any]:
    """The function and its arguments, less the leaves that JAX cannot trace."""
    if hasattr(function, "trace"):
        return function, arguments

    @functools.wraps(function)
    def filtered(*tensors: Any) -> Any:
        return tensors_of(function(*with_tensors(arguments, tensors)))

    return filtered, tensors_of(arguments)


def _place(
    function: Callable[..., Any], arguments: tuple[Any, ...], specs: Any, mesh: AbstractMesh
) -> tuple[Callable[..., Any], tuple[Any, ...]]:
    """JAX lets no argument have uneven tiles, so such a one gets a constraint inside the function
    instead, which shardmill carries back to it."""

    def is_even(spec: PartitionSpec, shape: tuple[int, ...]) -> bool:
        return all(
            size % math.prod(mesh.shape.get(axis, 1) for axis in jax.tree.leaves(axes)) == 0
            for size, axes in zip(shape, spec, strict=False)
        )

    def annotate(spec: PartitionSpec, leaf: Any) -> jax.ShapeDtypeStruct:
        kind = jax.eval_shape(lambda value: value, leaf)
        if is_even(spec, kind.shape) or hasattr(function, "trace"):
            return kind.update(sharding=NamedSharding(mesh, spec))
        return kind

    def constrain(spec: PartitionSpec, leaf: jax.Array) -> jax.Array:
        return leaf if is_even(spec, leaf.shape) else jax.lax.with_sharding_constraint(leaf, spec)

    def map_leaves(change: Callable[[PartitionSpec, Any], Any], trees: tuple[Any, ...]) -> Any:
        def map_tree(spec: PartitionSpec | None, tree: Any) -> Any:
            return tree if spec is None else jax.tree.map(functools.partial(change, spec), tree)

        return jax.tree.map(map_tree, specs, trees, is_leaf=lambda spec: spec is None)

    @functools.wraps(function)
    def constrained(*values: Any) -> Any:
        return function(*map_leaves(constrain, values))

    return function if hasattr(function, "trace") else constrained, map_leaves(annotate, arguments)
