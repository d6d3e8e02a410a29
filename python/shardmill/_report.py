"""The report of `shardmill plan`, for a function."""

import dataclasses
import html
import json
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from shardmill._command import run_command
from shardmill._export import export

PROGRAM = "program.mlir"


@dataclasses.dataclass(frozen=True, repr=False)
class Report:
    """A plan's report. It prints as text, and a notebook shows its page."""

    text: str
    html: str
    json: dict[str, Any]  # docs/plan.schema.json describes each key

    @property
    def summary(self) -> dict[str, Any]:
        """The figures for one step on the worst device. All are modelled."""
        return self.json["summary"]

    def __repr__(self) -> str:
        return self.text

    def _repr_html_(self) -> str:
        """The page has its own styles and scripts, so it gets a frame of its own."""
        return (
            f'<iframe sandbox="allow-scripts" srcdoc="{html.escape(self.html)}" '
            'style="width: 100%; height: 80vh; border: 0"></iframe>'
        )


def plan_options(
    devices: int | None, machine: str | Path | None, max_memory: int | str | None
) -> list[str]:
    """The command's options. It runs in another folder, so a machine's file gets its whole path."""
    if machine is not None and Path(machine).is_file():
        machine = Path(machine).resolve()
    options = {"--devices": devices, "--machine": machine, "--max-memory": max_memory}
    return [f"{name}={value}" for name, value in options.items() if value is not None]


def plan_in(folder: Path, options: Sequence[str]) -> Report:
    """Plans the file PROGRAM of a scratch folder."""
    files = "--json", "plan.json", "--html", "plan.html"
    text = run_command("plan", PROGRAM, *options, *files, folder=folder)
    page = (folder / "plan.html").read_text(encoding="utf-8")
    return Report(text, page, json.loads((folder / "plan.json").read_bytes()))


def plan(
    function: Callable[..., Any],
    *arguments: Any,
    mesh: Mapping[str, int] | None = None,
    specs: Sequence[Any] | None = None,
    devices: int | None = None,
    machine: str | Path | None = None,
    max_memory: int | str | None = None,
    options: Sequence[str] = (),
) -> Report:
    """Plans `function(*arguments)`, with no devices and no data.

    `mesh` and `specs` are as for `export`. The others are the options of `shardmill plan`, and
    `options` takes any more of them. With `devices` and no shardings, shardmill searches for some.
    """
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        export(function, arguments, folder / PROGRAM, mesh=mesh, specs=specs)
        return plan_in(folder, [*plan_options(devices, machine, max_memory), *options])
