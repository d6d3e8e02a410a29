"""Runs 4 GiB of inputs to 4 GiB of outputs on 4 ranks, through each format of tensor file and
through a checkpoint. Fails if a rank's memory passes its planned peak by more than 10% plus
160 MiB, or a result is wrong.

One input is tiled by rows and one by columns, and the second changes its tiling on the way. It
needs NumPy, about 10 GiB of memory, and 12 GiB of disk in $TMPDIR.
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np

RANKS, COLUMNS, BLOCK_ROWS, MIB = 4, 16384, 256, 1 << 20
NAMES = ("arr_0", "arr_1")
SHARDMILL = os.environ.get("SHARDMILL", "build/shardmill")
MPIRUN = shlex.split(os.environ.get("MPIRUN", "mpirun --oversubscribe --bind-to none"))

PROGRAM = """HloModule large
ENTRY main {
  a = SHAPE parameter(0), sharding={devices=[4,1]<=[4]}
  b = SHAPE parameter(1), sharding={devices=[1,4]<=[4]}
  c = SHAPE negate(a)
  d = SHAPE negate(b)
  ROOT both = (SHAPE, SHAPE) tuple(c, d), sharding={{devices=[4,1]<=[4]}, {devices=[2,2]<=[4]}}
}
"""


def blocks(rows: int, tensor: int) -> Iterator[np.ndarray]:
    """An input, some rows at a time. No two of its elements are equal."""
    for row in range(0, rows, BLOCK_ROWS):
        yield np.arange(row * COLUMNS, (row + BLOCK_ROWS) * COLUMNS, dtype=np.int32) + tensor


def write_inputs(path: Path, rows: int) -> None:
    if path.suffix == ".npz":
        with zipfile.ZipFile(path, "w") as archive:
            for tensor, name in enumerate(NAMES):
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    facts = {"descr": "<i4", "fortran_order": False, "shape": (rows, COLUMNS)}
                    np.lib.format.write_array_header_1_0(member, facts)
                    member.writelines(block.tobytes() for block in blocks(rows, tensor))
        return
    size = 4 * rows * COLUMNS
    entries = {
        name: {"dtype": "I32", "shape": [rows, COLUMNS], "data_offsets": [i * size, (i + 1) * size]}
        for i, name in enumerate(NAMES)
    }
    header = json.dumps(entries).encode()
    with path.open("wb") as file:
        file.write(len(header).to_bytes(8, "little") + header)
        for tensor in range(len(NAMES)):
            file.writelines(block.tobytes() for block in blocks(rows, tensor))


def outputs_of(path: Path) -> Iterator[IO[bytes]]:
    """For each output, a file that stands at its first element."""
    if path.suffix == ".npz":
        with zipfile.ZipFile(path) as archive:
            for name in NAMES:
                with archive.open(f"{name}.npy") as member:
                    np.lib.format.read_magic(member)
                    np.lib.format.read_array_header_1_0(member)
                    yield member
        return
    with path.open("rb") as file:
        length = int.from_bytes(file.read(8), "little")
        entries = json.loads(file.read(length))
        for name in NAMES:
            file.seek(8 + length + entries[name]["data_offsets"][0])
            yield file


def is_right(path: Path, rows: int) -> bool:
    for tensor, file in enumerate(outputs_of(path)):
        if any(file.read(block.nbytes) != (-block).tobytes() for block in blocks(rows, tensor)):
            print(f"{path.name}: {NAMES[tensor]} is wrong")
            return False
    return True


def report_of(command: list[str]) -> dict:
    return dict(json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout))


def fits(label: str, program: Path, *words: str | Path, carries: tuple[str, ...] = ()) -> bool:
    plan = report_of([SHARDMILL, "plan", str(program), *carries, "--json", "-"])
    run = [*MPIRUN, "-n", str(RANKS), SHARDMILL, "run", str(program), *carries, "--stats", "-"]
    taken = report_of([*run, *map(str, words)])["max_rss_bytes"] / MIB
    planned = plan["summary"]["peak_bytes_per_device"] / MIB
    limit = 1.1 * planned + 160
    print(f"{label}: planned {planned:.0f} MiB, largest rank {taken:.0f}, limit {limit:.0f}")
    return bool(taken <= limit)


def checks(folder: Path, rows: int) -> Iterator[bool]:
    program = folder / "large.hlo"
    program.write_text(PROGRAM.replace("SHAPE", f"s32[{rows},{COLUMNS}]"))
    inputs, outputs = folder / "in.npz", folder / "out.npz"
    for ending in (".npz", ".safetensors"):
        inputs.unlink(missing_ok=True)
        inputs, outputs = inputs.with_suffix(ending), outputs.with_suffix(ending)
        write_inputs(inputs, rows)
        yield fits(ending, program, "--inputs", inputs, "--outputs", outputs)
        yield is_right(outputs, rows)
        outputs.unlink()

    # Three negations are as good as one.
    carries, keep = ("--carry", "0:=0:"), ("--checkpoint", str(folder / "checkpoint"))
    yield fits("checkpoint", program, *keep, "--inputs", inputs, "--steps", "2", carries=carries)
    inputs.unlink()
    outputs = outputs.with_suffix(".npz")
    resume = ("--resume", "--steps", "3", "--outputs", str(outputs))
    yield fits("resumed", program, *keep, *resume, carries=carries)
    yield is_right(outputs, rows)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mib", type=int, default=4096, help="of inputs; a multiple of 32")
    rows = parser.parse_args().mib * MIB // (len(NAMES) * 4 * COLUMNS)
    with tempfile.TemporaryDirectory() as scratch:
        failures = list(checks(Path(scratch), rows)).count(False)
    print(f"{failures} checks failed" if failures else "All ranks fit, and all results are right")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
