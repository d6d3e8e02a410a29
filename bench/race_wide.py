"""The programs of the race that each come from another field, as JAX users write them."""

from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import PartitionSpec as P
from race_workload import BF16, RNG, Tree, Workload, normal, rms_norm, weight


def lm_train_adamw() -> Workload:
    """A whole training step: scanned and rematerialised layers, dropout, clipping, AdamW."""
    layers, width, heads, vocabulary = 4, 256, 4, 4096

    def dropout(key: jax.Array, x: jax.Array) -> jax.Array:
        return jnp.where(jax.random.bernoulli(key, 0.9, x.shape), x / 0.9, 0)

    @jax.checkpoint
    def layer(x: jax.Array, scanned: tuple[Any, ...]) -> tuple[Any, ...]:
        w, key = scanned
        first, second = jax.random.split(key)
        qkv = (rms_norm(x) * w["gain1"]) @ w["qkv"]
        q, k, v = jnp.split(qkv.reshape(*x.shape[:2], 3 * heads, -1), 3, axis=2)
        mixed = jax.nn.dot_product_attention(q, k, v, is_causal=True).reshape(x.shape)
        x += dropout(first, mixed @ w["out"])
        x += dropout(second, jax.nn.gelu((rms_norm(x) * w["gain2"]) @ w["up"]) @ w["down"])
        return x, None

    def loss(params: Tree, tokens: jax.Array, key: jax.Array) -> jax.Array:
        x, _ = lax.scan(
            layer,
            params["embed"][tokens[:, :-1]],
            (params["layers"], jax.random.split(key, layers)),
        )
        log_p = jax.nn.log_softmax(rms_norm(x) @ params["embed"].T)
        return -jnp.take_along_axis(log_p, tokens[:, 1:, None], -1).mean()

    def step(
        params: Tree, m: Tree, v: Tree, count: jax.Array, tokens: jax.Array
    ) -> tuple[Any, ...]:
        key = jax.random.fold_in(jax.random.key(0), count)
        value, grads = jax.value_and_grad(loss)(params, tokens, key)
        norm = jnp.sqrt(sum(jnp.sum(g * g) for g in jax.tree.leaves(grads)))
        grads = jax.tree.map(lambda g: g * jnp.minimum(1, 1 / norm), grads)
        m = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, m, grads)
        v = jax.tree.map(lambda v, g: 0.99 * v + 0.01 * g * g, v, grads)

        def update(p: jax.Array, m: jax.Array, v: jax.Array) -> jax.Array:
            ratio = m / (1 - 0.9**count) / (jnp.sqrt(v / (1 - 0.99**count)) + 1e-8)
            return p - 3e-3 * (ratio + 0.1 * p)

        return jax.tree.map(update, params, m, v), m, v, value

    shapes = {
        "qkv": (width, 3 * width),
        "out": (width, width),
        "up": (width, 4 * width),
        "down": (4 * width, width),
    }
    stacked = {name: normal(layers, *s, scale=s[0] ** -0.5) for name, s in shapes.items()}
    stacked |= {name: 1 + normal(layers, width, scale=0.1) for name in ("gain1", "gain2")}
    params = {"embed": normal(vocabulary, width, scale=0.1), "layers": stacked}
    m = jax.tree.map(lambda p: normal(*p.shape, scale=1e-4), params)
    v = jax.tree.map(lambda p: normal(*p.shape, scale=3e-4) ** 2 + np.float32(1e-8), params)
    state = {"embed": P("d"), "layers": P(None, "d")}
    tokens = RNG.integers(0, vocabulary, (4, 65), np.int32)
    return Workload(
        step,
        (params, m, v, np.int32(100), tokens),
        (state, state, state, P(), P("d")),
        (state, state, state, P()),
        2e-3,
    )


def mobilenet_train() -> Workload:
    """Inverted residual blocks in NCHW, with batch norm and SGD with momentum."""
    blocks = ((16, 24, 2), (24, 24, 1), (24, 48, 2), (48, 48, 1))

    def conv_norm(w: Tree, x: jax.Array, stride: int = 1) -> jax.Array:
        x = lax.conv_general_dilated(
            x,
            w["kernel"],
            (stride, stride),
            "SAME",
            feature_group_count=x.shape[1] // w["kernel"].shape[1],
        )
        mean, variance = x.mean((0, 2, 3), keepdims=True), x.var((0, 2, 3), keepdims=True)
        return (x - mean) * lax.rsqrt(variance + 1e-5) * w["gain"] + w["bias"]

    def loss(params: Tree, x: jax.Array, labels: jax.Array) -> jax.Array:
        x = jax.nn.silu(conv_norm(params["stem"], x))
        for (widen, depthwise, narrow), (*_, stride) in zip(params["blocks"], blocks, strict=True):
            y = jax.nn.silu(conv_norm(depthwise, jax.nn.silu(conv_norm(widen, x)), stride))
            y = conv_norm(narrow, y)
            x = x + y if x.shape == y.shape else y
        log_p = jax.nn.log_softmax(x.mean((2, 3)) @ params["head"])
        return -(log_p * jax.nn.one_hot(labels, 10)).sum(-1).mean()

    def step(params: Tree, momentum: Tree, x: jax.Array, labels: jax.Array) -> tuple[Any, ...]:
        value, grads = jax.value_and_grad(loss)(params, x, labels)
        momentum = jax.tree.map(lambda m, g: 0.9 * m + g, momentum, grads)
        return jax.tree.map(lambda p, m: p - 0.1 * m, params, momentum), momentum, value

    def unit(outs: int, ins: int, size: int) -> Tree:
        return {
            "kernel": normal(outs, ins, size, size, scale=(ins * size * size) ** -0.5),
            "gain": 1 + normal(outs, 1, 1, scale=0.1),
            "bias": normal(outs, 1, 1, scale=0.1),
        }

    params = {
        "stem": unit(16, 3, 3),
        "head": weight(48, 10),
        "blocks": [(unit(4 * a, a, 1), unit(4 * a, 1, 3), unit(b, 4 * a, 1)) for a, b, _ in blocks],
    }
    momentum = jax.tree.map(lambda p: normal(*p.shape, scale=0.01), params)
    data = normal(8, 3, 32, 32), RNG.integers(0, 10, 8, np.int32)
    return Workload(step, (params, momentum, *data), (P(), P(), P("d"), P("d")), P(), 2e-3)


def decode_quantized(batch: int = 1, attention_bits: int = 8, mlp_bits: int = 4) -> Workload:
    """One token through two Llama layers, with integer weights and a scale for every 32."""
    width, hidden, heads, kv_heads, size, context, group = 2048, 5632, 32, 4, 64, 512, 32

    def quantized(rows: int, columns: int, bits: int) -> Tree:
        if bits == 8:
            values = RNG.integers(-127, 128, (rows, columns), np.int8)
        else:
            values = RNG.integers(0, 256, (rows, columns // 2), np.uint8)
        scales = RNG.uniform(1, 2, (rows, columns // group)) * columns**-0.5 / 2 ** (bits - 1)
        return {"values": values, "scales": scales.astype(BF16)}

    def linear(w: Tree, x: jax.Array) -> jax.Array:
        values, rows = w["values"], len(w["values"])
        if values.dtype == jnp.uint8:
            values = jnp.stack([values & 15, values >> 4], -1).astype(jnp.int8) - 8
        matrix = values.reshape(rows, -1, group).astype(BF16) * w["scales"][..., None]
        return x @ matrix.reshape(rows, -1).T

    def rope(x: jax.Array, position: jax.Array) -> jax.Array:
        angle = position * 10000 ** (-jnp.arange(size // 2) / (size // 2))
        a, b = jnp.split(x.astype(jnp.float32), 2, -1)
        cos, sin = jnp.cos(angle), jnp.sin(angle)
        return jnp.concatenate([a * cos - b * sin, b * cos + a * sin], -1).astype(x.dtype)

    def step(
        layers: list[Any], caches: list[Any], x: jax.Array, position: jax.Array
    ) -> tuple[Any, ...]:
        updated = []
        for w, (keys, values) in zip(layers, caches, strict=True):
            q, k, v = (linear(w[name], rms_norm(x)).reshape(batch, -1, size) for name in "qkv")
            keys = keys.at[:, :, position].set(rope(k, position))
            values = values.at[:, :, position].set(v)
            q = rope(q, position).reshape(batch, kv_heads, -1, size)
            scores = jnp.einsum("bkge,bkte->bkgt", q, keys).astype(jnp.float32) * size**-0.5
            p = jax.nn.softmax(jnp.where(jnp.arange(context) <= position, scores, -1e30))
            mixed = jnp.einsum("bkgt,bkte->bkge", p.astype(BF16), values)
            x += linear(w["o"], mixed.reshape(batch, -1))
            y = rms_norm(x)
            x += linear(w["down"], jax.nn.silu(linear(w["gate"], y)) * linear(w["up"], y))
            updated.append((keys, values))
        return x, updated

    shapes = {
        "q": (heads * size, width, attention_bits),
        "o": (width, width, attention_bits),
        "k": (kv_heads * size, width, attention_bits),
        "gate": (hidden, width, mlp_bits),
        "v": (kv_heads * size, width, attention_bits),
        "up": (hidden, width, mlp_bits),
        "down": (width, hidden, mlp_bits),
    }
    layers = [{name: quantized(*shape) for name, shape in shapes.items()} for _ in range(2)]
    caches = [
        tuple(normal(batch, kv_heads, context, size, dtype=BF16) for _ in "kv") for _ in layers
    ]
    specs = {name: P(None, "d") if name in ("o", "down") else P("d") for name in shapes}
    return Workload(
        step,
        (layers, caches, normal(batch, width, dtype=BF16), np.int32(300)),
        ([specs] * 2, P(None, "d"), P(), P()),
        (P(), P(None, "d")),
        5e-2,
    )


def attention_long() -> Workload:
    """Causal attention over 2048 positions, and its gradients. The heads are sharded."""

    def both_ways(
        q: jax.Array, k: jax.Array, v: jax.Array, cotangent: jax.Array
    ) -> tuple[Any, ...]:
        out, back = jax.vjp(partial(jax.nn.dot_product_attention, is_causal=True), q, k, v)
        return out, *back(cotangent)

    heads = P(None, None, "d")
    return Workload(both_ways, tuple(normal(1, 2048, 2, 64) for _ in range(4)), (heads,) * 4, heads)


def experts_ragged() -> Workload:
    """Two of eight experts for each token, none dropped: argsort, then ragged_dot."""
    tokens, width, hidden, experts = 512, 256, 512, 8

    def layer(w: Tree, x: jax.Array) -> jax.Array:
        top, chosen = lax.top_k(x @ w["router"], 2)
        order = jnp.argsort(chosen.ravel())
        sizes = jnp.bincount(chosen.ravel(), length=experts)
        rows = x[order // 2]
        gate, up = (lax.ragged_dot(rows, w[name], sizes) for name in ("gate", "up"))
        rows = lax.ragged_dot(jax.nn.silu(gate) * up, w["down"], sizes)
        rows = rows[jnp.argsort(order)].reshape(tokens, 2, width)
        return x + jnp.einsum("tk,tkm->tm", jax.nn.softmax(top), rows)

    w = {name: normal(experts, width, hidden, scale=width**-0.5) for name in ("gate", "up")}
    w |= {
        "down": normal(experts, hidden, width, scale=hidden**-0.5),
        "router": weight(width, experts),
    }
    specs = {
        "router": P(),
        "gate": P(None, None, "d"),
        "up": P(None, None, "d"),
        "down": P(None, "d"),
    }
    return Workload(layer, (w, normal(tokens, width)), (specs, P("d")), P("d"))


def selective_scan() -> Workload:
    """A state-space layer with 16 states for each channel, scanned over 4096 positions."""
    length, batch, channels, states = 4096, 2, 128, 16

    def layer(w: Tree, x: jax.Array) -> jax.Array:
        def step(h: jax.Array, now: tuple[Any, ...]) -> tuple[Any, ...]:
            x, dt, b, c = now
            h = jnp.exp(dt[..., None] * -jnp.exp(w["log_a"])) * h + (dt * x)[..., None] * b[:, None]
            return h, jnp.einsum("bcn,bn->bc", h, c)

        inputs = x, jax.nn.softplus(x @ w["dt"] - 3), x @ w["b"], x @ w["c"]
        return x + lax.scan(step, jnp.zeros((batch, channels, states)), inputs)[1]

    w = {
        "log_a": normal(channels, states, scale=0.5),
        "dt": weight(channels, channels),
        "b": weight(channels, states),
        "c": weight(channels, states),
    }
    return Workload(layer, (w, normal(length, batch, channels)), (P(), P(None, "d")), P(None, "d"))


def hmc_chains() -> Workload:
    """Hamiltonian Monte Carlo on a hierarchical model with ten parameters, in eight chains."""

    def sample(
        seeds: jax.Array, start: jax.Array, y: jax.Array, sigma: jax.Array
    ) -> tuple[Any, ...]:
        def energy(q: jax.Array) -> jax.Array:
            effects = q[0] + jax.nn.softplus(q[1]) * q[2:]
            return 0.5 * (jnp.sum(q * q) + jnp.sum(((y - effects) / sigma) ** 2))

        def leapfrog(_: jax.Array, state: tuple[Any, ...]) -> tuple[Any, ...]:
            q, p = state
            q += 0.05 * p
            p -= 0.1 * jax.grad(energy)(q)
            return q + 0.05 * p, p

        def transition(q: jax.Array, key: jax.Array) -> tuple[Any, ...]:
            kick, coin = jax.random.split(key)
            p = jax.random.normal(kick, q.shape)
            new_q, new_p = lax.fori_loop(0, 10, leapfrog, (q, p))
            gain = energy(q) - energy(new_q) + 0.5 * (p @ p - new_p @ new_p)
            q = jnp.where(jnp.log(jax.random.uniform(coin)) < gain, new_q, q)
            return q, q

        def chain(seed: jax.Array, q: jax.Array) -> jax.Array:
            return lax.scan(transition, q, jax.random.split(jax.random.key(seed), 1000))[1]

        draws = jax.vmap(chain)(seeds, start)
        return draws.mean(1), draws.std(1)

    # Rounding may flip one acceptance, which moves a chain's mean by about a thousandth.
    data = normal(8, scale=2.0), 1 + np.abs(normal(8))
    return Workload(
        sample,
        (np.arange(8, dtype=np.uint32), normal(8, 10), *data),
        (P("d"), P("d"), P(), P()),
        P("d"),
        1e-2,
    )


def spectral_flow() -> Workload:
    """Two midpoint steps of pseudo-spectral Navier-Stokes on 64^3 points, in slabs."""
    n, axes = 64, (1, 2, 3)

    def advance(u: jax.Array) -> jax.Array:
        line = jnp.fft.fftfreq(n, 1 / n)
        k = jnp.stack(jnp.meshgrid(line, line, jnp.fft.rfftfreq(n, 1 / n), indexing="ij"))
        k2 = jnp.sum(k * k, 0)
        kept = jnp.all(jnp.abs(k) < n / 3, 0)

        def slope(spectrum: jax.Array) -> jax.Array:
            velocity = jnp.fft.irfftn(spectrum, axes=axes)
            vorticity = jnp.fft.irfftn(1j * jnp.cross(k, spectrum, axis=0), axes=axes)
            force = jnp.fft.rfftn(jnp.cross(velocity, vorticity, axis=0), axes=axes) * kept
            return force - k * jnp.sum(k * force, 0) / jnp.maximum(k2, 1) - 0.01 * k2 * spectrum

        spectrum = lax.fori_loop(
            0, 2, lambda _, s: s + 0.01 * slope(s + 0.005 * slope(s)), jnp.fft.rfftn(u, axes=axes)
        )
        return jnp.fft.irfftn(spectrum, axes=axes)

    return Workload(advance, (normal(3, n, n, n),), (P(None, "d"),), P(None, "d"))


def particle_mesh() -> Workload:
    """Cloud-in-cell: particles scatter mass onto a periodic grid, and gather its gradient."""
    n, count = 64, 262144

    def step(x: jax.Array, v: jax.Array) -> tuple[Any, ...]:
        corners = jnp.floor(x)[:, None] + jnp.array(list(product((0.0, 1.0), repeat=3)))
        share = jnp.prod(1 - jnp.abs(x[:, None] - corners), -1)
        i, j, k = jnp.moveaxis(corners.astype(jnp.int32) % n, -1, 0)
        density = jnp.zeros((n, n, n)).at[i, j, k].add(share)
        field = [jnp.roll(density, -1, axis) - jnp.roll(density, 1, axis) for axis in range(3)]
        v += 0.1 * jnp.stack([jnp.sum(f[i, j, k] * share, -1) for f in field], -1)
        return x + 0.1 * v, v

    x = RNG.uniform(0, n, (count, 3)).astype(np.float32)
    return Workload(step, (x, normal(count, 3)), (P("d"), P("d")), P("d"))


def n_body() -> Workload:
    """Two leapfrog steps of 2048 softened masses, with all pairs by broadcasting."""

    def advance(x: jax.Array, v: jax.Array, mass: jax.Array) -> tuple[Any, ...]:
        def step(_: jax.Array, state: tuple[Any, ...]) -> tuple[Any, ...]:
            x, v = state
            apart = x[None] - x[:, None]
            pull = mass * (jnp.sum(apart**2, -1) + 0.01) ** -1.5
            v += 0.01 * jnp.sum(pull[..., None] * apart, 1)
            return x + 0.01 * v, v

        return lax.fori_loop(0, 2, step, (x, v))

    return Workload(
        advance,
        (normal(2048, 3), normal(2048, 3), np.abs(normal(2048, scale=0.05))),
        (P("d"), P("d"), P("d")),
        P("d"),
    )


def lattice_boltzmann_f64() -> Workload:
    """Four steps of D3Q19 on 48^3 periodic cells: collide, then stream with rolls."""
    c = np.array([v for v in product((-1, 0, 1), repeat=3) if np.abs(v).sum() < 3])
    w = np.array([1 / 3, 1 / 18, 1 / 36])[np.abs(c).sum(1)].reshape(-1, 1, 1, 1)

    def step(_: jax.Array, f: jax.Array) -> jax.Array:
        density = f.sum(0)
        u = jnp.einsum("qa,qxyz->axyz", c.astype(float), f) / density
        cu = jnp.einsum("qa,axyz->qxyz", c.astype(float), u)
        f += 1.2 * (w * density * (1 + 3 * cu + 4.5 * cu**2 - 1.5 * jnp.sum(u * u, 0)) - f)
        return jnp.stack([jnp.roll(f[q], tuple(c[q]), (0, 1, 2)) for q in range(19)])

    f = w * (1 + normal(19, 48, 48, 48, scale=0.05, dtype=np.float64))
    return Workload(
        lambda f: lax.fori_loop(0, 4, step, f), (f,), (P(None, "d"),), P(None, "d"), 1e-10
    )


def regression_quantiles() -> Workload:
    """One Cholesky solve of order 1024, 8192 ridge fits of order 8, and a sort of residuals."""

    def fit(sites: jax.Array, heights: jax.Array, x: jax.Array, y: jax.Array) -> tuple[Any, ...]:
        kernel = jnp.exp(-0.5 * (sites[:, None] - sites) ** 2) + jnp.eye(len(sites))
        weights = jax.scipy.linalg.cho_solve(jax.scipy.linalg.cho_factor(kernel), heights)
        gram = jnp.einsum("gni,gnj->gij", x, x) + jnp.eye(8)
        slopes = jnp.linalg.solve(gram, jnp.einsum("gni,gn->gi", x, y)[..., None])[..., 0]
        residuals = y - jnp.einsum("gni,gi->gn", x, slopes)
        return weights, slopes, jnp.quantile(residuals, jnp.linspace(0.01, 0.99, 99))

    data = normal(1024, scale=10.0), normal(1024), normal(8192, 32, 8), normal(8192, 32)
    return Workload(fit, data, (P("d"),) * 4, (P(), P("d"), P()), 2e-3)


def sparse_solve_f64() -> Workload:
    """Conjugate gradients on a matrix in coordinate form, as jax.experimental.sparse spells it."""
    size = 16384
    rows = np.repeat(np.arange(size, dtype=np.int32), 5)
    columns = ((rows + np.tile([0, 1, -1, 128, -128], size)) % size).astype(np.int32)

    def solve(values: jax.Array, rows: jax.Array, columns: jax.Array, b: jax.Array) -> jax.Array:
        def step(_: jax.Array, state: tuple[Any, ...]) -> tuple[Any, ...]:
            x, r, p = state
            ap = jax.ops.segment_sum(values * p[columns], rows, size)
            alpha = (r @ r) / (p @ ap)
            left = r - alpha * ap
            return x + alpha * p, left, left + (left @ left) / (r @ r) * p

        return lax.fori_loop(0, 50, step, (jnp.zeros_like(b), b, b))[0]

    data = np.tile([4.1, -1, -1, -1, -1], size), rows, columns, RNG.standard_normal(size)
    return Workload(solve, data, (P("d"),) * 4, P("d"), 1e-9)


def decode_scanned() -> Workload:
    """One token through layers that are stacked for lax.scan, with their caches stacked too."""
    layers, width, heads, size, context = 8, 1024, 16, 64, 1024

    def step(
        blocks: Tree, caches: tuple[Any, ...], x: jax.Array, position: jax.Array
    ) -> tuple[Any, ...]:
        def layer(x: jax.Array, scanned: tuple[Any, ...]) -> tuple[Any, ...]:
            w, old = scanned
            q, *new = (jnp.einsum("m,mhe->he", rms_norm(x), w[name]) for name in "qkv")
            k, v = (c.at[:, position].set(n) for c, n in zip(old, new, strict=True))
            scores = jnp.einsum("he,hte->ht", q, k) * size**-0.5
            p = jax.nn.softmax(jnp.where(jnp.arange(context) <= position, scores, -1e30))
            x += jnp.einsum("he,hem->m", jnp.einsum("ht,hte->he", p, v), w["o"])
            return x + jax.nn.silu(rms_norm(x) @ w["up"]) @ w["down"], (k, v)

        return lax.scan(layer, x, (blocks, caches))

    scale, by_head = width**-0.5, P(None, None, "d")
    blocks = {name: normal(layers, width, heads, size, scale=scale) for name in "qkv"} | {
        "o": normal(layers, heads, size, width, scale=scale),
        "up": normal(layers, width, 4 * width, scale=scale),
        "down": normal(layers, 4 * width, width, scale=scale / 2),
    }
    specs = dict.fromkeys(("q", "k", "v", "up"), by_head) | dict.fromkeys(
        ("o", "down"), P(None, "d")
    )
    caches = tuple(normal(layers, heads, context, size) for _ in "kv")
    return Workload(
        step,
        (blocks, caches, normal(width), np.int32(700)),
        (specs, P(None, "d"), P(), P()),
        (P(), P(None, "d")),
    )


PROGRAMS: list[Callable[[], Workload]] = [
    lm_train_adamw,
    mobilenet_train,
    decode_quantized,
    attention_long,
    experts_ragged,
    selective_scan,
    hmc_chains,
    spectral_flow,
    particle_mesh,
    n_body,
    regression_quantiles,
    lattice_boltzmann_f64,
    sparse_solve_f64,
    decode_scanned,
]
