#!/usr/bin/env python3
"""Measures gpu-lease beside task-spooler in one run. See docs/developers/performance.md."""

import argparse
import contextlib
import fcntl
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from rig import CLIENT, STAMP, Daemon, measure_wrap, quietly, status, time_process, wait_until
from rig import work_folder

DRAINED_JOBS = 980  # task-spooler blocks at about 1,000.


@dataclass
class Tool:
    name: str
    wrap: list[str]
    queue_for_one_slot: list[str]
    count_jobs: Callable[[], int]
    submit: list[str]
    submit_for_all_slots: list[str]
    set_slots: Callable[[int], object]
    wait_for_last: Callable[[], list[str]]
    socket: str = ""


def prepare_wait() -> list[str]:
    return [CLIENT, "wait", str(max(job["id"] for job in status()["jobs"]))]


@contextlib.contextmanager
def gpu_lease(folder: Path, client: str = CLIENT, name: str = "gpu-lease") -> Iterator[Tool]:
    folder.mkdir(exist_ok=True)
    with Daemon(folder, client=client) as daemon:
        yield Tool(
            name,
            wrap=[client, "run", "--"],
            queue_for_one_slot=[client, "run", "--ids", "0", "--wait", "--"],
            count_jobs=lambda: len(status()["jobs"]),
            submit=[client, "submit", "--"],
            submit_for_all_slots=[client, "submit", "--gpus", "8", "--"],
            set_slots=lambda _: None,
            wait_for_last=prepare_wait,
            socket=str(daemon.socket),
        )


@contextlib.contextmanager
def task_spooler(folder: Path) -> Iterator[Tool]:
    tsp = shutil.which("tsp") or sys.exit("tsp is missing; install the package task-spooler")
    os.environ["TS_SOCKET"] = str(folder / "tsp.sock")
    subprocess.run([tsp, "-S", "1"], check=True)

    def count_jobs() -> int:
        rows = subprocess.check_output([tsp], text=True).splitlines()[1:]
        return sum(row.split()[1] != "finished" for row in rows)

    try:
        yield Tool(
            "task-spooler",
            wrap=[tsp, "-nf"],
            queue_for_one_slot=[tsp, "-nf"],
            count_jobs=count_jobs,
            # With -n it keeps no output, which is its fastest; gpu-lease keeps its logs.
            submit=[tsp, "-n"],
            submit_for_all_slots=[tsp, "-n", "-N", "8"],
            set_slots=lambda slots: quietly(tsp, "-S", str(slots)),
            wait_for_last=lambda: [tsp, "-w"],
        )
    finally:
        subprocess.run([tsp, "-K"], check=True)


def measure_hand_off(tool: Tool, folder: Path, waiters: int) -> list[float]:
    """Queues jobs behind one that is held at a gate, and takes the gaps between them."""
    record = folder / "stamps"
    record.write_text("")
    job = [*tool.queue_for_one_slot, STAMP, str(record), "10"]
    with open(folder / "gate", "w") as gate:
        fcntl.flock(gate, fcntl.LOCK_EX)
        clients = [subprocess.Popen([*job, gate.name])]
        wait_until(lambda: tool.count_jobs() == 1, "the first job")
        clients += [subprocess.Popen(job, stderr=subprocess.DEVNULL) for _ in range(waiters)]
        wait_until(lambda: tool.count_jobs() == waiters + 1, "the waiters")
    if any(client.wait() != 0 for client in clients):
        sys.exit(f"a job of {tool.name} failed")
    spans = sorted(tuple(map(int, line.split())) for line in record.read_text().splitlines())
    return [(after[0] - before[1]) / 1e6 for before, after in zip(spans, spans[1:])]


@contextlib.contextmanager
def all_slots_held(tool: Tool, folder: Path) -> Iterator[None]:
    tool.set_slots(8)
    with open(folder / "gate", "w") as gate:
        fcntl.flock(gate, fcntl.LOCK_EX)
        quietly(*tool.submit_for_all_slots, STAMP, os.devnull, "0", gate.name)
        yield


def finish_queue(tool: Tool) -> None:
    wait_until(lambda: tool.count_jobs() == 0, "the queue to empty")
    tool.set_slots(1)


def measure_submit(tool: Tool, folder: Path) -> list[float]:
    with all_slots_held(tool, folder):
        times = measure_wrap(tool.submit, 200)
    finish_queue(tool)
    return times


def measure_drain(tool: Tool, folder: Path) -> list[float]:
    with all_slots_held(tool, folder):
        measure_wrap(tool.submit, DRAINED_JOBS)
        wait = tool.wait_for_last()
        began = time.perf_counter()
    quietly(*wait)
    rate = DRAINED_JOBS / (time.perf_counter() - began)
    finish_queue(tool)
    return [rate]


def measure_status(tool: Tool, folder: Path) -> dict[str, float]:
    os.environ["GPU_LEASE_SOCKET"] = tool.socket
    with all_slots_held(tool, folder):
        quietly(
            CLIENT, "submit", "--array", "1-10000", "--", "python", "train.py", "--epochs", "100"
        )
        commands = {"status": [CLIENT, "status"], "status --json": [CLIENT, "status", "--json"]}
        medians = {
            name: statistics.median(time_process(command, dict(os.environb)) for _ in range(30))
            for name, command in commands.items()
        }
        quietly(CLIENT, "kill", "--mine")
    finish_queue(tool)
    return medians


def measure(
    tools: list[Tool], folder: Path, rounds: int, with_queue: bool
) -> dict[str, dict[str, float]]:
    measures: dict[str, Callable[[Tool], list[float]]] = {
        "wrap, ms": lambda tool: measure_wrap(tool.wrap, 200),
        "wrap after a pause, ms": lambda tool: measure_wrap(tool.wrap, 5, pause=0.2),
        "hand-off, ms": lambda tool: measure_hand_off(tool, folder, 40),
    }
    if with_queue:
        measures["submit, ms"] = lambda tool: measure_submit(tool, folder)
        measures["drain, jobs/s"] = lambda tool: measure_drain(tool, folder)
    medians = {}
    for name, take in measures.items():
        samples: dict[str, list[float]] = {tool.name: [] for tool in tools}
        # The tools take turns, so that a change in the machine's speed reaches both.
        for _ in range(rounds):
            for tool in tools:
                os.environ["GPU_LEASE_SOCKET"] = tool.socket
                samples[tool.name] += take(tool)
        medians[name] = {tool: statistics.median(times) for tool, times in samples.items()}
    return medians


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=10, help="turns for each tool (default 10)")
    parser.add_argument("--only-run", action="store_true", help="leave out background jobs")
    parser.add_argument("--against", metavar="BIN", help="compare with another build's programs")
    options = parser.parse_args()
    with work_folder() as folder:
        if options.against:
            rival = gpu_lease(folder / "other", f"{options.against}/gpu-lease", "other build")
        else:
            rival = task_spooler(folder)
        with gpu_lease(folder) as ours, rival as theirs:
            medians = measure([ours, theirs], folder, options.rounds, not options.only_run)
            long_queue = {} if options.only_run else measure_status(ours, folder)
    print(f"{'median':<24}{ours.name:>12}{theirs.name:>14}{'ratio':>8}")
    for name, times in medians.items():
        mine, other = times[ours.name], times[theirs.name]
        print(f"{name:<24}{mine:>12.2f}{other:>14.2f}{mine / other:>8.2f}")
    for name, median in long_queue.items():
        print(f"{name} with 10,000 queued takes {median:.1f} ms")
    print(f"/bin/true alone takes {statistics.median(measure_wrap([], 500)):.2f} ms")


if __name__ == "__main__":
    main()
