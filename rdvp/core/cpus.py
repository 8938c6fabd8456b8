"""Counts the CPUs that this process may use, which in a container or a job is not the host's."""

import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Final

_CGROUP_ROOT: Final = Path("/sys/fs/cgroup")
_CGROUP_MEMBERSHIP: Final = Path("/proc/self/cgroup")


def count_available_cpus() -> int:
    """Returns the size of the CPU affinity mask, capped by the cgroup's CPU quota."""
    return min([os.process_cpu_count() or 1, *map(math.ceil, _read_cpu_quotas())])


def _read_cpu_quotas() -> Iterator[float]:
    """Yields the quota, in CPUs, of this process's cgroup and of each ancestor that has one."""
    for line in _read_optional_file(_CGROUP_MEMBERSHIP).splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers:  # cgroup v2
            mount, file_names = _CGROUP_ROOT, ["cpu.max"]
        elif "cpu" in controllers.split(","):
            mount, file_names = _CGROUP_ROOT / "cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        relative_path = Path(group.lstrip("/"))
        for ancestor in (relative_path, *relative_path.parents):
            contents = (_read_optional_file(mount / ancestor / name) for name in file_names)
            match " ".join(contents).split():
                case [quota, period] if quota.isdigit():  # No limit is `max` or -1.
                    yield int(quota) / int(period)


def _read_optional_file(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
