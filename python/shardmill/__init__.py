"""Plans and exports JAX functions for shardmill. docs/jax.md is the manual.

To run JAX on shardmill, nothing needs importing: set JAX_PLATFORMS=shardmill.
"""

from shardmill._export import export
from shardmill._report import Report, plan
from shardmill._tensors import load, save

__all__ = ["Report", "export", "load", "plan", "save"]
