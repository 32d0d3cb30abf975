"""Control groups, on folders laid out as the kernel lays them out."""

import math
import os

import pytest
from echocast import Reservoir, build_info
from echocast._base import quotas

V1_UNLIMITED = 9223372036854771712


@pytest.fixture
def container(tmp_path, monkeypatch):
    def lay_out(groups, mounts, files):
        """`mounts` holds the root, folder, type and options of each."""
        lines = ["22 1 8:1 / / rw,relatime shared:1 - ext4 /dev/sda1 rw"]
        for root, folder, kind, options in mounts:
            point = str(tmp_path / folder).replace("\\", r"\134").replace(" ", r"\040")
            lines.append(f"30 22 0:26 {root} {point} rw shared:4 master:2 - {kind} none {options}")
        for name, text in (files | {"cgroup": groups, "mountinfo": "\n".join(lines)}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    monkeypatch.setattr(quotas, "PROC", tmp_path)
    quotas.cores.cache_clear()
    yield lay_out
    quotas.cores.cache_clear()


V2 = [("/", "v2", "cgroup2", "rw,nsdelegate")]


@pytest.mark.parametrize(
    ("text", "cores"),
    [
        ("200000 100000", 2),
        ("150000 100000", 2),
        ("1000 100000", 1),
        ("150000 50000", 3),
        ("max 100000", None),
        ("100000 0", None),
        ("", None),
    ],
)
def test_a_v2_quota(container, text, cores):
    container("0::/", V2, {"v2/cpu.max": text, "v2/memory.max": "max"})
    assert (quotas.cores(), quotas.memory()) == (cores, math.inf)


def test_the_tightest_of_a_group_and_its_parents(container):
    files = {
        "v2/pods/cpu.max": "300000 100000",
        "v2/pods/memory.max": 9000,
        "v2/pods/a:b/cpu.max": "max 100000",
        "v2/pods/a:b/job/cpu.max": "800000 100000",
        "v2/pods/a:b/job/memory.max": 4000,
        "v2/pods/other/cpu.max": "100000 100000",
        "v2/pods/a:b/job/child/memory.max": 1000,
    }
    container("0::/pods/a:b/job", V2, files)
    assert (quotas.cores(), quotas.memory()) == (3, 4000)


def test_v1_beside_v2(container):
    mounts = [
        ("/", "cpuset", "cgroup", "rw,cpuset"),
        ("/", "cpu,cpuacct", "cgroup", "rw,cpu,cpuacct"),
        ("/", "my memory", "cgroup", "rw,memory"),
        *V2,
    ]
    files = {
        "cpu,cpuacct/cpu.cfs_quota_us": -1,
        "cpu,cpuacct/cpu.cfs_period_us": 100_000,
        "cpu,cpuacct/job/cpu.cfs_quota_us": 400_000,
        "cpu,cpuacct/job/cpu.cfs_period_us": 100_000,
        "my memory/batch/memory.limit_in_bytes": 5000,
        "my memory/batch/7/memory.limit_in_bytes": V1_UNLIMITED,
    }
    container("4:memory:/batch/7\n3:cpu,cpuacct:/job\n2:cpuset:/\n0::/", mounts, files)
    assert (quotas.cores(), quotas.memory()) == (4, 5000)


@pytest.mark.parametrize(
    ("root", "group", "limit"),
    [
        ("/docker/abc", "/docker/abc", 7000),
        ("/docker/abc", "/docker/abc/job", 3000),
        ("/docker/abc", "/docker/abcd", math.inf),
        ("/", "/../other", math.inf),
    ],
)
def test_a_mount_that_shows_part_of_the_hierarchy(container, root, group, limit):
    files = {"v1/memory.limit_in_bytes": 7000, "v1/job/memory.limit_in_bytes": 3000}
    container(f"4:memory:{group}", [(root, "v1", "cgroup", "rw,memory")], files)
    assert quotas.memory() == limit


@pytest.mark.usefixtures("container")
def test_a_system_without_control_groups():
    assert (quotas.cores(), quotas.memory()) == (None, math.inf)


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="only Linux has control groups")
@pytest.mark.parametrize(("quota", "cores"), [(300_000, 3), (6_400_000, 16)])
def test_threads_and_refusals_follow_the_quota(container, monkeypatch, quota, cores):
    container("0::/", V2, {"v2/cpu.max": f"{quota} 100000", "v2/memory.max": 200_000_000})
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(16)))
    assert build_info()["cores"] == cores
    with pytest.raises(ValueError, match=r"can have 0\.2 GB"):
        Reservoir(1000).run([0.0] * 25_000)


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="only Linux has control groups")
def test_what_the_process_holds_counts_against_the_quota(container):
    pages = 900_000_000 // os.sysconf("SC_PAGE_SIZE")
    container("0::/", V2, {"v2/memory.max": 10**9, "statm": f"{9 * pages} {pages} 0 1 0 1 0"})
    with pytest.raises(ValueError, match=r"needs 0\.2 GB, and this process can have 0\.1 GB more"):
        Reservoir(1000).run([0.0] * 25_000)
