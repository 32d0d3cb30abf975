"""The CPU and memory limits that Linux control groups, v1 or v2, put on this process."""

import functools
import math
import os
import re
from pathlib import Path, PurePosixPath

PROC = Path("/proc/self")


@functools.cache
def cores() -> int | None:
    """The CPU quota in cores, rounded up. It is read once, as small calls ask for it."""
    shares = []
    for folder in _folders("cpu"):
        # v2 has "quota period" in one file. No quota is "max" in v2 and -1 in v1.
        fields = _read(folder / "cpu.max").split() or [
            _read(folder / "cpu.cfs_quota_us"),
            _read(folder / "cpu.cfs_period_us"),
        ]
        if len(fields) == 2 and all(map(_is_positive, fields)):
            shares.append(math.ceil(int(fields[0]) / int(fields[1])))
    return min(shares, default=None)


def memory() -> float:
    """The memory limit in bytes. No limit is "max" in v2, and a number near 2**63 in v1."""
    limits = [
        _read(folder / "memory.max") or _read(folder / "memory.limit_in_bytes")
        for folder in _folders("memory")
    ]
    return min((int(limit) for limit in limits if _is_positive(limit)), default=math.inf)


def pages_in_use() -> tuple[int, int]:
    """The pages that this process has mapped, and those that it holds and no file backs."""
    mapped, resident, shared = map(int, (_read(PROC / "statm") or "0 0 0").split()[:3])
    return mapped, resident - shared


def _folders(controller: str) -> list[Path]:
    """The folder of this process's group and those of its parents, whose limits apply too."""
    groups = {}
    for line in _read(PROC / "cgroup").splitlines():
        # hierarchy:controllers:path, where v2 lists no controllers.
        controllers, _, path = line.partition(":")[2].partition(":")
        if not controllers:
            groups["cgroup2"] = PurePosixPath(path)
        elif controller in controllers.split(","):
            groups["cgroup"] = PurePosixPath(path)
    folders = []
    for line in _read(PROC / "mountinfo").splitlines():
        # id parent device root mount-point options [tags] - type source controllers
        mount, _, filesystem = line.partition(" - ")
        kind, *rest = filesystem.split(" ")
        if kind not in groups or (kind == "cgroup" and controller not in rest[-1].split(",")):
            continue
        root, mount_point = map(_unescape, mount.split(" ")[3:5])
        # A container's mount shows only the groups from `root` down.
        if groups[kind].is_relative_to(root):
            own = groups[kind].relative_to(root)
            if ".." not in own.parts:
                folders += [Path(mount_point, group) for group in (own, *own.parents)]
    return folders


def _unescape(path: str) -> str:
    """mountinfo writes spaces and backslashes in octal."""
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), path)


def _is_positive(text: str) -> bool:
    return text.isdecimal() and int(text) > 0


def _read(file: Path) -> str:
    try:
        return os.fsdecode(file.read_bytes()).strip()
    except OSError:
        return ""
