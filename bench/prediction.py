"""Compares the step times that `shardmill plan` predicts with those that `run` measures.

Calibrates this machine, then plans and runs each FOLDER/*/program.hlo.pb on its inputs.npz. The
programs take turns, so that a slow spell of the machine does not fall on one alone.
"""

import argparse
import json
import shlex
import statistics
import subprocess
import tempfile
from pathlib import Path
from typing import Any

TOLERANCE = 0.25


def report_of(command: list[str]) -> Any:
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def measure(launch: list[str], program: Path, repeat: int) -> float:
    """The median step, after the first."""
    inputs = str(program.with_name("inputs.npz"))
    options = ["--inputs", inputs, "--repeat", str(repeat + 1), "--stats", "-"]
    stats = report_of([*launch, "run", str(program), *options])
    return float(statistics.median(stats["step_seconds"][1:]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--shardmill", default="build/shardmill")
    parser.add_argument("--mpirun", default="mpirun --allow-run-as-root --use-hwthread-cpus")
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--repeat", type=int, default=5, help="steps in each run")
    parser.add_argument("--rounds", type=int, default=5, help="runs of each program")
    parser.add_argument("--machine", type=Path, help="keep the calibration in this file")
    args = parser.parse_args()
    programs = sorted(args.folder.glob("*/program.hlo.pb"))
    if not programs:
        parser.error(f"{args.folder} has no */program.hlo.pb")
    launch = [*shlex.split(args.mpirun), "-n", str(args.ranks), args.shardmill]

    with tempfile.TemporaryDirectory() as scratch:
        machine = str(args.machine or Path(scratch) / "machine.json")
        subprocess.run([*launch, "calibrate", machine], check=True)
        rounds = [[measure(launch, p, args.repeat) for p in programs] for _ in range(args.rounds)]
        options = ["--machine", machine, "--json", "-"]
        plans = [report_of([args.shardmill, "plan", str(p), *options]) for p in programs]

    print(
        "\n| Program | Predicted, ms | Measured, ms | Range of the runs, ms | Error | Bottleneck |"
    )
    print("|---|---|---|---|---|---|")
    close = 0
    for program, plan, times in zip(programs, plans, zip(*rounds, strict=True), strict=True):
        predicted, measured = plan["summary"]["step_seconds"], statistics.median(times)
        error = predicted / measured - 1
        close += abs(error) <= TOLERANCE
        print(
            f"| {program.parent.name} | {predicted * 1e3:.1f} | {measured * 1e3:.1f} "
            f"| {min(times) * 1e3:.1f} to {max(times) * 1e3:.1f} "
            f"| {error:+.0%} | {plan['modelled']['bottleneck']} |"
        )
    print(f"\n{close} of {len(programs)} are within {TOLERANCE:.0%}")


if __name__ == "__main__":
    main()
