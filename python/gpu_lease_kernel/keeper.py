"""The process that Jupyter starts. It outlives each lease, and the kernel that had it."""

from __future__ import annotations

import contextlib
import ctypes
import importlib
import os
import select
import signal
import time
from multiprocessing.connection import Connection, Pipe
from typing import NamedTuple, NoReturn

from gpu_lease_kernel.lease import OVER, STOPPED, Lease, Refused

# What the kernel tells the keeper. CANCEL is said back once it is done, and LEAVING comes with a
# Handover.
ACQUIRE, CANCEL, LEAVING = "acquire", "cancel", "leaving"

PR_SET_PDEATHSIG = 1
# For a kernel that is stuck in a call when its lease ends, where the daemon cannot find it.
SECONDS_TO_LEAVE = 30


class Handover(NamedTuple):
    """From a kernel whose lease has ended to the next."""

    news: str  # What the notebook has yet to be told.
    flags: list[str]  # What the notebook had asked for.


def _become_kernel(link: Connection, flags: list[str], handover: Handover) -> NoReturn:
    os.setpgid(0, 0)
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    os.environ["JPY_PARENT_PID"] = str(os.getppid())
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    importlib.import_module("gpu_lease_kernel.kernel").launch(link, flags, handover)
    raise SystemExit


class Keeper:
    """Serves one kernel process, until that has ended."""

    def __init__(self, kernel: int, link: Connection) -> None:
        self.kernel = kernel
        self.link = link
        self.lease: Lease | None = None
        self.kill_due = float("inf")
        self.handover: Handover | None = None  # Set when the kernel leaves to be started again.

    def signal_kernel(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.kernel, number)

    def serve(self, jupyter: int | None) -> int:
        signal.signal(signal.SIGINT, lambda *_: self.signal_kernel(signal.SIGINT))
        # Left unreaped, so that its number still names its process group.
        while not os.waitid(os.P_PID, self.kernel, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            # A notebook whose server has died would keep its GPUs for ever.
            if (jupyter and os.getppid() != jupyter) or time.monotonic() > self.kill_due:
                self.signal_kernel(signal.SIGKILL)
            self._await_events()
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        while not self.link.closed and self.link.poll():
            self._hear_kernel()
        self.signal_kernel(signal.SIGKILL)
        status = os.waitpid(self.kernel, 0)[1]
        self._close_lease()
        self.link.close()
        return os.WEXITSTATUS(status) if os.WIFEXITED(status) else 128 + os.WTERMSIG(status)

    def _await_events(self) -> None:
        sources = list(self.lease.sources) if self.lease else []
        # The link ends just before the kernel does, unless a forked worker still has it open.
        own, patience = ([], 0.01) if self.link.closed else ([self.link.fileno()], 0.5)
        ready = select.select(own + sources, [], [], patience)[0]
        if own and own[0] in ready:
            self._hear_kernel()
        elif ready and self.lease:
            for kind, value in self.lease.read(ready[0]):
                if kind == STOPPED:
                    self.kill_due = time.monotonic() + SECONDS_TO_LEAVE
                if kind == OVER:
                    self._close_lease()
                self._tell(kind, value)

    def _hear_kernel(self) -> None:
        try:
            kind, value = self.link.recv()
        except (EOFError, OSError):
            return self.link.close()
        if kind == LEAVING:
            self.handover = value
        elif kind == CANCEL:
            self._close_lease()
            self._tell(CANCEL, None)
        elif kind == ACQUIRE:
            try:
                self.lease = Lease(value)
            except (Refused, OSError) as error:
                self._tell(OVER, str(error))

    def _tell(self, kind: str, value: object) -> None:
        with contextlib.suppress(OSError):
            self.link.send((kind, value))

    def _close_lease(self) -> None:
        if self.lease:
            self.lease.close()
        self.lease = None


def main(flags: list[str]) -> int:
    jupyter = os.getppid() if os.environ.get("JPY_PARENT_PID") == str(os.getppid()) else None
    handover: Handover | None = Handover("", [])
    # Only a process's end makes CUDA let go of a GPU, so each lease has a kernel of its own. The
    # next one listens on the same ports, and Jupyter goes on with it.
    while handover is not None:
        ours, theirs = Pipe()
        kernel = os.fork()
        if kernel == 0:
            ours.close()
            _become_kernel(theirs, flags, handover)
        theirs.close()
        keeper = Keeper(kernel, ours)
        status = keeper.serve(jupyter)
        handover = keeper.handover
    return status
