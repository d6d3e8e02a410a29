"""Checks each rank's peak memory against the plan's.

Runs each FOLDER/*/program.hlo.pb on its inputs.npz, with every rank under /usr/bin/time. A rank may
take 1.1 times the planned peak of its devices, and 160 MiB more. Pages of shared memory count for
every rank that touches them, so the check is a little strict.
"""

import argparse
import json
import math
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

MIB = 1 << 20
FACTOR = 1.1
ALLOWANCE = 160 * MIB


def planned_bytes(args: argparse.Namespace, program: Path) -> int:
    """For the rank that has most devices."""
    command = [args.shardmill, "plan", str(program), "--json", "-"]
    plan = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    return int(plan["summary"]["peak_bytes_per_device"]) * math.ceil(plan["devices"] / args.ranks)


def measured_bytes(args: argparse.Namespace, program: Path) -> int:
    """The greatest resident size of any rank, over a run that also writes its outputs."""
    with tempfile.TemporaryDirectory() as scratch:
        peaks, outputs = Path(scratch) / "peaks", Path(scratch) / "outputs.npz"
        launch = [*shlex.split(args.mpirun), "-n", str(args.ranks)]
        timed = ["/usr/bin/time", "--format=%M", "--append", f"--output={peaks}", args.shardmill]
        files = ["--inputs", str(program.with_name("inputs.npz")), "--outputs", str(outputs)]
        command = [*launch, *timed, "run", str(program), *files, "--repeat", "2"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return 1024 * max(int(line) for line in peaks.read_text().split())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--shardmill", default="build/shardmill")
    parser.add_argument("--mpirun", default="mpirun --allow-run-as-root --use-hwthread-cpus")
    parser.add_argument("--ranks", type=int, default=2, help="all on this host")
    args = parser.parse_args()
    programs = sorted(args.folder.glob("*/program.hlo.pb"))
    if not programs:
        parser.error(f"{args.folder} has no */program.hlo.pb")

    print("| Program | Planned, MiB | Measured, MiB | Limit, MiB |")
    print("|---|---|---|---|")
    over = []
    for program in programs:
        planned, measured = planned_bytes(args, program), measured_bytes(args, program)
        limit = FACTOR * planned + ALLOWANCE
        figures = " | ".join(f"{size / MIB:.1f}" for size in (planned, measured, limit))
        print(f"| `{program.parent.name}` | {figures} |", flush=True)
        if measured > limit:
            over.append(program.parent.name)
    print(f"\nOver the limit: {', '.join(over)}" if over else "\nAll are within the limit.")
    return 1 if over else 0


if __name__ == "__main__":
    sys.exit(main())
