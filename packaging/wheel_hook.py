"""Builds the plugin and the command for a wheel, against this system's MPI and other libraries.

The Makefile's variables, such as MPI=mpich and CC, are taken from the environment.
"""

import os
import subprocess
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class Hook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            raise RuntimeError(
                "in a checkout, use `make python-package` and PYTHONPATH=build/python"
            )
        build = os.environ.get("BUILD", "build/wheel")
        jobs = f"--jobs={len(os.sched_getaffinity(0))}"
        subprocess.run(
            ["make", jobs, f"BUILD={build}", "python-package"],
            cwd=self.root,
            env={"CFLAGS": "-O2", **os.environ},
            check=True,
        )
        package = Path(self.root, build, "python", "shardmill")
        for name in "libshardmill_pjrt.so", "bin/shardmill":
            build_data["force_include"][str(package / name)] = f"shardmill/{name}"
        build_data["shared_scripts"][str(Path(self.root, build, "shardmill"))] = "shardmill"
        build_data["pure_python"] = False
        build_data["tag"] = "py3-none-" + sysconfig.get_platform().replace("-", "_")
