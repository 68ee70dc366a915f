"""Makes the calling process a part of a job, as `gpu-lease enter` does for its command."""

from __future__ import annotations

import contextlib
import ctypes
import json
import os
import resource
import socket
from typing import Any

from gpu_lease_kernel.lease import Refused

RLIMIT_LOCKS = 10


def check_cuda_is_unused() -> None:
    """CUDA reads its mask once. Before cuInit this call fails, and initialises nothing."""
    with contextlib.suppress(OSError):
        driver = ctypes.CDLL("libcuda.so.1", mode=os.RTLD_NOLOAD | os.RTLD_LAZY)
        if driver.cuDeviceGetCount(ctypes.byref(ctypes.c_int())) == 0:
            raise Refused(
                "a start-up file has used CUDA before the lease; take that out of IPython's"
                " start-up files, and restart the kernel"
            )


def _cores(text: str) -> set[int]:
    ranges = [[int(end) for end in part.split("-")] for part in text.split(",") if part]
    return {core for ends in ranges for core in range(ends[0], ends[-1] + 1)}


def join(grant: dict[str, Any]) -> None:
    try:
        with socket.socket(socket.AF_UNIX) as daemon:
            daemon.settimeout(45)
            daemon.connect(grant["socket"])
            daemon.sendall(json.dumps({"action": "enter", "job": grant["job"]}).encode() + b"\n")
            with daemon.makefile("rb") as lines:
                answer = json.loads(lines.readline())
    except (OSError, ValueError) as error:
        raise Refused(f"the daemon did not answer ({error}); run the cell again") from None
    if "error" in answer:
        raise Refused(answer["error"])
    # Without a cgroup, the daemon knows a job's processes by this mark.
    with contextlib.suppress(ValueError):
        resource.setrlimit(RLIMIT_LOCKS, (answer["mark"], resource.getrlimit(RLIMIT_LOCKS)[1]))
    for thread in os.listdir("/proc/self/task") if answer["cores"] else []:
        with contextlib.suppress(OSError):
            os.sched_setaffinity(int(thread), _cores(answer["cores"]))
    for name, value in grant["variables"].items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
