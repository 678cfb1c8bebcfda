"""The count of cores by which all of idxmap's threads go."""

import os
import sys
from functools import cache


def _words_in(name: str) -> list[str]:
    with open(f"/sys/fs/cgroup/{name}") as file:
        return file.read().split()


@cache
def _cores_in_quota() -> int:
    """How many cores a Linux container may keep busy, in either version of cgroups."""
    for names in ["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]:
        try:
            quota, period = [int(word) for name in names for word in _words_in(name)]
        except (OSError, ValueError):  # There is no such file, or the quota is "max".
            continue
        if quota > 0:
            return max(quota // period, 1)
    return sys.maxsize


def usable_cores() -> int:
    """Heeds the process's affinity, a container's quota and OMP_NUM_THREADS."""
    worker_info = getattr(sys.modules.get("torch.utils.data"), "get_worker_info", None)
    if worker_info and worker_info() is not None:
        return 1  # The other workers of the DataLoader have the other cores.
    if hasattr(os, "sched_getaffinity"):
        cores = min(len(os.sched_getaffinity(0)), _cores_in_quota())
    else:
        cores = os.cpu_count() or 1
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if limit.isdecimal() and int(limit) > 0:
        return min(cores, int(limit))
    return cores
