"""The programs of the race that are mostly matrix products and stencils."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import PartitionSpec as P
from race_workload import BF16, RNG, Tree, Workload, normal, rms_norm, weight


def block_weights(width: int, heads: int, dtype: Any) -> Tree:
    qkv = {name: weight(width, heads, width // heads, dtype=dtype) for name in "qkv"}
    return qkv | {
        "o": normal(heads, width // heads, width, scale=width**-0.5, dtype=dtype),
        "up": weight(width, 4 * width, dtype=dtype),
        "down": weight(4 * width, width, dtype=dtype),
    }


TENSOR_PARALLEL = {
    "q": P(None, "d"),
    "k": P(None, "d"),
    "v": P(None, "d"),
    "o": P("d"),
    "up": P(None, "d"),
    "down": P("d"),
}


def attend(q: jax.Array, k: jax.Array, v: jax.Array, visible: jax.Array) -> jax.Array:
    scores = jnp.einsum("bshe,bthe->bhst", q, k).astype(jnp.float32) * q.shape[-1] ** -0.5
    weights = jax.nn.softmax(jnp.where(visible, scores, -1e30)).astype(v.dtype)
    return jnp.einsum("bhst,bthe->bshe", weights, v)


def block(w: Tree, x: jax.Array) -> jax.Array:
    q, k, v = (jnp.einsum("bsm,mhe->bshe", rms_norm(x), w[name]) for name in "qkv")
    x += jnp.einsum("bshe,hem->bsm", attend(q, k, v, jnp.tri(x.shape[1], dtype=bool)), w["o"])
    return x + jax.nn.gelu(rms_norm(x) @ w["up"]) @ w["down"]


def matmul_f32() -> Workload:
    return Workload(
        jnp.matmul, (normal(2048, 2048), weight(2048, 2048)), (P(None, "d"), P("d")), P("d")
    )


def matmul_bf16() -> Workload:
    return Workload(
        jnp.matmul,
        (normal(2048, 2048, dtype=BF16), weight(2048, 2048, dtype=BF16)),
        (P("d"), P(None, "d")),
        P("d"),
        2e-2,
    )


def mlp_train() -> Workload:
    def loss(layers: list[Any], x: jax.Array, y: jax.Array) -> jax.Array:
        for w, b in layers:
            x = jnp.tanh(x @ w + b)
        return jnp.mean((x - y) ** 2)

    layers = [(weight(1024, 1024), normal(1024, scale=0.1)) for _ in range(4)]
    return Workload(
        jax.value_and_grad(loss),
        (layers, normal(512, 1024), normal(512, 1024)),
        (P(), P("d"), P("d")),
        P(),
    )


def gpt_forward(dtype: Any, tolerance: float) -> Workload:
    def forward(blocks: list[Any], x: jax.Array) -> jax.Array:
        for w in blocks:
            x = block(w, x)
        return x

    blocks = [block_weights(768, 12, dtype) for _ in range(2)]
    return Workload(
        forward,
        (blocks, normal(2, 512, 768, dtype=dtype)),
        ([TENSOR_PARALLEL] * 2, P()),
        P(),
        tolerance,
    )


def gpt_forward_f32() -> Workload:
    return gpt_forward(np.float32, 5e-4)


def gpt_forward_bf16() -> Workload:
    return gpt_forward(BF16, 4e-2)


def gpt_train_fsdp() -> Workload:
    def loss(params: Tree, tokens: jax.Array) -> jax.Array:
        x = params["embed"][tokens[:, :-1]]
        for w in params["blocks"]:
            x = block(w, x)
        log_p = jax.nn.log_softmax(rms_norm(x) @ params["embed"].T)
        return -jnp.take_along_axis(log_p, tokens[:, 1:, None], -1).mean()

    params = {
        "embed": normal(8192, 384, scale=0.05),
        "blocks": [block_weights(384, 6, np.float32) for _ in range(4)],
    }
    return Workload(
        jax.value_and_grad(loss),
        (params, RNG.integers(0, 8192, (4, 257), np.int32)),
        (P("d"), P("d")),
        (P(), P("d")),
        2e-3,
    )


def decode_bf16() -> Workload:
    def step(blocks: list[Any], caches: list[Any], x: jax.Array, position: jax.Array) -> jax.Array:
        for w, cache in zip(blocks, caches, strict=True):
            q, *new = (jnp.einsum("bsm,mhe->bshe", rms_norm(x), w[name]) for name in "qkv")
            k, v = (
                lax.dynamic_update_slice_in_dim(c, n, position, 1)
                for c, n in zip(cache, new, strict=True)
            )
            x += jnp.einsum("bshe,hem->bsm", attend(q, k, v, jnp.arange(512) <= position), w["o"])
            x += jax.nn.silu(rms_norm(x) @ w["up"]) @ w["down"]
        return x

    blocks = [block_weights(2048, 16, BF16) for _ in range(4)]
    caches = [[normal(1, 512, 16, 128, dtype=BF16) for _ in "kv"] for _ in blocks]
    return Workload(
        step,
        (blocks, caches, normal(1, 1, 2048, dtype=BF16), np.int32(300)),
        ([TENSOR_PARALLEL] * 4, P(None, None, "d"), P(), P()),
        P(),
        5e-2,
    )


def resnet_spatial() -> Workload:
    def conv(x: jax.Array, w: jax.Array, stride: int = 1) -> jax.Array:
        return lax.conv_general_dilated(
            x, w, (stride, stride), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")
        )

    def forward(stem: jax.Array, pairs: list[Any], x: jax.Array) -> jax.Array:
        x = jax.nn.relu(conv(x, stem, 2))
        x = lax.reduce_window(x, -jnp.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME")
        for first, second in pairs:
            x = jax.nn.relu(x + conv(jax.nn.relu(conv(x, first)), second))
        return x

    pairs = [[normal(3, 3, 64, 64, scale=0.04) for _ in range(2)] for _ in range(2)]
    return Workload(
        forward,
        (normal(7, 7, 3, 64, scale=0.1), pairs, normal(8, 224, 224, 3)),
        (P(), P(), P(None, "d")),
        P(None, "d"),
    )


def laplacian(u: jax.Array) -> jax.Array:
    p = jnp.pad(u, 1)
    return p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:] - 4 * u


def heat_stencil() -> Workload:
    return Workload(
        lambda u: lax.fori_loop(0, 20, lambda _, u: u + 0.2 * laplacian(u), u),
        (normal(2048, 2048),),
        (P("d"),),
        P("d"),
    )


def conjugate_gradient() -> Workload:
    def solve(b: jax.Array) -> jax.Array:
        def step(_: jax.Array, state: tuple[Any, ...]) -> tuple[Any, ...]:
            x, r, p, rr = state
            ap = 0.01 * p - laplacian(p)
            alpha = rr / jnp.sum(p * ap)
            r -= alpha * ap
            next_rr = jnp.sum(r * r)
            return x + alpha * p, r, r + next_rr / rr * p, next_rr

        return lax.fori_loop(0, 100, step, (jnp.zeros_like(b), b, b, jnp.sum(b * b)))[0]

    return Workload(solve, (normal(256, 256),), (P("d"),), P("d"), 2e-3)


def transpose_reshard() -> Workload:
    return Workload(lambda x: x.T * 2, (normal(4096, 4096),), (P("d"),), P("d"))


def embedding_topk() -> Workload:
    def search(table: jax.Array, ids: jax.Array) -> jax.Array:
        return lax.top_k(table[ids].mean(1) @ table.T, 16)[0]

    return Workload(
        search,
        (normal(131072, 64), RNG.integers(0, 131072, (64, 32), np.int32)),
        (P("d"), P()),
        P(),
    )


PROGRAMS: list[Callable[[], Workload]] = [
    matmul_f32,
    matmul_bf16,
    mlp_train,
    gpt_forward_f32,
    gpt_forward_bf16,
    gpt_train_fsdp,
    decode_bf16,
    resnet_spatial,
    heat_stencil,
    conjugate_gradient,
    transpose_reshard,
    embedding_topk,
]
