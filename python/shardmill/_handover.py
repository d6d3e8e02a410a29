"""Reads the StableHLO that `shardmill plan --stablehlo` writes, and calls it from JAX."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
from jax.extend.core import Primitive
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import func, sdy
from jax.interpreters import mlir
from jax.sharding import PartitionSpec


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Handover:
    """A partitioned program. Its specs and types are those of the flat arguments and results."""

    text: str
    axes: dict[str, int]
    argument_specs: list[PartitionSpec]
    result_specs: list[PartitionSpec]
    results: Sequence[jax.ShapeDtypeStruct]

    def __call__(self, *arguments: jax.Array) -> Sequence[jax.Array]:
        """It must be called within jax.jit, on as many devices as the mesh has."""
        return _call.bind(*arguments, program=self)

    def __repr__(self) -> str:
        return f"Handover({self.axes})"


def read_handover(
    text: str, arguments: Sequence[jax.ShapeDtypeStruct], results: Sequence[jax.ShapeDtypeStruct]
) -> Handover:
    with mlir.make_ir_context():
        module = ir.Module.parse(text)
        mesh, main = module.body.operations
        manual = main.entry_block.operations[0]
        return Handover(
            text,
            {axis.name: axis.size for axis in map(sdy.MeshAxisAttr, sdy.MeshAttr(mesh.mesh).axes)},
            _specs_of(manual.attributes["in_shardings"], arguments),
            _specs_of(manual.attributes["out_shardings"], results),
            results,
        )


def _specs_of(shardings: Any, arrays: Sequence[jax.ShapeDtypeStruct]) -> list[PartitionSpec]:
    """A random key has more dimensions in StableHLO than in JAX, and its spec leaves those out."""
    specs = []
    each = map(sdy.TensorShardingAttr, sdy.TensorShardingPerValueAttr(shardings).shardings)
    for sharding, array in zip(each, arrays, strict=True):
        dimensions = map(sdy.DimensionShardingAttr, sharding.dimension_shardings[: array.ndim])
        names = [tuple(sdy.AxisRefAttr(axis).name for axis in d.axes) for d in dimensions]
        specs.append(PartitionSpec(*(axes or None for axes in names)))
    return specs


def _result_types(*_: Any, program: Handover) -> list[Any]:
    return [jax.core.ShapedArray(r.shape, r.dtype, r.weak_type) for r in program.results]


def _lower(context: mlir.LoweringRuleContext, *operands: Any, program: Handover) -> Any:
    module = ir.Module.parse(program.text)
    types = ir.SymbolTable(module.operation)["main"].type.results
    into = context.module_context
    name = mlir.merge_mlir_modules(into.module, "handover", module, into.symbol_table)
    return func.CallOp(types, ir.FlatSymbolRefAttr.get(name), operands).results


_call = Primitive("shardmill_handover")
_call.multiple_results = True
_call.def_abstract_eval(_result_types)
mlir.register_lowering(_call, _lower)
