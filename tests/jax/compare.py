"""Exports ten everyday JAX programs, runs them with shardmill on 3 ranks and compares with JAX.

    python tests/jax/compare.py [--platform cpu] [--keep FOLDER] [PROGRAM...]

Needs jax, flax and optax, and so is no part of `make test`. Run it after each release of JAX.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.experimental.ode import odeint
from jax.sharding import AbstractMesh, AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

MESH = AbstractMesh((2, 2), ("data", "model"), (AxisType.Auto,) * 2)
MPIRUN = "mpirun --oversubscribe --allow-run-as-root --mca mpi_yield_when_idle 1 -n 3"
TOLERANCE = 1e-3  # of a result's largest value
PROGRAMS = {}

jax.config.update("jax_embedded_constants_max_bytes", 2**31)


def program(make):
    """Registers `make`, which gives a function and, by name, each argument's (value, spec)."""
    PROGRAMS[make.__name__] = make
    return make


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def integers(limit, *shape):
    return np.random.default_rng(shape).integers(limit, size=shape, dtype=np.int32)


def constrain(x, *axes):
    """Does nothing in the unsharded run, which has no mesh."""
    if jax.sharding.get_abstract_mesh().empty:
        return x
    return jax.lax.with_sharding_constraint(x, P(*axes))


def weights(leaf):
    """A matrix is split both ways, where its sizes allow."""
    if leaf.ndim < 2:
        return P()
    rows, columns = (size % 2 == 0 for size in leaf.shape[-2:])
    return P(*[None] * (leaf.ndim - 2), "data" if rows else None, "model" if columns else None)


def training(loss, params, optimizer, batch, batch_axes=("data",)):
    def step(params, state, batch, key):
        (value, extra), gradients = jax.value_and_grad(loss, has_aux=True)(params, batch, key)
        updates, state = optimizer.update(gradients, state, params)
        return optax.apply_updates(params, updates), state, value, extra

    return step, {
        "params": (params, weights),
        "state": (optimizer.init(params), weights),
        "batch": (batch, P(*batch_axes)),
        "key": (jax.random.key(1), P()),
    }


def initial(model, *inputs):
    """Random variables, so that no bias or gate hides a fault by being zero."""
    shapes = jax.eval_shape(model.init, jax.random.key(0), *inputs)
    return jax.tree.map(lambda leaf: 0.2 * normal(*leaf.shape), shapes)


@program
def vit():
    class Model(nn.Module):
        @nn.compact
        def __call__(self, images):
            x = nn.Conv(32, (4, 4), strides=4)(images).reshape(len(images), -1, 32)
            token = self.param("token", nn.initializers.zeros, (1, 1, 32))
            x = jnp.concatenate([jnp.tile(token, (len(x), 1, 1)), x], axis=1)
            x += self.param("position", nn.initializers.zeros, x.shape[1:])
            for _ in range(2):
                x += nn.MultiHeadDotProductAttention(4)(nn.LayerNorm()(x))
                hidden = constrain(nn.Dense(64)(nn.LayerNorm()(x)), "data", None, "model")
                x += nn.Dense(32)(nn.gelu(hidden))
            return nn.Dense(10)(x[:, 0])

    def loss(params, batch, key):
        logits = Model().apply(params, batch["image"])
        losses = optax.softmax_cross_entropy_with_integer_labels(logits, batch["label"])
        return losses.mean(), (logits.argmax(-1) == batch["label"]).sum()

    batch = {"image": normal(6, 12, 12, 3), "label": integers(10, 6)}
    return training(loss, initial(Model(), batch["image"]), optax.sgd(0.1), batch)


@program
def unet():
    class Model(nn.Module):
        @nn.compact
        def __call__(self, x):
            skips = []
            for width in (8, 16):
                x = nn.Conv(width, (3, 3), use_bias=False)(x)
                x = nn.relu(nn.BatchNorm(use_running_average=False)(x))
                skips.append(x)
                x = nn.max_pool(x, (2, 2), (2, 2))
            x = jnp.concatenate([nn.ConvTranspose(16, (2, 2), (2, 2))(x), skips[1]], axis=-1)
            x = nn.silu(nn.GroupNorm(4)(nn.Conv(8, (3, 3), padding="CIRCULAR")(x)))
            x = jax.image.resize(x, skips[0].shape, "bilinear") + skips[0]
            return nn.Conv(1, (1, 1))(x)

    def loss(params, batch, key):
        mask, statistics = Model().apply({**variables, "params": params}, batch, mutable=True)
        return optax.sigmoid_binary_cross_entropy(mask, batch[..., :1] > 0).mean(), statistics

    images = normal(4, 20, 12, 3)
    variables = initial(Model(), images)
    optimizer = optax.sgd(0.1, momentum=0.9, nesterov=True)
    return training(loss, variables["params"], optimizer, images, ("data", "model"))


@program
def lstm():
    class Model(nn.Module):
        @nn.compact
        def __call__(self, tokens, lengths):
            layer = nn.Bidirectional(nn.RNN(nn.OptimizedLSTMCell(12)), nn.RNN(nn.GRUCell(12)))
            return nn.Dense(6)(layer(nn.Embed(50, 16)(tokens), seq_lengths=lengths))

    def loss(params, batch, key):
        logits = Model().apply(params, batch["tokens"], batch["lengths"])
        padding = (jnp.arange(9) >= batch["lengths"][:, None]).astype(jnp.float32)
        labels = batch["tokens"][:, :2] % 5 + 1
        return optax.ctc_loss(logits, padding, labels, jnp.zeros(labels.shape)).mean(), logits

    batch = {"tokens": integers(50, 6, 9), "lengths": 5 + integers(5, 6)}
    return training(loss, initial(Model(), *batch.values()), optax.sgd(0.1), batch)


@program
def adam():
    from flax import nnx  # it often lags behind JAX, and must not stop the other programs

    class Model(nnx.Module):
        def __init__(self, rngs):
            self.up, self.down = nnx.Linear(16, 48, rngs=rngs), nnx.Linear(48, 4, rngs=rngs)
            self.norm, self.dropout = nnx.RMSNorm(48, rngs=rngs), nnx.Dropout(0.2)

        def __call__(self, x, key):
            return self.down(self.dropout(nnx.elu(self.norm(self.up(x))), rngs=nnx.Rngs(key)))

    def loss(params, batch, key):
        return optax.huber_loss(nnx.merge(graph, params)(batch, key), batch[:, :4]).mean(), ()

    graph, params = nnx.split(Model(nnx.Rngs(0)))
    rate = optax.warmup_cosine_decay_schedule(1e-3, 1e-2, 10, 100)
    optimizer = optax.chain(optax.clip_by_global_norm(0.5), optax.adamw(rate))
    return training(loss, params, optax.apply_if_finite(optimizer, 3), normal(10, 16))


@program
def diffusion():
    class Denoiser(nn.Module):
        @nn.compact
        def __call__(self, x, time):
            angles = time * jnp.exp(-jnp.arange(4.0))
            shift = nn.Dense(8)(jnp.concatenate([jnp.sin(angles), jnp.cos(angles)]))
            return nn.Conv(2, (3, 3), kernel_dilation=2)(nn.silu(nn.Conv(8, (3, 3))(x) + shift))

    def sample(params, key):
        alphas = 1 - jnp.linspace(1e-2, 0.2, 6)
        kept = jnp.cumprod(alphas)

        def denoise(x, t):
            clean = (x - jnp.sqrt(1 - kept[t]) * Denoiser().apply(params, x, t)) / kept[t] ** 0.5
            limit = jnp.quantile(jnp.abs(clean), 0.9, axis=(1, 2, 3), keepdims=True)
            noise = jax.random.normal(jax.random.fold_in(key, t), x.shape)
            x = jnp.clip(clean, -limit, limit) + jnp.where(t > 0, (1 - alphas[t]) * noise, 0)
            return constrain(x, "data", "model"), x.std()

        start = jax.random.normal(key, (4, 10, 10, 2))
        return jax.lax.scan(denoise, start, jnp.arange(6), reverse=True)

    params = initial(Denoiser(), normal(4, 10, 10, 2), 0)
    return sample, {"params": (params, P()), "key": (jax.random.key(2), P())}


@program
def ode():
    def fit(matrix, start):
        def miss(matrix):
            path = odeint(lambda y, t, m: jnp.tanh(y @ m) - t * y, start, jnp.arange(3.0), matrix)
            return jnp.square(path[-1]).mean(), path

        return jax.value_and_grad(miss, has_aux=True)(matrix)

    return fit, {"matrix": (0.3 * normal(6, 6), weights), "start": (normal(8, 6), P("data"))}


@program
def particles():
    def energy(position):
        apart = position[:, None] - position
        apart -= 8 * jnp.round(apart / 8)
        squares = jnp.square(apart).sum(-1) + 0.5
        nearest, _ = jax.lax.top_k(-squares, 6)
        return jnp.triu(jax.lax.rsqrt(squares), 1).sum() + jnp.exp(nearest).sum()

    def simulate(position, velocity):
        def leap(_, state):
            velocity = state[1] - 0.01 * jax.grad(energy)(state[0])
            return (state[0] + 0.01 * velocity) % 8, velocity

        position, velocity = jax.lax.fori_loop(0, 5, leap, (position, velocity))
        cells = tuple((position // 2).astype(jnp.int32).T)
        density = jnp.zeros((4, 4, 4)).at[cells].add(1)
        order = jnp.argsort(jnp.ravel_multi_index(cells, density.shape, mode="clip"))
        return position[order], density, jnp.histogram(jnp.linalg.norm(velocity, axis=1), 5)

    every = P(("data", "model"))
    return simulate, {"position": (3 * normal(44, 3), every), "velocity": (normal(44, 3), every)}


@program
def decoder():
    def generate(params, prompt, key):
        def rotate(x, position):
            turned = jax.lax.complex(x[..., ::2], x[..., 1::2]) * jnp.exp(1j * position / 7)
            return jnp.stack([turned.real, turned.imag], axis=-1).reshape(x.shape)

        def next_token(state):
            at, tokens, cache = state
            x = params["embedding"][tokens[:, at]]
            q, k, v = jnp.einsum("bd,cdhe->cbhe", x, params["qkv"])[:, :, None]
            entry = jnp.stack([rotate(k, at), v])
            cache = jax.lax.dynamic_update_slice_in_dim(cache, entry, at, axis=2)
            cache = constrain(cache, None, "data", None, "model")
            seen = (jnp.arange(8) <= at)[None, None, None]
            x += jax.nn.dot_product_attention(rotate(q, at), *cache, mask=seen).reshape(x.shape)
            logits, candidates = jax.lax.top_k(x @ params["embedding"].T, 8)
            nucleus = jnp.cumsum(jax.nn.softmax(logits), axis=-1) - jax.nn.softmax(logits) < 0.9
            pick = jax.random.categorical(jax.random.fold_in(key, at), logits - 1e9 * ~nucleus)
            token = jnp.take_along_axis(candidates, pick[:, None], axis=-1)[:, 0]
            return at + 1, tokens.at[:, at + 1].set(token), cache

        state = 0, jnp.pad(prompt, ((0, 0), (0, 7))), jnp.zeros((2, 4, 8, 4, 4))
        return jax.lax.while_loop(lambda s: (s[0] < 7) & s[1].any(), next_token, state)

    params = {"embedding": 0.3 * normal(40, 16), "qkv": 0.3 * normal(3, 16, 4, 4)}
    return generate, {
        "params": (params, lambda leaf: P("model") if leaf.ndim == 2 else P(None, None, "model")),
        "prompt": (integers(40, 4, 1), P("data")),
        "key": (jax.random.key(3), P()),
    }


@program
def gaussian_process():
    def fit(scale, points, values):
        def surprise(scale, points, values):
            distances = jnp.square((points[:, None] - points) / scale).sum(-1)
            covariance = jnp.exp(-distances) + 0.3 * jnp.eye(len(points))
            factor = jax.scipy.linalg.cho_factor(covariance, lower=True)
            misfit = values @ jax.scipy.linalg.cho_solve(factor, values)
            return misfit + jnp.linalg.slogdet(covariance)[1], jnp.linalg.eigvalsh(covariance)

        each = jax.vmap(jax.value_and_grad(surprise, has_aux=True), (None, 0, 0))
        return each(scale, points, values)

    return fit, {
        "scale": (np.float32([1, 2]), P()),
        "points": (normal(4, 10, 2), P("data", "model")),
        "values": (normal(4, 10), P("data")),
    }


@program
def fluid():
    def advance(vorticity):
        kx, ky = jnp.meshgrid(jnp.fft.fftfreq(24, 1 / 24), jnp.arange(9.0), indexing="ij")

        def step(w, _):
            stream = jnp.fft.rfft2(w) / jnp.maximum(kx**2 + ky**2, 1)
            u, v = jnp.fft.irfft2(1j * jnp.stack([ky, -kx]) * stream)
            rows, columns = jnp.indices(w.shape)
            w = jax.scipy.ndimage.map_coordinates(w, [rows - u, columns - v], 1, mode="wrap")

            def diffuse(x):
                return 1.4 * x - 0.1 * sum(jnp.roll(x, s, a) for s in (1, -1) for a in (0, 1))

            return jax.scipy.sparse.linalg.cg(diffuse, w, maxiter=8)[0], jnp.square(w).sum()

        return jax.lax.scan(step, vorticity, length=3)

    return advance, {"vorticity": (normal(24, 16), P("data", "model"))}


def plain(leaf):
    is_key = jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)
    return np.asarray(jax.random.key_data(leaf) if is_key else leaf)


def export(function, arguments, platform, folder):
    def described(tree, spec):
        def describe(leaf):
            sharding = NamedSharding(MESH, spec(leaf) if callable(spec) else spec)
            return jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, sharding=sharding)

        return jax.tree.map(describe, tree)

    with jax.sharding.use_abstract_mesh(MESH):
        traced = jax.jit(function, keep_unused=True).trace(
            *(described(*argument) for argument in arguments.values())
        )
        lowered = traced.lower(lowering_platforms=(platform,))
    proto = lowered.compiler_ir("hlo").as_serialized_hlo_module_proto()
    (folder / "program.hlo.pb").write_bytes(proto)
    (folder / "program.hlo").write_text(lowered.as_text("hlo", debug_info=True))
    (folder / "program.mlir").write_text(lowered.as_text(debug_info=True))
    inputs = {
        name + jax.tree_util.keystr(path): plain(leaf)
        for name, (tree, _) in arguments.items()
        for path, leaf in jax.tree.leaves_with_path(tree)
    }
    np.savez(folder / "inputs.npz", **inputs)
    results = jax.jit(function)(*(tree for tree, _ in arguments.values()))
    np.savez(folder / "expected.npz", *map(plain, jax.tree.leaves(results)))


def fault(shardmill, file):
    """What is wrong with shardmill's run of one exported file, or None."""
    command = [shardmill, "run", file.name, "--inputs", "inputs.npz", "--outputs", "outputs.npz"]
    done = subprocess.run(MPIRUN.split() + command, cwd=file.parent, capture_output=True, text=True)
    if done.returncode:
        return done.stderr.partition("\n")[0] or f"exit status {done.returncode}"
    outputs = np.load(file.parent / "outputs.npz")
    for name, want in np.load(file.parent / "expected.npz").items():
        got = outputs[name]
        slack = TOLERANCE * np.abs(want).max() + 1e-6 if want.dtype.kind in "fc" else 0
        if (got.shape, got.dtype) != (want.shape, want.dtype):
            return f"{name} is {got.dtype}{got.shape}, not {want.dtype}{want.shape}"
        if not np.allclose(got, want, rtol=0, atol=slack):
            return f"{name} differs from JAX's"
    return None


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("programs", nargs="*", choices=list(PROGRAMS), help="default: all")
    parser.add_argument("--platform", choices=("cpu", "tpu"), default="tpu")
    parser.add_argument("--shardmill", type=Path, default=Path("build/shardmill"))
    parser.add_argument("--keep", type=Path, help="a folder in which to leave the files")
    options = parser.parse_args()
    failed = False
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.programs or PROGRAMS:
            folder = (options.keep or Path(scratch)) / name
            folder.mkdir(parents=True, exist_ok=True)
            export(*PROGRAMS[name](), options.platform, folder)
            for file in sorted(folder.glob("program.*")):
                problem = fault(options.shardmill.resolve(), file)
                print(f"{name}/{file.name}: {problem or 'ok'}", flush=True)
                failed |= problem is not None
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
