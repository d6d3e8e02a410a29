"""Tells the leaves that a program takes or gives from those that are part of its definition."""

import sys
from typing import Any

import jax
import numpy as np

_ARRAYS = (jax.Array, jax.ShapeDtypeStruct, np.ndarray, np.generic)
_NUMBERS = (int, float, complex)


def _is_module(node: Any) -> bool:
    equinox = sys.modules.get("equinox")
    return equinox is not None and isinstance(node, equinox.Module)


def tensors_of(tree: Any) -> Any:
    """The tree with None for each leaf that is no tensor, such as an activation function.

    A Python number is a tensor, except in an Equinox module, where it is a setting.
    """

    def keep(node: Any) -> Any:
        if _is_module(node):
            return jax.tree.map(lambda leaf: leaf if isinstance(leaf, _ARRAYS) else None, node)
        return node if isinstance(node, _ARRAYS + _NUMBERS) else None

    return jax.tree.map(keep, tree, is_leaf=_is_module)


def with_tensors(tree: Any, tensors: Any) -> Any:
    """The tree with the leaves of `tensors`, which has the structure of `tensors_of(tree)`."""
    return jax.tree.map(
        lambda old, new: old if new is None else new, tree, tensors, is_leaf=lambda x: x is None
    )


def without_tensors(tree: Any) -> Any:
    """The tree with 0 for each tensor, which leaves what is part of a program's definition."""
    return with_tensors(tree, jax.tree.map(lambda _: 0, tensors_of(tree)))
