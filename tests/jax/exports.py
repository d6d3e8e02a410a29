"""Exports functions of many forms with examples/shardmill_export.py, and has shardmill compare its
results with JAX's. It needs jax, and so is no part of `make test`.

    python tests/jax/exports.py
"""

import functools
import importlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import PartitionSpec as P

sys.path.insert(0, str(Path(__file__).parents[2] / "examples"))
export = importlib.import_module("shardmill_export").export

X, W = np.arange(32, dtype="f4").reshape(8, 4), np.eye(4, dtype="f4")[::-1]
TABLE = np.arange(1200, dtype="f4").reshape(4, 300)


class Pair(NamedTuple):
    x: object
    w: object


# For each: the function, its arguments and their specs.
CASES = {
    "variadic": (lambda *parts: parts[0] @ parts[1], (X, W), (P("a"), P())),
    "partial": (functools.partial(lambda scale, x: scale * x, 2.0), (X,), None),
    "static": (jax.jit(lambda n, x: x * n, static_argnums=0), (3, X), (None, P("a"))),
    "unused": (jax.jit(lambda unused, x: x + 1), (W, X), None),
    "numbers": (lambda x, r, k, b: x * r + k + b, (X, 0.5, 3, True), (P("a"), P(), None, P())),
    "key": (lambda key: jax.random.normal(key, (8,)), (jax.random.key(1),), (P(),)),
    "bf16": (lambda x: x * 2, (jnp.asarray(X, jnp.bfloat16),), None),
    "f64": (lambda x: x * 2, (X.astype("f8"),), None),
    "names that NumPy uses": (lambda file, allow_pickle: file @ allow_pickle, (X, W), None),
    "closure": (lambda x: x @ TABLE, (X,), None),
    "tree": (lambda pair: pair.x @ pair.w, (Pair(X, W),), (Pair(P("a"), None),)),
    "uneven": (lambda x, w: x @ w, (X[:7], W), (P(("a", "b")), P(None, "b"))),
}


def main():
    shardmill = Path(os.environ.get("SHARDMILL", "build/shardmill")).resolve()
    failed = False
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for name, (function, arguments, specs) in CASES.items():
            mesh = specs and {"a": 2, "b": 2}
            export(function, arguments, "step.mlir", inputs="in.npz", mesh=mesh, specs=specs)
            jitted = function if hasattr(function, "trace") else jax.jit(function)
            np.savez("expected.npz", jitted(*arguments))
            words = ["run", "step.mlir", "--inputs", "in.npz", "--expect", "expected.npz"]
            done = subprocess.run([shardmill, *words], capture_output=True, text=True)
            print(f"{name}: {done.stderr.strip() if done.returncode else 'ok'}", flush=True)
            failed |= done.returncode != 0
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
