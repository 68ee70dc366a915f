from __future__ import annotations

import contextlib
import ctypes
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from gpu_lease._program import CudaInitialized, ask, failure, flags, program, seconds

# The job that holds the lease. It ends at a line from this process, or at this process's end.
HOLDER = ["sh", "-c", '"$0" ids --json | tr -d "\\n"; echo; read -r _; true']


@dataclass(frozen=True)
class Lease:
    id: int
    indices: list[int]
    """The host's. To CUDA they are 0 to n-1."""
    uuids: list[str]


def _cuda_is_initialized() -> bool:
    torch = sys.modules.get("torch")
    if torch is not None and hasattr(torch, "cuda") and torch.cuda.is_initialized():
        return True
    try:
        driver = ctypes.CDLL("libcuda.so.1", mode=os.RTLD_NOLOAD | os.RTLD_LAZY)
    except OSError:
        return False
    # Before cuInit this fails, and initialises nothing.
    return bool(driver.cuDeviceGetCount(ctypes.byref(ctypes.c_int())) == 0)


def _variables(lease: Lease, amd: bool) -> dict[str, str | None]:
    indices = ",".join(map(str, lease.indices))
    if amd:
        local = ",".join(map(str, range(len(lease.indices))))
        return {
            "ROCR_VISIBLE_DEVICES": indices,
            "HIP_VISIBLE_DEVICES": local,
            "CUDA_VISIBLE_DEVICES": None,
        }
    # Some frameworks cannot read UUIDs, so numbers are used wherever they are sure to be right.
    machine = ask("status")
    renumbered = machine["lock"] or any(
        gpu["mig"]
        or gpu["state"] == "failed"
        or (os.path.exists(gpu["path"]) and not os.access(gpu["path"], os.R_OK))
        for gpu in machine["gpus"]
    )
    return {
        "CUDA_VISIBLE_DEVICES": ",".join(lease.uuids) if renumbered else indices,
        "CUDA_DEVICE_ORDER": "PCI_BUS_ID",
    }


def _set(variables: dict[str, str | None]) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


@contextlib.contextmanager
def acquire(
    count: int | None = None,
    *,
    wait: bool = False,
    timeout: float | None = None,
    ids: Sequence[int | str] | None = None,
    memory: str | float | None = None,
    model: str | None = None,
    time: str | float | None = None,
    name: str | None = None,
) -> Iterator[Lease]:
    """Holds GPUs for this process, until the block or the process ends.

    Raises Busy if they are taken, unless it is to `wait`, for at most `timeout` seconds.
    """
    if _cuda_is_initialized():
        raise CudaInitialized(
            "CUDA is already initialised in this process, so it would ignore the lease; "
            "restart the kernel, and call acquire before anything uses a GPU"
        )
    options = flags(
        count=count,
        wait=wait,
        wait_timeout=seconds(timeout),
        ids=None if ids is None else list(ids),
        memory=memory,
        model=model,
        time=time,
    )
    options += flags(name=name or f"python, pid {os.getpid()}")
    # In a session of its own, so that interrupting a notebook's cell does not end the lease.
    with tempfile.TemporaryFile() as messages, subprocess.Popen(
        [program(), "run", *options, "--", *HOLDER, program()],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=messages,
        start_new_session=True,
    ) as holder:
        try:
            granted = holder.stdout.readline() if holder.stdout else b""
        except BaseException:
            holder.terminate()
            raise
        if not granted:
            exit_status = holder.wait()
            messages.seek(0)
            raise failure(
                exit_status, messages.read().decode(errors="replace").strip().rpartition("\n")[2]
            )
        own = json.loads(granted)
        lease = Lease(
            own["job"], [gpu["index"] for gpu in own["gpus"]], [gpu["uuid"] for gpu in own["gpus"]]
        )
        variables = _variables(lease, amd="/renderD" in own["gpus"][0]["path"])
        before = {variable: os.environ.get(variable) for variable in variables}
        _set(variables)
        try:
            yield lease
        finally:
            _set(before)
            if holder.stdin:
                # A forked worker may hold the pipe open, so its end is not waited for.
                with contextlib.suppress(OSError):
                    os.write(holder.stdin.fileno(), b"\n")
