"""Runs the command that the package brings."""

import subprocess
from pathlib import Path

COMMAND = Path(__file__).with_name("bin") / "shardmill"


def run_command(*words: object, folder: str | Path) -> str:
    """Gives what the command prints, or raises its message."""
    done = subprocess.run(
        [COMMAND, *map(str, words)], cwd=folder, capture_output=True, text=True, errors="replace"
    )
    if done.returncode:
        raise RuntimeError(done.stderr.strip() or f"shardmill ended with status {done.returncode}")
    return done.stdout
