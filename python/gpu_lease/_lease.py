from __future__ import annotations

import contextlib
import ctypes
import json
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from gpu_lease._program import (
    AlreadyLeased,
    CudaInitialized,
    ask,
    failure,
    flags,
    program,
    seconds,
)

# The job that holds the lease. It ends at a line from this process, or at this process's end.
HOLDER = ["sh", "-c", '"$0" ids --json | tr -d "\\n"; echo; read -r _; true']


@dataclass(frozen=True)
class Lease:
    id: int
    indices: list[int]
    """The host's. To CUDA they are 0 to n-1."""
    uuids: list[str]
    _held: contextlib.ExitStack = field(repr=False, compare=False)
    _holder: subprocess.Popen[bytes] = field(repr=False, compare=False)

    def release(self) -> None:
        self._held.close()

    def __enter__(self) -> Lease:
        return self

    def __exit__(self, *error: object) -> None:
        self.release()


# A lease that nobody refers to must not end by being collected.
_unreleased: list[Lease] = []

# Held from a call of `acquire` until its lease ends. By pid, as a forked worker may have its own.
_turns: dict[int, threading.Lock] = {}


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


def _variables(indices: list[int], uuids: list[str], amd: bool) -> dict[str, str | None]:
    numbers = ",".join(map(str, indices))
    if amd:
        local = ",".join(map(str, range(len(indices))))
        choice = os.environ.get("GPU_LEASE_ROCM_MASK", "").strip().lower()
        return {
            "ROCR_VISIBLE_DEVICES": None if choice == "hip" else numbers,
            "HIP_VISIBLE_DEVICES": {"hip": numbers, "rocr": None}.get(choice, local),
            "CUDA_VISIBLE_DEVICES": None,
        }
    # Some frameworks cannot read UUIDs, so numbers are used wherever they are sure to be right.
    machine = ask("status")
    renumbered = machine["lock"] or any(
        gpu["mig"]
        or gpu["state"] in ("failed", "unknown")
        or (gpu["path"] and os.path.exists(gpu["path"]) and not os.access(gpu["path"], os.R_OK))
        for gpu in machine["gpus"]
    )
    return {
        "CUDA_VISIBLE_DEVICES": ",".join(uuids) if renumbered else numbers,
        "CUDA_DEVICE_ORDER": "PCI_BUS_ID",
    }


def _set(variables: dict[str, str | None]) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


def _take_turn() -> threading.Lock:
    turn = _turns.setdefault(os.getpid(), threading.Lock())
    own = _unreleased[-1:] if turn.locked() else []
    # A kill or a time limit ends a lease that nobody has released.
    if own and own[0]._holder.poll() is not None:
        own[0].release()
    if turn.acquire(blocking=False):
        return turn
    raise AlreadyLeased(
        f"this process {f'has job {own[0].id} as' if own else 'is waiting for'} its lease already, "
        "and all its threads share one CUDA_VISIBLE_DEVICES; release or kill that first, ask once "
        "for all the GPUs, or give each trial a process of its own"
    )


def _start_holder(
    options: list[str], held: contextlib.ExitStack
) -> tuple[subprocess.Popen[bytes], Any]:
    """Returns `run` and `ids --json` of a job that lasts until `held` is closed."""
    messages = held.enter_context(tempfile.TemporaryFile())
    # In a session of its own, so that interrupting a notebook's cell does not end the lease.
    holder = subprocess.Popen(
        [program(), "run", *options, "--", *HOLDER, program()],
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=messages,
        start_new_session=True,
    )
    held.enter_context(holder)
    try:
        granted = holder.stdout.readline() if holder.stdout else b""
    except BaseException:
        holder.terminate()
        raise
    if not granted:
        exit_status = holder.wait()
        messages.seek(0)
        last_line = messages.read().decode(errors="replace").strip().rpartition("\n")[2]
        raise failure(exit_status, last_line)

    @held.callback
    def dismiss() -> None:
        # By a line, as a forked worker may hold the pipe open.
        with contextlib.suppress(OSError):
            if holder.stdin:
                holder.stdin.write(b"\n")

    return holder, json.loads(granted)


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
) -> Lease:
    """Holds GPUs for this process, until the lease is released, as by `with`, or the process ends.

    Raises Busy if they are taken, unless it is to `wait`, for at most `timeout` seconds, and
    AlreadyLeased if this process has another lease.
    """
    if _cuda_is_initialized():
        raise CudaInitialized(
            "CUDA is already initialised in this process, so it would ignore the lease; "
            "restart the kernel, and call acquire before anything uses a GPU"
        )
    if count == 0:
        raise ValueError("a lease needs a GPU; ask for 1 or more")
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
    with contextlib.ExitStack() as held:
        held.callback(_take_turn().release)
        holder, own = _start_holder(options, held)
        gpus = own["gpus"]
        indices, uuids = [gpu["index"] for gpu in gpus], [gpu["uuid"] for gpu in gpus]
        variables = _variables(indices, uuids, amd="/renderD" in (gpus[0]["path"] or ""))
        held.callback(_set, {variable: os.environ.get(variable) for variable in variables})
        _set(variables)
        held.callback(lambda: _unreleased.remove(lease))
        lease = Lease(own["job"], indices, uuids, held.pop_all(), holder)
    _unreleased.append(lease)
    return lease
