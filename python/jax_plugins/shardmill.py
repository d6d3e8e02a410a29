"""JAX imports this module, and calls `initialize` before it makes its first backend."""

import jax


def initialize() -> None:
    """Registers the plugin if JAX_PLATFORMS names it. Otherwise nothing is loaded or changed."""
    platforms = (jax.config.jax_platforms or "").split(",")
    if "shardmill" not in platforms:
        return

    from shardmill import _backend

    _backend.register()
    if "cpu" not in platforms:  # JAX gives a callback its arguments on that backend
        jax.config.update("jax_platforms", ",".join([*platforms, "cpu"]))
