"""Checks that `shardmill run` counts the bytes that `shardmill plan` plans.

Takes each runnable program of each case.json below the folders. Only a program whose data decides
its control flow may differ.
"""

import argparse
import fnmatch
import json
import os
import shlex
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

EQUAL, EXCUSED, WRONG = "equal", "differ where data decides the control flow", "wrong"


@dataclass
class Program:
    folder: Path
    file: str
    options: list[str]
    shapes: list[str]  # options that tell `plan` what `run` reads off the data

    def report(self, command: list[str], *options: str) -> Any:
        words = [*command, self.file, *self.options, *options]
        done = subprocess.run(words, cwd=self.folder, check=True, capture_output=True, text=True)
        return json.loads(done.stdout)


def shape_options(inputs: Path) -> list[str]:
    with np.load(inputs) as tensors:
        return [f"--shape={name}={','.join(map(str, t.shape))}" for name, t in tensors.items()]


def find_programs(folders: list[Path], forms: str) -> list[Program]:
    programs = []
    for path in sorted(path for folder in folders for path in folder.rglob("case.json")):
        case = json.loads(path.read_text())
        options = ["--devices", str(case["devices"]), *case.get("args", [])]
        files = [] if case.get("plan_only") else fnmatch.filter(case["programs"], forms)
        may_be_open = {"graph.pb", "graph.pbtxt", "saved_model"} & set(files)
        shapes = shape_options(path.with_name("inputs.npz")) if may_be_open else []
        programs += [Program(path.parent, file, options, shapes) for file in files]
    return programs


def has_branches(program: Program, shardmill: str) -> bool:
    with tempfile.TemporaryDirectory() as dump:
        program.report([shardmill, "plan"], *program.shapes, "--dump", dump, "--json", "-")
        return " conditional" in max(Path(dump).iterdir()).read_text()


def judge(program: Program, shardmill: str, launch: list[str]) -> str:
    name = program.folder / program.file
    try:
        summary = program.report([shardmill, "plan"], *program.shapes, "--json", "-")["summary"]
        run = [*launch, shardmill, "run"]
        stats = program.report(run, "--inputs", "inputs.npz", "--stats", "-")
    except subprocess.CalledProcessError as failure:
        print(f"{name}: {failure.stderr.strip()}", flush=True)
        return WRONG
    planned, counted = summary["bytes_sent_per_device"], stats["bytes_sent_per_device"]
    if planned == counted:
        return EQUAL
    if not summary["counts_known"] or (counted < planned and has_branches(program, shardmill)):
        return EXCUSED
    print(f"{name}: planned {planned} bytes, but counted {counted}", flush=True)
    return WRONG


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--shardmill", type=Path, default=Path("build/shardmill"))
    parser.add_argument("--forms", default="*", help="a pattern for the programs' file names")
    parser.add_argument("--launch", default="", help="such as 'mpirun -n 2'; default: one process")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    args = parser.parse_args()
    programs = find_programs(args.folders, args.forms)
    if not programs:
        parser.error("there is no runnable case")
    shardmill, launch = str(args.shardmill.resolve()), shlex.split(args.launch)
    with ThreadPoolExecutor(args.jobs) as pool:
        verdicts = Counter(pool.map(lambda program: judge(program, shardmill, launch), programs))
    print(", ".join(f"{verdicts[verdict]} {verdict}" for verdict in (EQUAL, EXCUSED, WRONG)))
    return 1 if verdicts[WRONG] else 0


if __name__ == "__main__":
    sys.exit(main())
