"""The number of processor cores that this process may use."""

import functools
import os


@functools.cache
def _count_physical_cores() -> int:
    from joblib import cpu_count  # slow to import, and single-threaded jobs never need it

    return int(cpu_count(only_physical_cores=True))


def count_available_cores() -> int:
    """Return the physical core count, limited by affinity, quotas and ``OMP_NUM_THREADS``."""
    limits = [_count_physical_cores()]
    if hasattr(os, "sched_getaffinity"):
        limits.append(len(os.sched_getaffinity(0)))
    # joblib sets this variable in its worker processes.
    requested_count = os.environ.get("OMP_NUM_THREADS", "").split(",")[0]
    if requested_count.isdigit() and int(requested_count):
        limits.append(int(requested_count))
    return min(limits)
