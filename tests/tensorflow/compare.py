"""Exports Keras models and single ops, and compares shardmill's results with TensorFlow's.

    python3 tests/tensorflow/compare.py build/shardmill [NAME_PATTERN]

Needs tensorflow-cpu, so CI does not run it. Models run on 2 ranks, with their batch split.
"""

import fnmatch
import json
import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import layers

RANDOM = np.random.default_rng(0)
MPIRUN = shlex.split(os.environ.get("MPIRUN", "mpirun"))


def reals(*shape: int) -> np.ndarray:
    return np.asarray(RANDOM.normal(size=shape), np.float32)


def integers(stop: int, *shape: int) -> np.ndarray:
    return np.asarray(RANDOM.integers(stop, size=shape), np.int32)


def residual_network(x: Any) -> Any:
    x = layers.Conv2D(8, 5, strides=2, padding="same")(layers.Rescaling(0.5, 0.1)(x))
    x = layers.MaxPooling2D(3, 2, "same")(layers.ReLU(6.0)(layers.BatchNormalization()(x)))
    y = layers.SeparableConv2D(8, 3, padding="same", depth_multiplier=2, activation="swish")(x)
    y = layers.Conv2D(8, 3, padding="same", dilation_rate=2, groups=1)(layers.LeakyReLU()(y))
    gate = layers.Dense(8, "hard_sigmoid")(layers.GlobalAveragePooling2D(keepdims=True)(y))
    x = layers.AveragePooling2D(3, 2, "same")(layers.GroupNormalization(2)(x + y * gate))
    return layers.Dense(5, "softmax")(layers.Dropout(0.5)(layers.Flatten()(x)))


def u_network(x: Any) -> Any:
    near = layers.Conv2D(4, 3, activation="elu")(layers.ZeroPadding2D()(x))
    far = layers.Conv2D(6, 3, strides=2, padding="same", activation="selu")(near)
    ways = [layers.Conv2DTranspose(4, 3, strides=2, padding="same")(far), near]
    ways += [layers.UpSampling2D(interpolation=how)(far) for how in ("nearest", "bilinear")]
    x = layers.PReLU()(layers.Cropping2D(1)(layers.Concatenate()(ways)))
    return layers.DepthwiseConv2D(3, dilation_rate=2, activation="softplus")(x)


def transformer(tokens: Any) -> Any:
    x = layers.Embedding(50, 16, mask_zero=True)(tokens)
    for attention in layers.MultiHeadAttention(4, 4), layers.GroupQueryAttention(4, 4, 2):
        x = layers.LayerNormalization()(x + attention(x, x, use_causal_mask=True))
        x = x + layers.Dense(16)(layers.Dense(32, "gelu")(x))
    return layers.Dense(7, "log_softmax")(layers.GlobalAveragePooling1D()(x))


def recurrent(x: Any) -> Any:
    x = layers.Conv1D(6, 3, padding="causal", dilation_rate=2, activation="mish")(x)
    x = layers.Bidirectional(layers.LSTM(5, return_sequences=True))(layers.MaxPooling1D()(x))
    return layers.Dense(3)(layers.GRU(4)(layers.Attention()([x, x])))


MODELS = {
    "residual_network": (residual_network, reals(6, 21, 21, 3)),
    "u_network": (u_network, reals(3, 12, 12, 2)),
    "transformer": (transformer, integers(50, 5, 9)),
    "recurrent": (recurrent, reals(4, 14, 3)),
}


def gradients(function: Callable[..., Any]) -> Callable[..., Any]:
    def both(*xs: Any) -> Any:
        y = function(*xs)
        return [y, *map(tf.convert_to_tensor, tf.gradients(tf.reduce_sum(tf.sin(y)), xs))]

    return both


def open_sizes(x: Any) -> Any:
    rows = tf.boolean_mask(x, x[:, 0] > 0)
    count = tf.shape(rows)[0]
    return [
        *(rows[1:, ::-2], rows[-1], rows[::-3, None], tf.tile(rows, [2, count])),
        *(tf.nn.softmax(rows, 0), tf.argmax(rows), tf.reduce_mean(rows, 0), tf.math.erfc(rows)),
        *(rows @ tf.transpose(rows), tf.gather(rows, [3, 0], axis=1), tf.range(count)),
        *(tf.pad(rows, [[count, 1], [0, 2]]), tf.one_hot([0, 2], count), tf.cumsum(rows)),
        *(tf.reshape(rows, [-1, 2]), *tf.math.top_k(rows[:, 1], 2), rows[:1] + rows),
        *(*tf.split(tf.concat([rows, rows], 0), 2), tf.gather(rows[:0], tf.range(count * 0))),
    ]


def growing_loop(x: Any) -> Any:
    grown = tf.while_loop(
        lambda y: tf.reduce_sum(tf.abs(y)) < 40,
        lambda y: [tf.concat([y, y[:2] * 1.5], 0)],
        [x],
        shape_invariants=[tf.TensorShape([None])],
    )[0]
    return [grown, tf.cond(x[0] > 0, lambda: x[:2], lambda: x[1:]), tf.map_fn(tf.sin, x)]


def updates(x: Any) -> Any:
    handles = [tf.raw_ops.VarHandleOp(dtype=x.dtype, shape=x.shape, shared_name=n) for n in "wmv"]
    w, m, v = handles
    for handle in handles:
        tf.raw_ops.AssignVariableOp(resource=handle, value=x * x)
    for nesterov in False, True:
        step = {"var": w, "lr": 0.1, "grad": x, "use_nesterov": nesterov}
        tf.raw_ops.ResourceApplyMomentum(accum=m, momentum=0.9, **step)
        tf.raw_ops.ResourceApplyKerasMomentum(accum=m, momentum=0.8, **step)
        decays = {"beta1": 0.9, "beta2": 0.99, "beta1_power": 0.81, "beta2_power": 0.98}
        tf.raw_ops.ResourceApplyAdam(m=m, v=v, epsilon=1e-3, **decays, **step)
    tf.raw_ops.ResourceScatterAdd(resource=w, indices=[1, 1], updates=x[:2])
    tf.raw_ops.ResourceScatterUpdate(resource=m, indices=[2, 0], updates=x[:2])
    return [tf.raw_ops.ReadVariableOp(resource=handle, dtype=x.dtype) for handle in handles]


def by_name(names: str, *xs: Any, **options: Any) -> list[Any]:
    """Applies raw ops, whose inputs are taken in order."""
    ops = [getattr(tf.raw_ops, name) for name in names.split()]
    return [op.__wrapped__(*xs, **options) for op in ops]


UNARY = """Abs Acos Asin Asinh Atan Atanh Ceil Cosh Erf Erfc Erfinv Expm1 Floor IsFinite IsInf IsNan
    Lgamma Digamma Log1p Reciprocal Rint Round Sign Sinh Tan Softsign Softplus Elu Selu OnesLike"""
BINARY = """Atan2 Div DivNoNan FloorDiv FloorMod GreaterEqual Maximum Minimum Mod MulNoNan NotEqual
    TruncateDiv Xlogy Xlog1py SquaredDifference Relu6Grad LeakyReluGrad TanhGrad SigmoidGrad
    SqrtGrad RsqrtGrad"""
INTEGRAL = "FloorDiv FloorMod TruncateDiv TruncateMod BitwiseXor LeftShift RightShift"
IMAGE, VOLUME = reals(2, 9, 8, 4), reals(2, 5, 6, 4, 2)

OPS: dict[str, tuple[Any, ...]] = {
    "unary": (lambda x: by_name(UNARY, tf.tanh(x)), reals(5, 7)),
    "binary": (lambda x, y: by_name(BINARY, 4 * x, y), reals(5, 7), reals(5, 7)),
    "integral": (lambda x, y: by_name(INTEGRAL, x - 50, 2 * y - 41), *integers(99, 2, 30)),
    "selections": (
        lambda x, y: (
            [tf.compat.v1.where(x[:, 0] > 0, x, y), tf.clip_by_value(x, -0.5, y[0] + 9)]
            + [tf.bitcast(x, tf.uint8), tf.bitcast(x, tf.int64), tf.add_n([x, y, x])]
        ),
        *reals(2, 5, 2),
    ),
    "quantisation": (
        lambda x: [
            tf.quantization.fake_quant_with_min_max_args(x, -0.3, 1.1, 5, True),
            tf.quantization.fake_quant_with_min_max_vars(x, 0.2, 1.0, 3),
            tf.quantization.fake_quant_with_min_max_vars_per_channel(x, [-1, -2], [-0.5, 3]),
        ],
        reals(200, 2),
    ),
    "slices": (
        lambda x, i: (
            [x[::-2, 7:1:-3], x[-99:99, ..., None, -1], x[5:2], x[i, 1:], x[:, i:]]
            + [x[i - 9 :: -1], *tf.split(x, [2, -1, 3], 1), *tf.unstack(x, axis=-1)]
        ),
        reals(7, 8, 3),
        np.int32(4),
    ),
    "layout": (
        lambda x: (
            [tf.pad(x, [[0, 0], [2, 1], [0, 3], [0, 0]], m) for m in ("REFLECT", "SYMMETRIC")]
            + [
                tf.nn.depth_to_space(x, 2),
                tf.nn.space_to_depth(x[:, 1:], 2),
                tf.reverse(x, [1, -1]),
            ]
            + [tf.linalg.band_part(x, 1, 2), tf.range(0.5, -3, -0.75), tf.range(7, -2, -3)]
            + [tf.space_to_batch(x, [2, 3], [[1, 0], [2, 2]]), tf.batch_to_space(x, [2], [[1, 2]])]
        ),
        IMAGE,
    ),
    "resizing": (
        lambda x: [
            y
            for size in ([13, 5], [4, 19])
            for option in ({}, {"align_corners": True}, {"half_pixel_centers": True})
            for y in by_name("ResizeBilinear ResizeNearestNeighbor", x, size, **option)
        ],
        IMAGE,
    ),
    "indices": (
        lambda x, i: (
            [tf.gather(x, i, axis=2, batch_dims=1), tf.gather_nd(x, i), tf.argmin(x, 1)]
            + [tf.scatter_nd(i, x[:, 0], x.shape), tf.tensor_scatter_nd_max(x, i, x[:, 1])]
            + [tf.math.unsorted_segment_prod(x, i[:, 0] - 1, 3), tf.one_hot(i, 3, axis=1)]
            + [tf.argsort(x), tf.math.invert_permutation(tf.argsort(x[0, 0]))]
        ),
        reals(6, 4, 5),
        integers(4, 6, 2),
    ),
    "reductions": (
        lambda x: (
            [tf.cumsum(x, 1, True, True), tf.math.cumprod(x, -1, True), tf.nn.l2_loss(x)]
            + [tf.reduce_any(x > 1, [0, 2]), tf.reduce_mean(tf.cast(x * 9, tf.int32), 1, True)]
            + list(tf.compat.v1.nn.fused_batch_norm(x, x[0, 0, 0], x[0, 0, 1]))
        ),
        IMAGE,
    ),
    "products": (
        lambda x, y: (
            [tf.matmul(x, y, adjoint_b=True), tf.einsum("...ab,...cb->c...", x, y)]
            + [tf.einsum("abcd->db", x), tf.einsum("abcd,efd->fa", x, y)]
        ),
        reals(3, 1, 4, 5),
        reals(2, 6, 5),
    ),
    "convolution_gradients": (
        gradients(lambda x, w: tf.nn.conv2d(tf.nn.conv2d(x, w, [2, 1], "SAME"), w, 2, "VALID")),
        IMAGE,
        reals(3, 2, 4, 4) / 4,
    ),
    "volume_gradients": (
        gradients(lambda x, w: tf.nn.conv3d(x, w, [1, 2, 1, 2, 1], "SAME")),
        VOLUME,
        reals(2, 3, 2, 2, 3),
    ),
    "pooling_gradients": (
        gradients(lambda x: tf.nn.avg_pool(tf.nn.max_pool(x, 3, [1, 2], "SAME"), 3, 2, "SAME")),
        IMAGE,
    ),
    "grouped_convolution": (
        lambda x, w: [tf.nn.conv2d(x, w, 1, [[0, 0], [1, 2], [3, 0], [0, 0]])],
        IMAGE,
        reals(3, 3, 2, 6),
    ),
    "loss_gradients": (
        gradients(lambda x, b: tf.nn.softmax_cross_entropy_with_logits(tf.nn.softmax(x), x * b)),
        reals(5, 4),
        reals(4),
    ),
    "open_sizes": (open_sizes, reals(12, 4)),
    "growing_loop": (growing_loop, reals(5)),
    "updates": (updates, reals(4, 3)),
}


def export_model(folder: Path, name: str) -> tuple[list[Any], list[Any]]:
    body, x = MODELS[name]
    source = keras.Input(x.shape[1:], dtype=x.dtype.name, name="x")
    model = keras.Model(source, body(source))
    for weight in model.weights:  # biases start as zeros, which would hide a fault
        if weight.dtype == "float32":
            weight.assign_add(0.1 * np.abs(reals(*weight.shape)))
    model.export(folder / "model", verbose=False)
    np.savez(folder / "inputs.npz", x=x)
    spec = {"mesh": {"data": 2}, "inputs": {"x": ["data"] + [None] * (x.ndim - 1)}}
    (folder / "spec.json").write_text(json.dumps(spec))
    return ["model", "--spec", "spec.json"], [model(x)]


def export_ops(folder: Path, name: str) -> tuple[list[Any], list[Any]]:
    body, *xs = OPS[name]
    function = tf.function(body, autograph=False).get_concrete_function(*map(tf.constant, xs))
    (folder / "graph.pbtxt").write_text(str(function.graph.as_graph_def()))
    np.savez(folder / "inputs.npz", *xs)
    fetches = [f"--fetch={output.name}" for output in function.outputs]
    return ["graph.pbtxt", *fetches], function(*map(tf.constant, xs))


def faults(shardmill: Path, name: str) -> list[str]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        words, expected = (export_model if name in MODELS else export_ops)(folder, name)
        command = [*MPIRUN, "-n", "2"] if name in MODELS else []
        command += [str(shardmill), "run", *words, "--inputs=inputs.npz", "--outputs=out.npz"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        if done.returncode:
            return [f"exit status {done.returncode}: {done.stderr.strip()}"]
        results = np.load(folder / "out.npz")
        found = []
        for k, want in enumerate(map(np.asarray, expected)):
            got = results[f"arr_{k}"]
            if (got.shape, got.dtype) != (want.shape, want.dtype):
                found.append(f"output {k} is {got.dtype}{got.shape}, not {want.dtype}{want.shape}")
            elif not np.allclose(got, want, rtol=1e-4, atol=1e-5, equal_nan=True):
                found.append(f"output {k} is off by {np.nanmax(np.abs(1.0 * got - want))}")
        return found


def main() -> int:
    keras.utils.set_random_seed(0)
    shardmill = Path(sys.argv[1]).resolve()
    names = fnmatch.filter([*MODELS, *OPS], sys.argv[2] if len(sys.argv) > 2 else "*")
    failed = 0
    for name in names:
        found = faults(shardmill, name)
        failed += bool(found)
        print(f"{name}: {'; '.join(found) or 'ok'}", flush=True)
    print(f"{len(names) - failed} passed, {failed} failed")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
