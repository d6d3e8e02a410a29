"""Checks that each file includes only files of its own layer or a lower one, and that no folder has
too many files side by side.

Usage: tests/layers.py, from the project's root. docs/dev/architecture.md describes the layers.
"""

import re
import sys
from collections import Counter
from pathlib import Path

# A file includes only files of its own layer or an earlier one. It belongs to the longest match.
LAYERS = [
    "src/api/shardmill_plugin.h",  # the interface to users' host ops, which needs nothing else
    "src/base/",
    "sharding/",
    "src/ir/",
    "src/formats/",
    "partition/",
    "collectives/world/",
    "collectives/channel/",
    "exec/runtime/",
    "exec/codegen/",
    "exec/kernels/",
    "exec/host/",
    "exec/run/",
    "exec/bind/",
    "exec/",
    "exec/calibrate/",
    "src/report/",
    "src/job/",
    "src/api/",
    "src/pjrt/",
    "src/cli/",
]
MAX_FILES = 24


def layer_of(path: Path) -> int:
    return LAYERS.index(max((each for each in LAYERS if str(path).startswith(each)), key=len))


def includes(path: Path) -> list[Path]:
    names = re.findall(r'^#include "(.+)"', path.read_text(), re.MULTILINE)
    return [place for name in names for place in (Path(name), "src" / Path(name)) if place.exists()]


def files_in(*folders: str) -> list[Path]:
    return sorted(
        p for f in folders for p in Path(f).rglob("*") if p.suffix in (".c", ".h", ".inc")
    )


def main() -> None:
    sources = files_in("src", "sharding", "partition", "collectives", "exec")
    faults = [
        f"{path} includes {used}, which is in a higher layer"
        for path in sources
        for used in includes(path)
        if layer_of(used) > layer_of(path)
    ]
    sizes = Counter(path.parent for path in sources + files_in("tests", "bench"))
    faults += [f"{f} has {n} files; at most {MAX_FILES}" for f, n in sizes.items() if n > MAX_FILES]
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
