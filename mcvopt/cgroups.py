"""The limits that Linux control groups put on this process, as containers and SLURM set them."""

from collections.abc import Iterator
from pathlib import Path

MOUNT = Path("/sys/fs/cgroup")
MEMBERSHIP = Path("/proc/self/cgroup")


def core_limits() -> Iterator[float]:
    """Each quota of processor time, in cores."""
    for folder in _groups("cpu"):
        match _numbers(folder, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"):
            case [quota, period]:
                yield quota / period


def memory_limits() -> Iterator[int]:
    """Each limit on memory, in bytes."""
    for folder in _groups("memory"):
        yield from _numbers(folder, "memory.max", "memory.high", "memory.limit_in_bytes")


def _groups(controller: str) -> Iterator[Path]:
    """This process's group and all above it, since a limit on any of them applies."""
    for line in _read(MEMBERSHIP).splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or controller in controllers.split(","):  # version 2, or version 1
            top, below = MOUNT / (controllers and controller), Path(group.lstrip("/"))
            yield from (top / part for part in (below, *below.parents))


def _numbers(folder: Path, *names: str) -> list[int]:
    """The numbers in some files. The words for no limit, max and -1, are left out."""
    return [int(word) for name in names for word in _read(folder / name).split() if word.isdigit()]


def _read(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
