from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from gpu_lease._program import ask, call, failure, flags, seconds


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


def wait(job: int, *, timeout: float | None = None) -> Job:
    """Returns the job once it has ended, in whatever way. Raises Busy after `timeout` seconds."""
    return _job(ask("wait", *flags(timeout=seconds(timeout)), str(int(job)))["jobs"][0])


def kill(*jobs: int, agent: str | None = None) -> None:
    """Stops jobs or sweeps, without waiting for their end.

    With `agent`, it stops only that agent's jobs, and all of them if none is named.
    """
    ask("kill", *flags(agent=agent), *(str(int(job)) for job in jobs))


def logs(job: int, *, stderr: bool = False, tail: int | None = None) -> str:
    """The job's output so far, or its errors; with `tail`, only so many lines from the end."""
    done = call("logs", "--stderr" if stderr else "--stdout", *flags(tail=tail), str(int(job)))
    if done.returncode != 0:
        raise failure(done.returncode, done.stderr.decode(errors="replace"))
    return done.stdout.decode(errors="replace")


def history(
    *,
    mine: bool = False,
    user: str | None = None,
    agent: str | None = None,
    state: str | Sequence[str] | None = None,
    name: str | None = None,
    sweep: int | None = None,
    since: str | None = None,
    limit: int | None = None,
) -> list[Job]:
    """Jobs that have ended, the latest first. The filters are those of `gpuq history`."""
    options = flags(mine=mine, user=user, agent=agent, state=state, name=name)
    options += flags(sweep=sweep, since=since, limit=limit)
    return [_job(job) for job in ask("history", *options)["jobs"]]
