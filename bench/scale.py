#!/usr/bin/env python3
"""Measures the daemon at rest, under a long queue and with a long history."""

import contextlib
import json
import os
import re
import socket
import sqlite3
import statistics
import subprocess
import time
from pathlib import Path

from rig import CLIENT, Daemon, measure_wrap, quietly, time_process, wait_until, work_folder

QUEUED = 100_000
WAITERS = 1_000
COMMAND = ["python", "train.py", "--config", "configs/large.yaml", "--seed", "%{task.index}"]


def idle_share(daemon: Daemon, seconds: int = 30) -> float:
    """Of one core, for the daemon's threads and its helpers."""
    pid = daemon.process.pid
    pids = [str(pid), *Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]

    def nanoseconds() -> int:
        files = [file for one in pids for file in Path(f"/proc/{one}/task").glob("*/schedstat")]
        return sum(int(file.read_text().split()[0]) for file in files)

    time.sleep(3)
    before = nanoseconds()
    time.sleep(seconds)
    return (nanoseconds() - before) / 1e9 / seconds


def peak_megabytes(daemon: Daemon) -> float:
    status = Path(f"/proc/{daemon.process.pid}/status").read_text()
    return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024 / 1e6


def wrap() -> float:
    return statistics.median(measure_wrap([CLIENT, "run", "--"], 1000))


def queued(daemon: Daemon) -> int:
    with socket.socket(socket.AF_UNIX) as link:
        link.connect(str(daemon.socket))
        link.sendall(b'{"action":"overview","most_queued":0}\n')
        return int(json.loads(link.makefile().readline())["queued"])


def restart(daemon: Daemon) -> float:
    """From SIGKILL until a new command has run under a lease."""
    times = []
    for _ in range(5):
        began = time.perf_counter()
        daemon.process.kill()
        daemon.process.wait()
        daemon.start()
        quietly(CLIENT, "run", "--wait", "--", "/bin/true")
        times.append(time.perf_counter() - began)
        time.sleep(2)
    return statistics.median(times)


def long_queue(daemon: Daemon) -> None:
    empty = [wrap()]
    quietly(CLIENT, "submit", "--ids", "0", "--", "sleep", "1h")
    for _ in range(10):
        quietly(CLIENT, "submit", "--ids", "0", "--array", f"1-{QUEUED // 10}", "--", *COMMAND)
    waiter = [CLIENT, "run", "--ids", "0", "--wait", "--", "/bin/true"]
    waiters = [subprocess.Popen(waiter, stderr=subprocess.DEVNULL) for _ in range(WAITERS)]
    try:
        wait_until(lambda: queued(daemon) == QUEUED + WAITERS, "the waiters")
        full = wrap()
        print(f"with {QUEUED:,} queued and {WAITERS:,} waiting clients:")
        print(f"  peak memory {peak_megabytes(daemon):.0f} MB")
        print(f"  at rest {idle_share(daemon, 10):.3%} of a core")
        print(f"  restart {restart(daemon):.2f} s, with a peak of {peak_megabytes(daemon):.0f} MB")
        milliseconds = time_process([CLIENT, "status"], dict(os.environb))
        print(f"  status {milliseconds:.0f} ms, with a peak of {peak_megabytes(daemon):.0f} MB")
    finally:
        for process in waiters:
            process.terminate()
            process.wait()
        quietly(CLIENT, "kill", "--mine")
    time.sleep(3)
    usual = statistics.mean([*empty, wrap()])
    print(f"  wrap {full:.2f} ms, against {usual:.2f} ms with none: {full / usual:.2f} times")


def long_history(daemon: Daemon) -> None:
    """A year in which each of 20 users' two agents has had each card on every day."""
    daemon.stop()
    now = int(time.time())
    moments = [*range(0, 2 * 96), *range(2 * 96, 8 * 96, 4), *range(8 * 96, 365 * 96, 96)]
    keys = [
        (now - now % 86400 - quarter * 900, uid, agent, f"GPU-{card:036}")
        for quarter in moments
        for uid in range(1000, 1020)
        for agent in ("", "agent")
        for card in range(8)
    ]
    with contextlib.closing(sqlite3.connect(daemon.database)) as database:
        database.executemany("REPLACE INTO tallies VALUES (?, ?, ?, ?, 1, 9, 5, 5, 1, 9)", keys)
        columns = database.execute("PRAGMA table_info(jobs)")
        names = ",".join(f"[{row[1]}]" for row in columns if row[0])
        for _ in range(9):
            database.execute(f"INSERT INTO jobs ({names}) SELECT {names} FROM jobs LIMIT {QUEUED}")
        database.commit()
        (jobs,) = database.execute("SELECT count(*) FROM jobs").fetchone()
    daemon.start()
    usage = [CLIENT, "usage", "--since", "365d", "--by", "agent"]
    milliseconds = statistics.median(time_process(usage, dict(os.environb)) for _ in range(9))
    print(f"with {jobs:,} ended jobs and {len(keys):,} sums of a year:")
    print(f"  usage {milliseconds:.0f} ms, restart {restart(daemon):.2f} s")


def main() -> None:
    with work_folder() as folder, Daemon(folder, '[limits]\nmax_queued = "none"\n') as daemon:
        print(f"idle: {idle_share(daemon):.3%} of a core")
        long_queue(daemon)
        long_history(daemon)


if __name__ == "__main__":
    main()
