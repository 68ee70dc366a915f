"""The keeper's side of one lease: a `gpu-lease run`, and what it says."""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import re
import struct
import subprocess
import sys
import termios
from pathlib import Path
from typing import Any

PROGRAM = str(Path(__file__).parents[1] / "gpu-lease")
HOLDER = [sys.executable, "-I", "-S", str(Path(__file__).with_name("holder.py"))]
MASKS = ("CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES")

# What the keeper tells the kernel: one of these words, and a text or for GRANTED a dict.
NOTE, GRANTED, STOPPED, OVER = "note", "granted", "stopped", "over"
Event = tuple[str, Any]


def _ask(*words: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        [PROGRAM, *words], stdin=subprocess.DEVNULL, capture_output=True, errors="replace"
    )


class Refused(Exception):
    """The message says why there is no lease."""


class Lease:
    def __init__(self, flags: list[str]) -> None:
        found = _ask("jupyter", "socket")
        if found.returncode != 0:
            raise Refused(found.stderr.strip().removeprefix("gpu-lease: "))
        self._socket = found.stdout
        self._environment = {**os.environ, "TERM": "xterm"}
        self._job = ""
        self._last_note = "'gpu-lease run' has ended, and made no job"
        self._was_granted = False
        self._rest = b""
        # On a terminal, `run` tells of each change in its place. A wide one has no line cut.
        self._notes, terminal = os.openpty()
        fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, 2000, 0, 0))
        with os.fdopen(terminal, "wb") as errors:
            self._run = subprocess.Popen(
                [PROGRAM, "run", "--wait", "--leftovers=stop", *flags, "--", *HOLDER],
                env=self._environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                start_new_session=True,  # Out of reach of Jupyter's interrupts.
            )
        assert self._run.stdout
        self._holder = self._run.stdout.fileno()
        self.sources = [self._notes, self._holder]

    def read(self, source: int) -> list[Event]:
        """For one of the `sources`, when it is readable."""
        try:
            data = os.read(source, 65536)
        except OSError:  # A terminal's end.
            data = b""
        if source == self._notes:
            events = self._notes_in(data)
        else:
            events = self._holders_lines(data)
        if not data:
            self.sources.remove(source)
        return events if self.sources else [*events, (OVER, self._last_note)]

    def _notes_in(self, data: bytes) -> list[Event]:
        # The line of a waiting `run` has no end, but is written in one piece.
        lines = re.split(r"\x1b\[K|[\r\n]", data.decode(errors="replace"))
        notes = [line.removeprefix("gpu-lease: ") for line in lines if line]
        self._last_note = notes[-1] if notes else self._last_note
        return [(NOTE, note) for note in notes]

    def _holders_lines(self, data: bytes) -> list[Event]:
        *lines, self._rest = (self._rest + data).split(b"\n")
        events: list[Event] = []
        for line in lines if data else [b"stop"]:
            if line.startswith(b"variables "):
                events.append((GRANTED, self._grant(json.loads(line.partition(b" ")[2]))))
            elif line == b"stop" and self._job:
                events.append((STOPPED, self._reason()))
                self._job = ""
        return events

    def _grant(self, variables: dict[str, str]) -> dict[str, Any]:
        self._job = variables["GPU_LEASE_JOB_ID"]
        self._was_granted = True
        changes = {
            name: variables.get(name)
            for name in {*variables, *self._environment, *MASKS}
            if name in MASKS or variables.get(name) != self._environment.get(name)
        }
        return {"job": int(self._job), "socket": self._socket, "variables": changes}

    def _reason(self) -> str:
        shown = _ask("show", "--json", self._job)
        reason = json.loads(shown.stdout).get("reason") if shown.returncode == 0 else None
        return (
            f"the lease of this notebook, job {self._job}, has ended: {reason or 'it was stopped'}"
        )

    def close(self) -> None:
        """Returns when the job has ended, and its other processes with it."""
        if self._run.stdin:
            self._run.stdin.close()
        if not self._was_granted:
            self._run.terminate()
        with contextlib.suppress(OSError):
            while os.read(self._notes, 65536):
                pass
        os.close(self._notes)
        with self._run:
            self._run.wait()
