"""Times a 3-D FFT, a sort and a Cholesky factorisation on one core and on several ranks.

Each op works along the dimension that is split, and each run is checked against the one-core run.
See docs/distribution.md.
"""

import argparse
import json
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
from launchers import MPIRUN
from results import Failure, cpu_name, output_of

BUILD = Path(__file__).resolve().parent.parent / "build"


def split(rank: int, ranks: int) -> str:
    """The annotation that splits the first dimension."""
    tiles = ",".join([str(ranks), *["1"] * (rank - 1)])
    return f", sharding={{devices=[{tiles}]<=[{ranks}]}}" if ranks > 1 else ""


def fft(size: int, ranks: int) -> str:
    shape, tiles = f"c64[{size},{size},{size}]", split(3, ranks)
    return f"""ENTRY main {{
      x = {shape} parameter(0){tiles}
      ROOT y = {shape} fft(x), fft_type=FFT, fft_length={{{size},{size},{size}}}
    }}"""


def sort(size: int, ranks: int) -> str:
    shape, tiles = f"f32[{size}]", split(1, ranks)
    return f"""less {{
      a = f32[] parameter(0)
      b = f32[] parameter(1)
      ROOT c = pred[] compare(a, b), direction=LT, type=TOTALORDER
    }}
    ENTRY main {{
      x = {shape} parameter(0){tiles}
      ROOT y = {shape} sort(x), dimensions={{0}}, is_stable=true, to_apply=less{tiles}
    }}"""


def cholesky(size: int, ranks: int) -> str:
    """A heavy diagonal makes the random input positive definite."""
    square, tiles = f"[{size},{size}]", split(2, ranks)
    return f"""ENTRY main {{
      x = f32{square} parameter(0){tiles}
      line = s32[{size}] iota(), iota_dimension=0
      row = s32{square} broadcast(line), dimensions={{0}}
      column = s32{square} broadcast(line), dimensions={{1}}
      diagonal = pred{square} compare(row, column), direction=EQ
      weight = f32[] constant({size})
      heavy = f32{square} broadcast(weight), dimensions={{}}
      a = f32{square} select(diagonal, heavy, x)
      ROOT y = f32{square} cholesky(a), lower=true{tiles}
    }}"""


# Each has a size, which is that of all dimensions of its input, their number, and the input's type.
PROGRAMS = {
    "fft": (fft, 256, 3, np.complex64),
    "sort": (sort, 1 << 24, 1, np.float32),
    "cholesky": (cholesky, 6144, 2, np.float32),
}


def write_input(name: str, folder: Path) -> None:
    _, size, rank, dtype = PROGRAMS[name]
    values = np.random.default_rng(0).standard_normal((size,) * rank, np.float32)
    np.save(folder / "x.npy", values.astype(dtype))


def seconds(args: argparse.Namespace, name: str, ranks: int, folder: Path) -> float:
    write, size, *_ = PROGRAMS[name]
    program, stats, results = folder / "program.hlo", folder / "stats.json", folder / "results.npz"
    program.write_text(f"HloModule {name}\n{write(size, ranks)}\n")
    check = ["--expect", str(results)] if ranks > 1 else ["--outputs", str(results)]
    run = ["run", str(program), "--inputs", f"x={folder}/x.npy", "--threads", "1"]
    run += ["--stats", str(stats), "--repeat", str(args.repeat + 1), *check]
    output_of([*MPIRUN, "-n", str(ranks), args.shardmill, *run])
    return statistics.median(json.loads(stats.read_text())["step_seconds"][1:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(PROGRAMS)} (default: all)")
    parser.add_argument("--ranks", type=int, default=2, help="default: 2")
    parser.add_argument("--repeat", type=int, default=3, help="timed steps (default: 3)")
    parser.add_argument("--shardmill", default=str(BUILD / "shardmill"))
    args = parser.parse_args()
    if args.ranks < 2 or args.repeat < 1 or set(args.names) - set(PROGRAMS):
        parser.error(f"needs at least 2 ranks, 1 step, and names among {', '.join(PROGRAMS)}")
    print(f"{cpu_name()}, one thread in each rank")
    for name in args.names or PROGRAMS:
        with tempfile.TemporaryDirectory() as folder:
            write_input(name, Path(folder))
            one, many = (seconds(args, name, ranks, Path(folder)) for ranks in (1, args.ranks))
        print(
            f"{name:9} size {PROGRAMS[name][1]:<9} 1 core {one * 1e3:7.1f} ms   "
            f"{args.ranks} ranks {many * 1e3:7.1f} ms   {one / many:.2f} times as fast"
        )


if __name__ == "__main__":
    try:
        main()
    except Failure as failure:
        sys.exit(f"split_ops.py: {failure}")
