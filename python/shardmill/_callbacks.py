"""Runs the Python callbacks that programs reach, as the plugin's host code."""

import ctypes
import itertools
import math
import threading
import traceback
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from shardmill import _plugin

_numbers = itertools.count()
# JAX keeps each callback alive for as long as a program can reach it.
_alive: weakref.WeakValueDictionary[int, "Callback"] = weakref.WeakValueDictionary()
_failure = threading.local()


def _view(tensor: _plugin.Tensor, dtype: np.dtype) -> np.ndarray:
    shape = tensor.sizes[: tensor.rank]
    size = math.prod(shape) * dtype.itemsize
    if not size:  # which includes float0, the type of an integer's tangent
        return np.zeros(shape, dtype)
    memory = memoryview((ctypes.c_char * size).from_address(tensor.data))
    return np.frombuffer(memory, dtype).reshape(shape)


class Callback:
    """A function of arrays of fixed shapes and types. Programs name it by its `number`."""

    def __init__(
        self,
        function: Callable[..., Sequence[Any]],
        operands: Sequence[Any],
        results: Sequence[Any],
    ) -> None:
        self.function = function
        self.operands = list(operands)
        self.results = list(results)
        self.number = next(_numbers)
        _alive[self.number] = self

    def __call__(self, call: _plugin.Call) -> None:
        # The function may keep its arguments, and the run will use their memory again.
        values = self.function(
            *(_view(call.operands[i], each.dtype).copy() for i, each in enumerate(self.operands))
        )
        if len(values) != len(self.results):
            raise RuntimeError(
                "Mismatched number of outputs from callback. "
                f"Expected: {len(self.results)}, Actual: {len(values)}"
            )
        for i, (value, expected) in enumerate(zip(values, self.results, strict=True)):
            _view(call.results[i], expected.dtype)[...] = _checked(i, np.asarray(value), expected)


class Inspection(Callback):
    """A function of a serialized OpSharding, which is called while the program is compiled."""

    def __init__(self, function: Callable[[bytes], Any]) -> None:
        super().__init__(function, [], [])

    def __call__(self, call: _plugin.Call) -> None:
        sharding = call.operands[0]
        self.function(ctypes.string_at(sharding.data, sharding.sizes[0]))


def _checked(position: int, value: np.ndarray, expected: Any) -> np.ndarray:
    """Refuses a result in the words that JAX uses on its own backends."""
    dtype = jax.dtypes.canonicalize_dtype(value.dtype)
    for what, got, wanted in (
        ("shape", value.shape, expected.shape),
        ("dtype", dtype, expected.dtype),
    ):
        if got != wanted:
            raise RuntimeError(
                f"Incorrect output {what} for return value #{position}: "
                f"Expected: {wanted}, Actual: {got}"
            )
    return value


def _describe(error: BaseException) -> str:
    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {error} (raised at {place.filename}:{place.lineno})"


@_plugin.CallbackServer
def serve(pointer: Any) -> int | None:
    call = pointer.contents
    try:
        callback = _alive.get(int(ctypes.string_at(call.config, call.config_size)))
        if callback is None:
            raise RuntimeError("the program was not lowered by this process")
        callback(call)
    except BaseException as error:  # nothing can be raised through C, so the run fails instead
        _failure.text = ctypes.create_string_buffer(_describe(error).encode(errors="replace"))
        return ctypes.addressof(_failure.text)
    return None
