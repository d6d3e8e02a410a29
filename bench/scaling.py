"""Times programs on more and more ranks, and checks each result against a run on one rank.

Without PROGRAM it takes its own: a transformer, a convolutional net, a stencil and a pipeline. The
results go to a JSON file after every run, and plot.py draws them. See docs/benchmarks.md.
"""

import argparse
import json
import math
import shlex
import signal
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from hosts import read_hostfile
from launchers import MPIRUN, Cluster, Launcher, Simulator
from results import Failure, Json, output_of, save
from workloads import LAYOUTS, BuiltIn, UserProgram, Workload

BUILD = Path(__file__).resolve().parent.parent / "build"
EXIT_FAILED, EXIT_REFUSED, EXIT_INTERRUPTED = 1, 2, 130


def count(text: str) -> int:
    if not text.strip().isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"'{text}' is not a count of 1 or more")
    return int(text)


def counts(text: str) -> list[int]:
    return sorted({count(word) for word in text.split(",")})


def amount(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"'{text}' is not a number above 0")
    return float(text)


def words(text: str) -> list[str]:
    return shlex.split(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("programs", nargs="*", metavar="PROGRAM", help=f"a file, or any of {', '.join(LAYOUTS)}")
    add("--inputs", action="append", default=[], metavar="FILE", help="as for `shardmill run`")
    add("--spec", metavar="FILE", help="as for `shardmill run`")
    add("--run-options", type=words, default=[], metavar="TEXT", help="more options for `run`")
    add("--scaling", choices=["strong", "weak"], help="default: strong for a file, else both")
    add("--size", type=count, default=1, help="makes the built-in programs this many times larger")
    add("--ranks", type=counts, metavar="N,...", help="default: powers of 2, and all the slots")
    add("--threads", type=count, default=1, help="in each rank (default: 1)")
    add("--hostfile", type=Path, metavar="FILE")
    add("--per-host", type=count, metavar="N", help="ranks on each host, in place of its slots")
    add("--launcher", type=words, metavar="COMMAND", help=f"default: {shlex.join(MPIRUN)}")
    add("--simulate", action="store_true", help="run under SimGrid, with a host for each rank")
    add("--gigabits", type=amount, default=100, help="of a simulated link (default: 100)")
    add("--latency-us", type=amount, default=2, help="between simulated hosts (default: 2)")
    add("--repeat", type=count, default=5, help="timed steps, after one that is not (default: 5)")
    add("--tolerance", type=amount, help="as for `shardmill run`")
    add("--no-check", action="store_true", help="for programs that are too large for one rank")
    add("--timeout", type=amount, default=600, help="seconds for each run (default: 600)")
    add("--shardmill", type=words, help="default: build/shardmill, or build/smpi/shardmill")
    add("--json", type=Path, default=Path("scaling.json"), help="default: scaling.json")
    return parser.parse_intermixed_args()


def choose_workloads(args: argparse.Namespace) -> list[Workload]:
    names = args.programs or list(LAYOUTS)
    files = [name for name in names if name not in LAYOUTS]
    if not files:
        if args.inputs or args.spec:
            raise Failure("--inputs and --spec need a PROGRAM file")
        kinds = [args.scaling] if args.scaling else ["strong", "weak"]
        return [BuiltIn(name, kind, args.size) for name in names for kind in kinds]
    if "{ranks}" not in files[0] and not Path(files[0]).exists():
        raise Failure(f"{files[0]} is neither a file nor one of {', '.join(LAYOUTS)}")
    if len(names) > 1 or args.size > 1:
        raise Failure(f"{files[0]} must be the only PROGRAM, and --size does not apply to it")
    arguments = [files[0], *(word for file in args.inputs for word in ("--inputs", file))]
    arguments += ["--spec", args.spec] if args.spec else []
    program = UserProgram(Path(files[0]).name, args.scaling or "strong", arguments)
    if program.scaling == "weak" and not program.varies():
        raise Failure("weak scaling needs a larger problem for more ranks: put {ranks} in a path")
    return [program]


def choose_launcher(args: argparse.Namespace) -> Launcher:
    if args.per_host and not args.hostfile:
        raise Failure("--per-host needs --hostfile")
    if args.simulate:
        if args.hostfile or args.launcher or args.threads > 1:
            raise Failure("--simulate takes no --hostfile, --launcher or --threads")
        return Simulator(args.gigabits, args.latency_us)
    hosts = read_hostfile(args.hostfile) if args.hostfile else []
    hosts = [replace(h, slots=args.per_host or max(h.slots // args.threads, 1)) for h in hosts]
    return Cluster(args.launcher or MPIRUN, hosts, args.threads)


def choose_ranks(args: argparse.Namespace, launcher: Launcher) -> list[int]:
    most = launcher.most_ranks()
    ranks = args.ranks or sorted({most, *(2**k for k in range(most.bit_length()))})
    if args.hostfile and ranks[-1] > most:
        raise Failure(f"{args.hostfile} has room for {most} ranks, not {ranks[-1]}; see --per-host")
    return ranks


class Runner:
    def __init__(self, args: argparse.Namespace, launcher: Launcher, scratch: Path) -> None:
        self.args, self.launcher, self.scratch = args, launcher, scratch
        usual = BUILD / ("smpi/shardmill" if args.simulate else "shardmill")
        if not args.shardmill and not usual.exists():
            raise Failure(f"{usual} is missing; run `make {usual.relative_to(BUILD.parent)}`")
        self.shardmill = args.shardmill or [str(usual)]

    def run(self, ranks: int, arguments: list[str]) -> None:
        arguments = [*arguments, "--threads", str(self.args.threads), *self.args.run_options]
        if self.args.simulate and (split := [w for w in arguments if len(w.split()) > 1]):
            raise Failure(f"smpirun cannot pass on '{split[0]}', which has a blank in it")
        launch = self.launcher.command(ranks, self.scratch)
        output_of([*launch, *self.shardmill, "run", *arguments], self.args.timeout)

    def reference(self, problem: list[str], folder: Path) -> list[str]:
        """Runs the problem on one rank, and gives the arguments that check a run against that."""
        if self.args.no_check:
            return []
        expected = str(folder / "expected.npz")
        try:
            self.run(1, [*problem, "--outputs", expected])
        except Failure as failure:
            raise Failure(f"the run on one rank to compare with: {failure}") from failure
        tolerance = ["--tolerance", str(self.args.tolerance)] if self.args.tolerance else []
        return ["--expect", expected, *tolerance]

    def measure(self, ranks: int, arguments: list[str], folder: Path) -> Json:
        path, began = folder / f"stats-{ranks}.json", time.monotonic()
        self.run(ranks, [*arguments, "--repeat", str(self.args.repeat + 1), "--stats", str(path)])
        if not path.exists():
            raise Failure(f"the run left no {path}; all hosts must share the folder of --json")
        stats = json.loads(path.read_text())
        if stats["ranks"] != ranks:
            raise Failure(f"the job's size was {stats['ranks']}; is the launcher of the same MPI?")
        point = {key: stats[key] for key in ("devices", "isa", "bytes_sent_per_device")}
        point["step_seconds"] = stats["step_seconds"][1:]
        point["seconds"] = self.launcher.typical(point["step_seconds"])
        if not self.args.simulate:  # there, these two would be the simulator's
            point["max_rss_bytes"] = stats["max_rss_bytes"]
            point["job_seconds"] = time.monotonic() - began
        return point

    def series(self, workload: Workload, rank_counts: list[int]) -> Iterator[tuple[int, Json]]:
        """Each rank count with its measurements, or with an error."""
        for _, group in groupby(rank_counts, workload.problem):
            alike = list(group)
            with tempfile.TemporaryDirectory(dir=self.scratch) as name:
                folder = self.scratch / Path(name).name
                try:
                    problem = workload.prepare(alike[0], folder)
                    problem += self.reference(problem, folder)
                except (Failure, MemoryError) as failure:
                    yield from ((ranks, {"error": str(failure)}) for ranks in alike)
                    continue
                for ranks in alike:
                    try:
                        shardings = workload.shard(ranks, folder)
                        yield ranks, self.measure(ranks, problem + shardings, folder)
                    except Failure as failure:
                        yield ranks, {"error": str(failure)}


def rate(point: Json, series: Json) -> None:
    """Compares a point with the first of its series. A weak speed-up is one of work per second."""
    first = next(p for p in series["points"] if "seconds" in p)
    growth, gain = point["ranks"] / first["ranks"], first["seconds"] / point["seconds"]
    point["speedup"] = gain * growth if series["scaling"] == "weak" else gain
    point["efficiency"] = point["speedup"] / growth


def show(point: Json) -> None:
    where = f"{point['ranks']:7} {point['hosts'] or '-':>6}"
    if "error" in point:
        print(f"{where}  FAILED: " + point["error"].replace("\n", "\n" + " " * 16), flush=True)
        return
    print(
        f"{where} {point['devices']:8} {point['seconds'] * 1e3:11.3f} {point['speedup']:9.2f} "
        f"{point['efficiency']:11.0%} {point['bytes_sent_per_device']:17,}",
        flush=True,
    )


def benchmark(args: argparse.Namespace) -> int:
    """Gives the number of failures."""
    workloads, launcher = choose_workloads(args), choose_launcher(args)
    rank_counts, failures = choose_ranks(args, launcher), 0
    if args.json.is_dir():
        raise Failure(f"--json {args.json} is a folder")
    args.json.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="scaling-", dir=args.json.parent) as name:
        runner = Runner(args, launcher, args.json.parent / Path(name).name)
        cpu = launcher.cpu(runner.scratch, args.timeout)
        report = {**launcher.describe(), "threads": args.threads, "checked": not args.no_check}
        report["series"] = []
        for workload in workloads:
            series: Json = {"program": workload.name, "scaling": workload.scaling, "points": []}
            report["series"].append(series)
            how = "simulated, with compute timed" if args.simulate else "measured"
            print(f"\n{workload.name}, {workload.scaling} scaling, {how} on {cpu}")
            print("  ranks  hosts  devices     ms/step  speed-up  efficiency  bytes per device")
            for ranks, outcome in runner.series(workload, rank_counts):
                point = {"ranks": ranks, "hosts": launcher.host_count(ranks), **outcome}
                series["points"].append(point)
                if "error" in point:
                    failures += 1
                else:
                    rate(point, series)
                save(args.json, "scaling", cpu, report)
                show(point)
    print(f"\nwrote {args.json}")
    return failures


def main() -> int:
    args = parse_arguments()
    for number in signal.SIGTERM, signal.SIGHUP:  # the end of a batch job, or of a login
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
    try:
        failures = benchmark(args)
    except (Failure, OSError) as failure:
        print(f"scaling: {failure}", file=sys.stderr)
        return EXIT_REFUSED
    except KeyboardInterrupt:
        print(f"scaling: stopped; any runs that finished are in {args.json}", file=sys.stderr)
        return EXIT_INTERRUPTED
    if failures:
        print(f"scaling: {failures} of the runs failed", file=sys.stderr)
    return EXIT_FAILED if failures else 0


if __name__ == "__main__":
    sys.exit(main())
