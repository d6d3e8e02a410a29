"""What all the benchmarks share: running commands, naming the CPU, and writing results."""

import json
import os
import re
import signal
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

FORMAT_VERSION = 1
GRACE_SECONDS = 5
SHOWN_LINES = 8

Json = dict[str, Any]


class Failure(Exception):
    """Something that the user can put right. Its text is the whole message."""


def stop(process: subprocess.Popen[str]) -> None:
    """Gives a launcher time to end its ranks on other hosts, and then ends whatever is left."""
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGTERM)
        with suppress(subprocess.TimeoutExpired):
            process.wait(GRACE_SECONDS)
        os.killpg(process.pid, signal.SIGKILL)


def complaint(output: str) -> str:
    """shardmill's own message, without the launcher's banner; or else the first thing said."""
    lines = [line for line in output.splitlines() if line.strip("- ")]
    own = [line for line in lines if re.match("shardmill: (?!warning)", line)]
    return "\n".join(own[:1] or lines[:SHOWN_LINES])


def output_of(command: Sequence[str], timeout: float | None = None) -> str:
    """Runs a command, and gives both of its streams."""
    try:
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            start_new_session=True,
        )
    except OSError as error:
        raise Failure(f"cannot start {command[0]}: {error.strerror}") from error
    with process:
        try:
            output, _ = process.communicate(timeout=timeout)
        except subprocess.TimeoutExpired as error:
            stop(process)
            raise Failure(f"not finished after {timeout:g} s; see --timeout") from error
        except KeyboardInterrupt:
            stop(process)
            raise
    if process.returncode != 0:
        said = complaint(output) or "no message"
        raise Failure(f"{Path(command[0]).name} ended with status {process.returncode}: {said}")
    return output


def cpu_name(launcher: Sequence[str] = (), timeout: float | None = None) -> str:
    """Each kind of processor where `launcher` starts its ranks, or else here."""
    text = output_of([*launcher, "env", "LC_ALL=C", "lscpu"], timeout)
    names = re.findall(r"(?<!BIOS )Model name: +(.*\S)", text)
    return " and ".join(sorted(set(names))) or "an unnamed CPU"


def save(path: Path, benchmark: str, cpu: str, results: Json) -> None:
    """Replaces the file in one step, so that it is whole whenever the benchmark is stopped."""
    report = {"format_version": FORMAT_VERSION, "benchmark": benchmark, "cpu": cpu, **results}
    draft = path.with_name(f"{path.name}.part")
    draft.write_text(json.dumps(report, indent=2) + "\n")
    draft.replace(path)
