"""Reads hostfiles as Open MPI, MPICH, PBS and Slurm write them, and places ranks on their hosts."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from results import Failure

SLOT_KEYS = ("slots", "cpu", "count")
LIMIT_KEYS = ("max_slots", "max-slots", "slots_max", "slots-max")
SSH_KEYS = ("port", "username", "user-name", "user_name")
HOST = re.compile(r"(?P<name>([\w.-]+@)?\w[\w.-]*)(:(?P<slots>[^:]*))?", re.ASCII)


@dataclass(frozen=True)
class Host:
    name: str
    slots: int
    ssh_settings: tuple[str, ...] = ()


def slot_count(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise ValueError(f"'{text}' is not a number of slots")
    return int(text)


def parse_host(line: str) -> Host:
    first, *words = re.sub(r"\s*([=:])\s*", r"\1", line).split()
    host = HOST.fullmatch(first)
    if not host:
        raise ValueError(f"'{first}' is not a host name; write one host on each line")
    slots = None if host["slots"] is None else slot_count(host["slots"])
    limit, ssh_settings = None, []
    for word in words:
        key, _, value = word.partition("=")
        if key in SLOT_KEYS:
            slots = slot_count(value)
        elif key in LIMIT_KEYS:
            limit = slot_count(value)
        elif key in SSH_KEYS:
            ssh_settings.append(word)
        else:
            raise ValueError(f"cannot understand '{word}'; write HOST, HOST slots=N or HOST:N")
    return Host(host["name"], slots or limit or 1, tuple(ssh_settings))


def read_hostfile(path: Path) -> list[Host]:
    """A line without a count is one slot, and the lines of one host add up."""
    try:
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise Failure(f"{path}: {error.strerror}") from error
    hosts: dict[str, Host] = {}
    for number, line in enumerate(text.splitlines(), 1):
        if not (line := re.split("#|//", line)[0].strip()):
            continue
        try:
            host = parse_host(line)
        except ValueError as error:
            raise Failure(f"{path}:{number}: {error}") from error
        if earlier := hosts.get(host.name):
            host = replace(earlier, slots=earlier.slots + host.slots)
        hosts[host.name] = host
    if not hosts:
        raise Failure(f"{path}: it names no hosts")
    return list(hosts.values())


def place(hosts: list[Host], ranks: int) -> list[Host]:
    """Fills one host after another. Gives those in use, each with as many slots as it has ranks."""
    used = []
    for host in hosts:
        if ranks > 0:
            used.append(replace(host, slots=min(host.slots, ranks)))
            ranks -= host.slots
    return used
