"""Tensor files, with the names that a program has for its inputs and results."""

import json
import re
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
import safetensors

from shardmill._trees import tensors_of, with_tensors


def save(path: str | Path, trees: Mapping[str, Any]) -> None:
    """Writes arguments, given by name, to an .npz file, with leaves like params['mlp']['up']."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, tree in trees.items():
            for keys, leaf in jax.tree.leaves_with_path(tensors_of(tree)):
                if not isinstance(leaf, jax.ShapeDtypeStruct):
                    member = f"{_leaf_name(name, keys)}.npy"
                    with archive.open(member, "w", force_zip64=True) as file:
                        np.save(file, _stored(leaf))


def load(path: str | Path, like: Any, name: str = "result") -> Any:
    """Reads a tree of arrays from a file that `shardmill run` or `save` wrote.

    like: a tree of the same structure, shapes and types. jax.eval_shape gives one for a function's
          results. Leaves that are no tensors are taken from it.
    name: what the tree is called in the file. A carried result has its argument's name. An .npz
          file of results has no names, so `like` must then stand for all of them.
    """
    stored = _read(Path(path))
    leaves, structure = jax.tree.flatten_with_path(tensors_of(like))
    by_position = set(stored) == {f"arr_{k}" for k in range(len(leaves))}
    arrays = []
    for position, (keys, leaf) in enumerate(leaves):
        key = f"arr_{position}" if by_position else _leaf_name(name, keys)
        if key not in stored:
            raise KeyError(f"{path} has no {key}, but {', '.join(list(stored)[:6])}")
        arrays.append(_restored(stored[key], leaf, f"{path}: {key}"))
    return with_tensors(like, jax.tree.unflatten(structure, arrays))


def _leaf_name(tree_name: str, keys: Any) -> str:
    """As JAX names it in a program, where a child with no key has just its position."""
    return tree_name + re.sub(r"<flat index (\d+)>", r"\1", jax.tree_util.keystr(keys))


def _read(path: Path) -> dict[str, np.ndarray]:
    if path.name.endswith(".safetensors.index.json"):
        parts = json.loads(path.read_bytes())["weight_map"].values()
        return {k: v for part in sorted(set(parts)) for k, v in _read(path.with_name(part)).items()}
    if path.suffix == ".npy":
        return {"arr_0": np.load(path)}
    if zipfile.is_zipfile(path):
        with np.load(path) as archive:
            return dict(archive)
    with safetensors.safe_open(path, "numpy") as file:
        return {key: file.get_tensor(key) for key in file.keys()}


def _is_key(leaf: Any) -> bool:
    return hasattr(leaf, "dtype") and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _stored(leaf: Any) -> np.ndarray:
    array = np.asarray(jax.random.key_data(leaf) if _is_key(leaf) else leaf)
    return array.astype(jax.dtypes.canonicalize_dtype(array.dtype), copy=False)


def _restored(array: np.ndarray, like: Any, place: str) -> Any:
    wanted = jax.eval_shape(jax.random.key_data if _is_key(like) else lambda x: x, like)
    # NumPy's files have no names for types such as bfloat16, and give only their size.
    if array.dtype.type is np.void and array.dtype.itemsize == wanted.dtype.itemsize:
        array = array.view(wanted.dtype)
    if (array.shape, array.dtype) != (wanted.shape, wanted.dtype):
        raise ValueError(
            f"{place} is {array.dtype}{list(array.shape)}, not {wanted.dtype}{list(wanted.shape)}"
        )
    return jax.random.wrap_key_data(array, dtype=like.dtype) if _is_key(like) else array
