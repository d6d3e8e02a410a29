"""JAX imports this module, and calls `initialize` before it makes its first backend."""

import jax


def initialize() -> None:
    """Registers the plugin if JAX_PLATFORMS names it. Otherwise nothing is loaded or changed."""
    if "shardmill" not in (jax.config.jax_platforms or "").split(","):
        return

    from shardmill import _backend

    _backend.register()
