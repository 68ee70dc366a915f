"""IPython's kernel, with a lease taken before its first cell."""

from __future__ import annotations

import contextlib
import os
import queue
import re
import shlex
import signal
import sys
import threading
from collections.abc import Iterator
from multiprocessing.connection import Connection
from typing import Any

from ipykernel.ipkernel import IPythonKernel
from ipykernel.kernelapp import IPKernelApp
from IPython.core.error import UsageError

from gpu_lease_kernel.join import check_cuda_is_unused, join
from gpu_lease_kernel.keeper import ACQUIRE, CANCEL, LEAVING, Handover
from gpu_lease_kernel.lease import GRANTED, MASKS, NOTE, OVER, STOPPED, Event, Refused

MAGIC = "%gpu_lease"
CHOOSES_GPUS = r"(--(count|gpus|num|ids)(=|$)|-g)"
WHAT_NOW = "Its variables are gone. The next cell that you run takes a new lease."
# For the cells that were queued behind an interrupted one to be answered.
SECONDS_TO_LINGER = 0.5


def _flags_in(line: str) -> list[str]:
    try:
        flags = shlex.split(line, comments=True)
    except ValueError as error:
        raise Refused(f"{MAGIC}: {error}") from None
    if flags and (not flags[0].startswith("-") or {"-h", "--help"} & set(flags)):
        raise Refused(
            f"{MAGIC} takes the flags of 'gpu-lease run'; write it like {MAGIC} --count 2"
        )
    return flags


def _combined(installed: list[str], own: list[str]) -> list[str]:
    """A later flag overrides an earlier one, but --count and --ids have to agree."""
    if any(re.match(CHOOSES_GPUS, word) for word in own):
        installed = [
            word
            for before, word in zip(["", *installed], installed)
            if not {before, word} & {"--count", "--ids"}
        ]
    return [*installed, *own]


@contextlib.contextmanager
def _uninterrupted() -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    earlier = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, earlier)


def _say(text: str) -> None:
    print(text, end="", file=sys.stderr, flush=True)


class KernelLease:
    """This process's one lease, from the wait for it to its end."""

    def __init__(self, link: Connection, flags: list[str], handover: Handover) -> None:
        self.link = link
        self.installed = flags
        self.chosen: list[str] | None = None  # The notebook's own flags, once it has its lease.
        self.earlier = handover.flags
        self.news = handover.news  # Of a lease's end, until a cell has been answered with it.
        self.ended = ""
        self.busy_cells = 0
        self.events: queue.Queue[Event] = queue.Queue()
        self.turn = threading.Lock()

    def listen(self) -> None:
        """Has a thread of its own, so that the notebook hears while a cell runs."""
        has_lease = False
        with contextlib.suppress(EOFError, OSError):
            while True:
                kind, value = self.link.recv()
                if kind == STOPPED:
                    self._end(value)
                elif kind == NOTE and has_lease:
                    _say("" if self.ended else f"gpu-lease: {value}\n")
                else:
                    has_lease = kind == GRANTED
                    self.events.put((kind, value))

    def _end(self, reason: str) -> None:
        self.ended = self.news = f"{reason}. {WHAT_NOW}"
        # At once, as a cell that is deep in a call may never return.
        _say(f"gpu-lease: {self.ended}\n")
        if self.busy_cells > 0:
            os.killpg(0, signal.SIGINT)
        else:
            self.leave_soon()

    def leave_soon(self) -> None:
        def leave() -> None:
            self.link.send((LEAVING, Handover(self.news, self.chosen or [])))
            os._exit(0)

        threading.Timer(SECONDS_TO_LINGER, leave).start()

    def acquire(self, own_flags: list[str], name: str) -> None:
        with self.turn:
            if self.chosen is not None:
                return
            check_cuda_is_unused()
            try:
                self.link.send((ACQUIRE, [f"--name={name}", *_combined(self.installed, own_flags)]))
                grant = self._await_grant()
                with _uninterrupted():
                    join(grant)
                    self.chosen = own_flags
            except (KeyboardInterrupt, Refused):
                if self.chosen is None:
                    self._withdraw()
                raise

    def _await_grant(self) -> dict[str, Any]:
        shown = ""
        try:
            while (event := self.events.get())[0] == NOTE:
                if " in line" in event[1] or shown:
                    _say("\r" + f"gpu-lease: {event[1]}".ljust(len(shown)))
                    shown = f"gpu-lease: {event[1]}"
            kind, value = event
            if kind == OVER:
                raise Refused(value)
            gpus = value["variables"].get("GPU_LEASE_INDICES")
            granted = f"gpu-lease: job {value['job']} has {f'GPU {gpus}' if gpus else 'begun'}"
            _say("\r" + granted.ljust(len(shown)) if shown else "")
            return dict(value)
        finally:
            _say("\n" if shown else "")

    def _withdraw(self) -> None:
        with _uninterrupted():
            self.link.send((CANCEL, None))
            while self.events.get()[0] != CANCEL:
                pass

    def check_magic(self, line: str) -> None:
        """The magic has done its work before its cell runs, so this only finds one that is late."""
        if _flags_in(line) != self.chosen:
            raise Refused(
                f"the lease has been taken already; put {MAGIC} in the first cell that you run,"
                " and restart the kernel"
            )


class LeasedKernel(IPythonKernel):
    lease: KernelLease

    def start(self) -> None:
        self.shell.register_magic_function(self._magic, magic_name=MAGIC[1:])
        threading.Thread(target=self.lease.listen, name="gpu-lease", daemon=True).start()
        super().start()

    def _magic(self, line: str) -> None:
        """Asks for GPUs with the flags of `gpu-lease run`, in a notebook's first cell."""
        try:
            self.lease.check_magic(line)
        except Refused as error:
            raise UsageError(str(error)) from None

    def _job_name(self) -> str:
        path = self.shell.user_ns.get("__vsc_ipynb_file__") or os.environ.get("JPY_SESSION_NAME")
        return f"notebook {os.path.basename(path or '')[:60]}".strip()

    def _refuse(self, name: str, message: str) -> dict[str, Any]:
        error = {"ename": name, "evalue": message, "traceback": [f"{name}: {message}"]}
        self.send_response(self.iopub_socket, "error", error)
        return {"status": "error", "execution_count": self.execution_count, **error}

    async def do_execute(
        self, code: str, silent: bool, store_history: bool = True, *more: Any, **named: Any
    ) -> Any:
        # Editors run code of their own when a notebook is opened, and keep it out of the history.
        if silent or not store_history or not code.strip():
            return await super().do_execute(code, silent, store_history, *more, **named)
        lease = self.lease
        reply = None
        lease.busy_cells += 1
        try:
            if not lease.news and not lease.ended:
                magic = re.search(rf"^{MAGIC}(?!\S)(.*)", code.lstrip(), re.MULTILINE)
                lease.acquire(_flags_in(magic[1]) if magic else lease.earlier, self._job_name())
                reply = await super().do_execute(code, silent, store_history, *more, **named)
        except Refused as error:
            reply = self._refuse("NoLease", str(error))
        except KeyboardInterrupt:
            reply = self._refuse(
                "KeyboardInterrupt", "the cell has not run, and has left the queue"
            )
        finally:
            lease.busy_cells -= 1
        if lease.news or lease.ended:
            reply = self._refuse("LeaseEnded", lease.ended or lease.news)
            lease.news = ""
        if lease.ended:
            lease.leave_soon()
        return reply


def launch(link: Connection, flags: list[str], handover: Handover) -> None:
    # Until it has a lease, nothing that runs here is to find a GPU.
    os.environ.update(dict.fromkeys(MASKS, ""))
    sys.dont_write_bytecode = bool(sys.flags.dont_write_bytecode)
    LeasedKernel.lease = KernelLease(link, flags, handover)
    IPKernelApp.launch_instance(kernel_class=LeasedKernel)
