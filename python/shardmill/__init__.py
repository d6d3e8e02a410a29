"""Plans, partitions and exports JAX functions. docs/jax.md is the manual.

To run JAX on shardmill, nothing needs importing: set JAX_PLATFORMS=shardmill.
"""

from shardmill._autoshard import Partitioned, autoshard
from shardmill._export import export
from shardmill._report import Report, plan
from shardmill._tensors import load, save

__all__ = ["Partitioned", "Report", "autoshard", "export", "load", "plan", "save"]
