"""Times shardmill's JAX plugin. Run it with the package on the path, as `make bench-plugin` does.

First come the costs of a tiny program, beside XLA's in the same process. Then each program of the
race runs through the plugin and by the command, with the same devices and ranks. The two take
turns, each keeps its best median, and a time counts only if their outputs agree.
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
import numpy as np
import race
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding
from race_workload import Workload, build
from results import Failure, Json, cpu_name, output_of, save

PROGRAMS = {make.__name__: make for programs in race.SETS.values() for make in programs}


# Tiny programs


def seconds_per_call(function: Callable[..., Any], x: jax.Array, calls: int) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        function(x).block_until_ready()
    return (time.perf_counter() - start) / calls


def seconds_to_compile(x: jax.Array, constant: float) -> float:
    lowered = jax.jit(lambda x: x * constant + 1).lower(x)
    start = time.perf_counter()
    lowered.compile()
    return time.perf_counter() - start


def resident_bytes() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def time_tiny_programs() -> Json:
    """The median of nine turns for each backend, and the memory that 100,000 calls add."""
    step = jax.jit(lambda x: x + 1)
    inputs = {
        name: jax.device_put(np.ones(8, np.float32), jax.devices(backend)[0])
        for name, backend in (("xla", "cpu"), ("plugin", "shardmill"))
    }
    measures: dict[str, Callable[[jax.Array, int], float]] = {
        "call": lambda x, _: seconds_per_call(step, x, 2000),
        "compile": lambda x, turn: seconds_to_compile(x, turn + 0.5),
    }
    figures: Json = {}
    for measure, function in measures.items():
        turns = [{who: function(x, turn) for who, x in inputs.items()} for turn in range(10)]
        for who in inputs:
            figures[f"{measure}_{who}_seconds"] = statistics.median(each[who] for each in turns[1:])
    before = resident_bytes()
    seconds_per_call(step, inputs["plugin"], 100_000)
    figures["growth_bytes"] = resident_bytes() - before
    return figures


# The race's programs


def sharded(work: Workload, backend: str) -> tuple[Any, Any]:
    """The function on all devices of a backend, and the shardings of its arguments."""
    mesh = Mesh(np.array(jax.devices(backend)), ("d",))
    specs = work.in_specs, work.out_specs
    ins, outs = jax.tree.map(lambda spec: NamedSharding(mesh, spec), specs)
    return jax.jit(work.function, in_shardings=ins, out_shardings=outs, keep_unused=True), ins


def take_plugin_turn(name: str, folder: Path, repeat: int) -> None:
    """What each rank does for one turn. It compares its results with the command's."""
    jax.config.update("jax_platforms", "shardmill")
    work = build(PROGRAMS[name])
    function, ins = sharded(work, "shardmill")
    arguments = jax.tree.map(
        lambda x, where: jax.make_array_from_callback(x.shape, where, np.asarray(x).__getitem__),
        work.arguments,
        jax.tree.broadcast(ins, work.arguments),
    )
    seconds = race.time_xla(function, arguments, repeat)
    results = multihost_utils.process_allgather(function(*arguments), tiled=True)
    if jax.process_index() == 0:
        race.check_outputs(folder / "out.npz", jax.tree.leaves(results), work.tolerance)
        (folder / "plugin.json").write_text(json.dumps(seconds))


def compare(args: argparse.Namespace, name: str, folder: Path) -> Json:
    work = build(PROGRAMS[name])
    module = sharded(work, "cpu")[0].lower(*work.arguments).compiler_ir("hlo")
    (folder / "program.hlo.pb").write_bytes(module.as_serialized_hlo_module_proto())
    np.savez(folder / "inputs.npz", *jax.tree.leaves(work.arguments))
    turn = [*shlex.split(args.launcher), "-n", str(race.CORES), sys.executable, __file__]
    turn += [name, "--repeat", str(args.repeat), "--turn-in", str(folder)]
    command, plugin = [], []
    for _ in range(args.rounds):
        command.append(race.time_shardmill(args, folder))
        output_of(turn, args.timeout)
        plugin.append(json.loads((folder / "plugin.json").read_text()))
    return {"name": name, "command_seconds": min(command), "plugin_seconds": min(plugin)}


def compare_all(args: argparse.Namespace, names: list[str]) -> list[Json]:
    print("\n| Program | Command, ms | Plugin, ms | Ratio |\n|---|---|---|---|")
    rows = []
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            try:
                rows.append(compare(args, name, Path(folder)))
            except Failure as failure:
                raise Failure(f"{name}: {failure}") from failure
        command, plugin = rows[-1]["command_seconds"], rows[-1]["plugin_seconds"]
        times = f"{command * 1e3:.1f} | {plugin * 1e3:.1f} | {plugin / command:.3f}"
        print(f"| `{name}` | {times} |", flush=True)
    mean = statistics.geometric_mean(row["plugin_seconds"] / row["command_seconds"] for row in rows)
    print(f"| Geometric mean | | | {mean:.3f} |")
    return rows


def print_tiny(tiny: Json) -> None:
    print("\n| A tiny program | XLA, us | Plugin, us | Ratio |\n|---|---|---|---|")
    for measure in "call", "compile":
        xla, plugin = (tiny[f"{measure}_{who}_seconds"] for who in ("xla", "plugin"))
        print(f"| {measure} | {xla * 1e6:.1f} | {plugin * 1e6:.1f} | {plugin / xla:.2f} |")
    print(f"\n100,000 calls add {tiny['growth_bytes']} bytes to the memory in use.", flush=True)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("words", nargs="*", metavar="WORD", help="tiny, core, wide, or part of a program's name")
    add("--shardmill", default="build/shardmill", help="the command to time")
    add("--launcher", default="mpirun --allow-run-as-root --use-hwthread-cpus")
    add("--rounds", type=race.count, default=2, help="turns that each contestant gets")
    add("--repeat", type=race.count, default=9, help="timed steps in a turn")
    add("--timeout", type=race.count, default=300, help="seconds that a turn may take")
    add("--json", type=Path, default=Path("plugin.json"), help="the file for the results")
    add("--turn-in", type=Path, help=argparse.SUPPRESS)
    return parser.parse_intermixed_args()


def main() -> None:
    args = parse_arguments()
    if args.turn_in:
        take_plugin_turn(args.words[0], args.turn_in, args.repeat)
        return
    os.environ["SHARDMILL_DEVICES"] = "1"
    jax.config.update("jax_platforms", "cpu,shardmill")
    jax.config.update("jax_num_cpu_devices", race.CORES)
    results: Json = {"setup": f"JAX {jax.__version__}, {race.CORES} cores"}
    try:
        words, cpu = [word for word in args.words if word != "tiny"], cpu_name()
        chosen = race.choose(words) if words or not args.words else {}
        print(f"{cpu}, {results['setup']}")
        if "tiny" in args.words or not args.words:
            results["tiny"] = time_tiny_programs()
            print_tiny(results["tiny"])
        if names := [make.__name__ for programs in chosen.values() for make in programs]:
            results["programs"] = compare_all(args, names)
        save(args.json, "plugin", cpu, results)
    except (Failure, OSError) as failure:
        sys.exit(f"plugin: {failure}")
    print(f"\nwrote {args.json}")


if __name__ == "__main__":
    main()
