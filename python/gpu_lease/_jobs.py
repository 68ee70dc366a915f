from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from gpu_lease._program import ask, flags, seconds


@dataclass(frozen=True)
class Job:
    id: int
    user: str
    state: str
    gpus: list[int]
    exit_code: int | None
    reason: str
    details: dict[str, Any] = field(repr=False)
    """All of `show --json`."""


@dataclass(frozen=True)
class Gpu:
    index: int
    uuid: str | None
    state: str
    jobs: list[int]
    details: dict[str, Any] = field(repr=False)


@dataclass(frozen=True)
class Status:
    gpus: list[Gpu]
    jobs: list[Job]


def _job(view: dict[str, Any]) -> Job:
    return Job(
        view["id"],
        view["user"],
        view["state"],
        view["gpus"],
        view["exit_code"],
        view["reason"],
        view,
    )


def status() -> Status:
    """The GPUs, and the queued and running jobs."""
    answer = ask("status")
    gpus = [
        Gpu(gpu["index"], gpu["uuid"], gpu["state"], gpu["jobs"], gpu) for gpu in answer["gpus"]
    ]
    return Status(gpus, [_job(job) for job in answer["jobs"]])


def submit(
    command: str | Sequence[str | os.PathLike[str]],
    *,
    count: int | None = None,
    memory: str | float | None = None,
    time: str | float | None = None,
    name: str | None = None,
    after: Sequence[int] = (),
    key: str | None = None,
    cwd: str | None = None,
    cpus: int | None = None,
    ram: str | float | None = None,
    grace: str | None = None,
) -> int:
    """Queues a line for bash, or a list of arguments, and returns the job's id."""
    options = flags(
        count=count, memory=memory, time=time, name=name, after=list(after) or None, key=key
    )
    options += flags(cpus=cpus, ram=ram, grace=grace)
    words = (
        flags(command=command)
        if isinstance(command, str)
        else ["--", *(os.fspath(w) for w in command)]
    )
    return int(ask("submit", *options, *words, cwd=cwd)["id"])


def wait(job: int, *, timeout: float | None = None) -> Job:
    """Returns the job once it has ended, in whatever way. Raises Busy after `timeout` seconds."""
    return _job(ask("wait", *flags(timeout=seconds(timeout)), str(int(job)))["jobs"][0])
