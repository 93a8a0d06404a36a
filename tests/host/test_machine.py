"""CPU quotas and memory limits, from sample cgroup files."""

import math
import os

import pytest

from steepest._backend.machine import cpu_quota, memory, usable_cpus
from tests.host.child import linux_only, run


def machine(root, cgroup, files):
    paths = {"proc/self/cgroup": cgroup} | {f"sys/fs/cgroup/{k}": v for k, v in files.items()}
    for name, text in paths.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text + "\n")
    return str(root)


def version_1(folder, quota):
    return {f"{folder}/cpu.cfs_quota_us": str(quota), f"{folder}/cpu.cfs_period_us": "100000"}


QUOTAS = {
    "container": ("0::/", {"cpu.max": "150000 100000"}, 1.5),
    "half a CPU": ("0::/", {"cpu.max": "50000 100000"}, 0.5),
    "unlimited": ("0::/", {"cpu.max": "max 100000"}, math.inf),
    "a tighter parent": (
        "0::/pods/one",
        {"pods/cpu.max": "200000 100000", "pods/one/cpu.max": "400000 100000"},
        2,
    ),
    "a sibling's quota": ("0::/pods/one", {"pods/two/cpu.max": "100000 100000"}, math.inf),
    "version 1": ("5:memory:/x\n4:cpu,cpuacct:/job", version_1("cpu/job", 300000), 3),
    "version 1, mounted at the group": ("4:cpuacct,cpu:/docker/a1", version_1("cpu", 200000), 2),
    "version 1, unlimited": ("4:cpu,cpuacct:/", version_1("cpu", -1), math.inf),
    "only a cpuset": ("3:cpuset:/", version_1("cpu", 100000), math.inf),
    "a damaged quota": ("0::/", {"cpu.max": "100000 0"}, math.inf),
    "a damaged list": ("nonsense", {}, math.inf),
}


@pytest.mark.parametrize(("cgroup", "files", "quota"), QUOTAS.values(), ids=QUOTAS)
def test_cpu_quota(tmp_path, monkeypatch, cgroup, files, quota):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(64), raising=False)
    root = machine(tmp_path, cgroup, files)
    assert cpu_quota(root) == quota
    assert usable_cpus(root) == math.ceil(min(quota, 64))


def test_no_cgroups(tmp_path):
    assert cpu_quota(str(tmp_path)) == math.inf
    assert memory(str(tmp_path)) > 1e8


@pytest.mark.parametrize(
    ("cgroup", "files"),
    [
        ("0::/job", {"memory.max": "5000000", "job/memory.max": "max"}),
        ("5:memory:/job", {"memory/job/memory.limit_in_bytes": "5000000"}),
    ],
)
def test_memory_limit(tmp_path, cgroup, files):
    assert memory(machine(tmp_path, cgroup, files)) == 5_000_000


@linux_only
def test_affinity_limits_the_threads():
    pin = "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])"
    assert run(pin, "import steepest; print(steepest.backend_info().threads)") == "1"
