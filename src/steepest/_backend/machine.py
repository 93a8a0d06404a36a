"""How many processors and how much memory this process may use."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache


def usable_cpus(root: str = "/") -> int:
    """The affinity mask's size, capped by any cgroup quota."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, math.ceil(min(cpus, cpu_quota(root))))


def cpu_quota(root: str = "/") -> float:
    """The tightest quota, in CPUs, on this process's cgroup and its ancestors."""
    quotas = [math.inf]
    for folder in _cgroups(root, "cpu"):
        version_1 = _numbers(folder, "cpu.cfs_quota_us") + _numbers(folder, "cpu.cfs_period_us")
        match _numbers(folder, "cpu.max") or version_1:
            case [quota, period] if quota > 0 and period > 0:
                quotas.append(quota / period)
    return min(quotas)


@cache
def memory(root: str = "/") -> float:
    """Bytes of physical memory, capped by any cgroup limit.

    Infinite on Windows, which refuses an allocation that it cannot back.
    """
    limits = [math.inf]
    if hasattr(os, "sysconf"):
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    for folder in _cgroups(root, "memory"):
        limits += _numbers(folder, "memory.max") + _numbers(folder, "memory.limit_in_bytes")
    return min(limits)


def _cgroups(root: str, controller: str) -> Iterator[str]:
    with suppress(OSError, ValueError), open(os.path.join(root, "proc/self/cgroup")) as file:
        for line in file:
            _, controllers, path = line.strip().split(":", 2)
            if not controllers or controller in controllers.split(","):
                # Version 2 lists no controllers. Version 1 has a folder, or a link, for each.
                mount = os.path.join(root, "sys/fs/cgroup", controller if controllers else "")
                names = path.split("/")[1:]
                for depth in range(len(names) + 1):
                    yield os.path.join(mount, *names[:depth])


def _numbers(folder: str, name: str) -> list[int]:
    """The file's numbers; none if it is absent or says "max"."""
    with suppress(OSError, ValueError), open(os.path.join(folder, name)) as file:
        return [int(word) for word in file.read().split()]
    return []
