"""Exports a JAX function for shardmill, with its arguments' names and its source lines.

This file stands alone, so copy it beside your model. It needs no accelerator.
"""

import contextlib
import inspect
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
               in_shardings has. None leaves the choice to shardmill.
    """
    if specs is not None and mesh is None:
        raise ValueError("specs name the axes of a mesh, but no mesh is given")
    placed = tuple(arguments)
    with contextlib.ExitStack() as stack:
        if mesh is not None:
            axes = AbstractMesh(tuple(mesh.values()), tuple(mesh), (AxisType.Auto,) * len(mesh))
            stack.enter_context(jax.sharding.use_abstract_mesh(axes))
            placed = _place(placed, None if specs is None else tuple(specs), axes)
        jitted: Any = (
            function if hasattr(function, "trace") else jax.jit(function, keep_unused=True)
        )
        lowered = jitted.trace(*placed).lower(lowering_platforms=("cpu",))
    Path(program).write_text(lowered.as_text(debug_info=True), encoding="utf-8")
    if inputs is not None:
        save(inputs, inspect.signature(function).bind(*arguments).arguments)


def save(path: str | Path, trees: Mapping[str, Any]) -> None:
    """Writes arguments, given by name, to an .npz file, with leaves like params['mlp']['up']."""
    arrays: dict[str, Any] = {
        name + jax.tree_util.keystr(keys): _stored(leaf)
        for name, tree in trees.items()
        for keys, leaf in jax.tree.leaves_with_path(tree)
        if isinstance(leaf, jax.Array | np.ndarray | np.generic | int | float | complex)
    }
    np.savez(path, **arrays)


def _place(arguments: tuple[Any, ...], specs: Any, mesh: AbstractMesh) -> tuple[Any, ...]:
    def place_tree(spec: PartitionSpec | None, tree: Any) -> Any:
        def place_leaf(leaf: Any) -> jax.ShapeDtypeStruct:
            kind = jax.eval_shape(lambda value: value, leaf)
            return kind.update(sharding=NamedSharding(mesh, spec))

        return tree if spec is None else jax.tree.map(place_leaf, tree)

    return jax.tree.map(place_tree, specs, arguments, is_leaf=lambda spec: spec is None)


def _stored(leaf: Any) -> np.ndarray:
    if isinstance(leaf, jax.Array) and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key):
        leaf = jax.random.key_data(leaf)
    array = np.asarray(leaf)
    return array.astype(jax.dtypes.canonicalize_dtype(array.dtype), copy=False)
