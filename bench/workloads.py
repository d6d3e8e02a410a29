"""What the scaling benchmark runs: the user's program, or its own, at any size and device count.

Each of its own is HLO text in programs/ with the sizes left open, beside a spec file with the mesh
left open. A size is counted in units, which take one core a few milliseconds each.
"""

import json
import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from string import Template

import numpy as np

PROGRAMS = Path(__file__).with_name("programs")
CLASSES = 10
WEIGHT_SCALE = 0.05
PLATE_SIDE = 512
PIPELINE_ROWS = 128
STRONG_UNITS = 64

Sizes = dict[str, int]


def largest_divisor(number: int, most: int) -> int:
    return max(d for d in range(1, min(number, most) + 1) if number % d == 0)


def near_square(area: int) -> tuple[int, int]:
    width = largest_divisor(area, math.isqrt(area))
    return area // width, width


def transformer(units: int, devices: int) -> tuple[Sizes, Sizes]:
    """Tensor and sequence parallel in groups of up to 4, and data parallel across them."""
    model = math.gcd(devices, 4)
    return {"batch": units}, {"data": devices // model, "model": model}


def convnet(units: int, devices: int) -> tuple[Sizes, Sizes]:
    """Data parallel. Once the images run out, their rows are split too."""
    data = largest_divisor(devices, units)
    return {"batch": units}, {"data": data, "rows": devices // data}


def stencil(units: int, devices: int) -> tuple[Sizes, Sizes]:
    """A grid of blocks, each with a halo."""
    height, width = near_square(units)
    rows, columns = near_square(devices)
    sizes = {"height": height * PLATE_SIDE, "width": width * PLATE_SIDE}
    return sizes, {"rows": rows, "columns": columns}


def pipeline(units: int, devices: int) -> tuple[Sizes, Sizes]:
    """Up to 8 stages of layers, and data parallel across such pipelines."""
    stages = math.gcd(devices, 8)
    return {"rows": units * PIPELINE_ROWS}, {"data": devices // stages, "stages": stages}


# Each gives the sizes in the program, and those of the mesh.
LAYOUTS: dict[str, Callable[[int, int], tuple[Sizes, Sizes]]] = {
    "transformer": transformer,
    "convnet": convnet,
    "stencil": stencil,
    "pipeline": pipeline,
}


def random_inputs(program: str) -> list[np.ndarray]:
    random = np.random.default_rng(0)
    entry = program[program.index("ENTRY") :]
    inputs: list[np.ndarray] = []
    for name, kind, sizes in re.findall(r"(\w+) = (\w+)\[([\d,]+)\] parameter", entry):
        shape = [int(size) for size in sizes.split(",")]
        if kind == "s32":
            inputs.append(random.integers(CLASSES, size=shape, dtype=np.int32))
        else:
            values = random.standard_normal(shape, dtype=np.float32)
            inputs.append(values * WEIGHT_SCALE if name.startswith("w_") else values)
    return inputs


@dataclass(frozen=True)
class BuiltIn:
    name: str
    scaling: str
    size: int

    def problem(self, ranks: int) -> int:
        """Rank counts that give the same number here share their inputs and results."""
        return self.size * (ranks if self.scaling == "weak" else STRONG_UNITS)

    def prepare(self, ranks: int, folder: Path) -> list[str]:
        """Writes the program and its inputs, and gives the arguments of `run` that name them."""
        sizes, _ = LAYOUTS[self.name](self.problem(ranks), ranks)
        text = Template((PROGRAMS / f"{self.name}.hlo").read_text()).substitute(sizes)
        program, inputs = folder / f"{self.name}.hlo", folder / "inputs.npz"
        program.write_text(text)
        np.savez(inputs, *random_inputs(text))
        return [str(program), "--inputs", str(inputs)]

    def shard(self, ranks: int, folder: Path) -> list[str]:
        """Further arguments for a timed run. The run that it is compared with goes without."""
        _, mesh = LAYOUTS[self.name](self.problem(ranks), ranks)
        shardings = json.loads((PROGRAMS / f"{self.name}.json").read_text())
        spec = folder / f"spec-{ranks}.json"
        spec.write_text(json.dumps({"mesh": mesh, **shardings}))
        return ["--spec", str(spec)]


@dataclass(frozen=True)
class UserProgram:
    """Has the methods of BuiltIn. `{ranks}` in an argument stands for the rank count."""

    name: str
    scaling: str
    arguments: list[str]

    def varies(self) -> bool:
        return any("{ranks}" in word for word in self.arguments)

    def problem(self, ranks: int) -> int:
        return ranks if self.varies() else 1

    def prepare(self, ranks: int, folder: Path) -> list[str]:
        return [word.replace("{ranks}", str(ranks)) for word in self.arguments]

    def shard(self, ranks: int, folder: Path) -> list[str]:
        return []


Workload = BuiltIn | UserProgram
