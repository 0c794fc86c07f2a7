"""The CPU and memory limits of this process, and process-wide configuration."""

from __future__ import annotations

import math
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

_FALLBACK_MEMORY_BYTES = 8 << 30
_PROC_CGROUP_PATH = "/proc/self/cgroup"  # Lists the cgroups of this process.
_CGROUP_ROOT = "/sys/fs/cgroup"  # The mount point of the cgroup file system.

# Parameter numbers for glibc's mallopt(), and their values.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_M_ARENA_MAX = -8
_TRIM_THRESHOLD_BYTES = 1 << 28
_MMAP_THRESHOLD_BYTES = 1 << 25
# Below the mmap threshold, so that the range stays in the heap after it is freed.
_HUGE_PAGE_HEAP_BYTES = 31 << 20
_MADV_HUGEPAGE = 14


def get_core_count() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, math.ceil(min(cores or 1, _get_cpu_quota())))


def get_memory_limit() -> int:
    """Return the physical memory or the cgroup limit in bytes, whichever is lower."""
    physical_bytes = _FALLBACK_MEMORY_BYTES
    with suppress(AttributeError, ValueError, OSError):
        physical_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    limits = [
        *_read_cgroup_limits("", "memory.max"),
        *_read_cgroup_limits("memory", "memory.limit_in_bytes"),
    ]
    return min([physical_bytes, *(limit for (limit,) in limits)])


@cache
def _get_cpu_quota() -> float:
    """Return the cgroup CPU quota in cores, or infinity if there is none."""
    limits = [
        *_read_cgroup_limits("", "cpu.max"),
        *_read_cgroup_limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us"),
    ]
    return min((quota / period for quota, period in limits if quota > 0), default=math.inf)


def _read_cgroup_limits(controller: str, *file_names: str) -> Iterator[list[int]]:
    """Yield the integers in `file_names` for this process's cgroup, and then for each ancestor.

    `controller` is a cgroup v1 controller name, or "" for cgroup v2.
    """
    with suppress(OSError):
        for line in Path(_PROC_CGROUP_PATH).read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controller in controllers.split(","):
                cgroup = Path(path.lstrip("/"))
                for relative_path in (cgroup, *cgroup.parents):
                    directory = Path(_CGROUP_ROOT, controller, relative_path)
                    with suppress(OSError, ValueError):  # The value "max" means unlimited.
                        texts = [(directory / name).read_text() for name in file_names]
                        yield [int(field) for text in texts for field in text.split()]


def configure_process() -> None:
    """Change process-wide settings. Only for the command and its workers, never library calls."""
    # The matrix products are too small for BLAS threads, which start slowly and then busy-wait.
    for variable in ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ.setdefault(variable, "1")
    warnings.simplefilter("ignore")  # Relevant decoder warnings are reported as notes.
    _configure_malloc()
    from PIL import Image

    Image.MAX_IMAGE_PIXELS = None  # --max-pixels is the limit.


def _configure_malloc() -> None:
    """Avoid page faults, which would take a quarter of a job's time.

    glibc then keeps freed arrays, in one heap for all threads, whose start has huge pages.
    """
    if sys.platform == "linux":
        import ctypes  # numpy loads it anyway.

        libc = ctypes.CDLL(None)
        with suppress(AttributeError):
            libc.mallopt(_M_TRIM_THRESHOLD, _TRIM_THRESHOLD_BYTES)
            libc.mallopt(_M_MMAP_THRESHOLD, _MMAP_THRESHOLD_BYTES)
            libc.mallopt(_M_ARENA_MAX, 1)
            libc.malloc.restype = ctypes.c_size_t
            address = libc.malloc(_HUGE_PAGE_HEAP_BYTES)
            page_address = address - address % os.sysconf("SC_PAGE_SIZE")
            libc.madvise(ctypes.c_void_p(page_address), _HUGE_PAGE_HEAP_BYTES, _MADV_HUGEPAGE)
            libc.free(ctypes.c_void_p(address))
