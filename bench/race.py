"""Times shardmill beside XLA on the same programs, inputs and cores. It needs JAX.

XLA gets the better of two set-ups: sharded over one CPU device for each core, and unsharded with
its own threads. shardmill gets one MPI rank for each core. The three take turns, each keeps its
best median, and a time counts only if the outputs agree. See docs/benchmarks.md.
"""

import argparse
import json
import os
import shlex
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import race_core
import race_wide
from jax.sharding import Mesh, NamedSharding
from race_workload import Workload, build
from results import Failure, Json, cpu_name, output_of, save

CORES = len(os.sched_getaffinity(0))
SETS = {"core": race_core.PROGRAMS, "wide": race_wide.PROGRAMS}
CONTESTANTS = ("xla_sharded", "xla_threads", "shardmill")
TABLE_HEAD = """
| Program | XLA sharded, ms | XLA threads, ms | shardmill, ms | Speed-up |
|---|---|---|---|---|"""


def time_xla(function: Callable[..., Any], arguments: tuple[Any, ...], repeat: int) -> float:
    """The median of `repeat` calls, after one that compiles and warms up."""
    times = []
    for _ in range(repeat + 1):
        start = time.perf_counter()
        jax.block_until_ready(function(*arguments))
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def time_shardmill(args: argparse.Namespace, folder: Path) -> float:
    """The median of the steps after the first. The outputs are left in the folder."""
    command = [*shlex.split(args.launcher), "-n", str(CORES), args.shardmill, "run"]
    command += [str(folder / "program.hlo.pb"), "--repeat", str(args.repeat + 1)]
    for option, name in ("inputs", "inputs.npz"), ("outputs", "out.npz"), ("stats", "stats.json"):
        command += [f"--{option}", str(folder / name)]
    output_of(command, args.timeout)
    steps: list[float] = json.loads((folder / "stats.json").read_text())["step_seconds"]
    return statistics.median(steps[1:])


def agrees(got: np.ndarray, expected: np.ndarray, tolerance: float) -> bool:
    if got.dtype.kind == "V":  # NumPy's files have no name for bf16
        got = got.view(expected.dtype)
    if (got.shape, got.dtype) != (expected.shape, expected.dtype):
        return False
    if not jnp.issubdtype(expected.dtype, jnp.floating):
        return np.array_equal(got, expected)
    got, expected = got.astype(np.float64), expected.astype(np.float64)
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    return np.allclose(got, expected, rtol=0, atol=tolerance * largest, equal_nan=True)


def check_outputs(path: Path, expected: list[np.ndarray], tolerance: float) -> None:
    with np.load(path) as outputs:
        if len(outputs) != len(expected):
            raise Failure(f"there are {len(outputs)} outputs, and XLA has {len(expected)}")
        for index, array in enumerate(expected):
            if not agrees(outputs[f"arr_{index}"], array, tolerance):
                raise Failure(f"output {index} is not within {tolerance:g} of XLA's")


def race(args: argparse.Namespace, work: Workload, folder: Path) -> Json:
    """Each contestant's best time for a step, and shardmill's speed-up over XLA's better one."""
    mesh = Mesh(np.array(jax.devices("cpu")), ("d",))
    specs = work.in_specs, work.out_specs
    ins, outs = jax.tree.map(lambda spec: NamedSharding(mesh, spec), specs)
    sharded = jax.jit(work.function, in_shardings=ins, out_shardings=outs, keep_unused=True)
    threaded = jax.jit(work.function)
    tiles, whole = jax.device_put(work.arguments, ins), jax.device_put(work.arguments)
    expected = [np.asarray(leaf) for leaf in jax.tree.leaves(threaded(*whole))]
    np.savez(folder / "inputs.npz", *jax.tree.leaves(work.arguments))
    module = sharded.lower(*work.arguments).compiler_ir("hlo")
    (folder / "program.hlo.pb").write_bytes(module.as_serialized_hlo_module_proto())

    times: dict[str, list[float]] = {name: [] for name in CONTESTANTS}
    for _ in range(args.rounds):
        times["xla_sharded"].append(time_xla(sharded, tiles, args.repeat))
        times["xla_threads"].append(time_xla(threaded, whole, args.repeat))
        times["shardmill"].append(time_shardmill(args, folder))
        check_outputs(folder / "out.npz", expected, work.tolerance)
    speedup = min(times["xla_sharded"] + times["xla_threads"]) / min(times["shardmill"])
    return {f"{name}_seconds": min(times[name]) for name in CONTESTANTS} | {"speedup": speedup}


def race_set(args: argparse.Namespace, programs: list[Callable[[], Workload]]) -> Json:
    """Races each program, and prints a table in Markdown as it goes."""
    print(TABLE_HEAD)
    rows = []
    for make in programs:
        name = make.__name__
        with tempfile.TemporaryDirectory() as scratch:
            folder = args.keep / name if args.keep else Path(scratch)
            folder.mkdir(parents=True, exist_ok=True)
            try:
                row = race(args, build(make), folder)
            except Failure as failure:
                raise Failure(f"{name}: {failure}") from failure
        times = " | ".join(f"{row[f'{who}_seconds'] * 1e3:.1f}" for who in CONTESTANTS)
        print(f"| `{name}` | {times} | {row['speedup']:.2f} |", flush=True)
        rows.append({"name": name, **row})
    mean = statistics.geometric_mean(row["speedup"] for row in rows)
    print(f"| Geometric mean | | | | {mean:.2f} |")
    return {"programs": rows, "speedup": mean}


def choose(words: list[str]) -> dict[str, list[Callable[[], Workload]]]:
    """The programs whose set is named by one of the words, or whose name contains one."""
    chosen: dict[str, list[Callable[[], Workload]]] = {}
    unused = set(words)
    for name, programs in SETS.items():
        for make in programs:
            matching = {word for word in words if word == name or word in make.__name__}
            unused -= matching
            if matching or not words:
                chosen.setdefault(name, []).append(make)
    if unused:
        raise Failure(f"no program has '{min(unused)}' in its name")
    return chosen


def count(text: str) -> int:
    if not text.isdigit() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number above 0")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("words", nargs="*", metavar="WORD", help="core, wide, or part of a program's name")
    add("--shardmill", default="build/shardmill", help="the command to time")
    add("--launcher", default="mpirun --allow-run-as-root --use-hwthread-cpus")
    add("--rounds", type=count, default=2, help="turns that each contestant gets")
    add("--repeat", type=count, default=5, help="timed steps in a turn")
    add("--timeout", type=count, default=300, help="seconds that a run of shardmill may take")
    add("--keep", type=Path, metavar="FOLDER", help="leave each program and its inputs there")
    add("--json", type=Path, default=Path("race.json"), help="the file for the results")
    return parser.parse_intermixed_args()


def main() -> None:
    args = parse_arguments()
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", CORES)
    setup = f"JAX {jax.__version__}, {CORES} cores"
    try:
        chosen, cpu = choose(args.words), cpu_name()
        print(f"{cpu}, {setup}")
        sets = []
        for name, programs in chosen.items():
            print(f"\nThe {name} programs:")
            sets.append({"name": name, **race_set(args, programs)})
        save(args.json, "race", cpu, {"setup": setup, "sets": sets})
    except (Failure, OSError) as failure:
        sys.exit(f"race: {failure}")
    print(f"\nwrote {args.json}")


if __name__ == "__main__":
    main()
