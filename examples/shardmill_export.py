"""Exports a JAX function for shardmill, with its arguments' names and its source lines.

This file stands alone, so copy it beside your model. It needs no accelerator.
"""

import contextlib
import functools
import inspect
import math
import zipfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.sharding import AbstractMesh, AxisType, NamedSharding, PartitionSpec

# Without this, large arrays that a function closes over would be left out of the program.
jax.config.update("jax_embedded_constants_max_bytes", 2**31)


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
    arguments: trees of arrays. A jax.ShapeDtypeStruct stands for one that another file will give.
    inputs:    an .npz file for the arrays, each under the name that the program has for it.
    mesh:      the size of each axis, such as {"data": 2, "model": 4}.
    specs:     for each argument, a PartitionSpec over those axes or a tree of them, as jax.jit's
               in_shardings has. None leaves the choice to shardmill. The axes need not divide the
               sizes, unless the function is jitted already.
    """
    if not isinstance(arguments, tuple | list):
        raise TypeError("arguments must be a tuple, even if there is only one")
    if specs is not None and mesh is None:
        raise ValueError("specs name the axes of a mesh, but no mesh is given")
    placed = tuple(arguments)
    with contextlib.ExitStack() as stack:
        traced: Any = function
        if mesh is not None:
            axes = AbstractMesh(tuple(mesh.values()), tuple(mesh), (AxisType.Auto,) * len(mesh))
            stack.enter_context(jax.sharding.use_abstract_mesh(axes))
        if specs is not None:
            traced, placed = _place(function, placed, tuple(specs), axes)
        if not hasattr(traced, "trace"):
            traced = jax.jit(traced, keep_unused=True)
        lowered = traced.trace(*placed).lower(lowering_platforms=("cpu",))
    Path(program).write_text(lowered.as_text(debug_info=True), encoding="utf-8")
    if inputs is not None:
        save(inputs, inspect.signature(function).bind(*arguments).arguments)


def save(path: str | Path, trees: Mapping[str, Any]) -> None:
    """Writes arguments, given by name, to an .npz file, with leaves like params['mlp']['up']."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, tree in trees.items():
            for keys, leaf in jax.tree.leaves_with_path(tree):
                if isinstance(leaf, jax.Array | np.ndarray | np.generic | int | float | complex):
                    member = f"{name}{jax.tree_util.keystr(keys)}.npy"
                    with archive.open(member, "w", force_zip64=True) as file:
                        np.save(file, _stored(leaf))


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


def _stored(leaf: Any) -> np.ndarray:
    if isinstance(leaf, jax.Array) and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key):
        leaf = jax.random.key_data(leaf)
    array = np.asarray(leaf)
    return array.astype(jax.dtypes.canonicalize_dtype(array.dtype), copy=False)
