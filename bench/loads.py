#!/usr/bin/env python3
"""Times another user's `run` beside a heavy request. See docs/developers/performance.md."""

import argparse
import contextlib
import os
import pwd
import shutil
import sqlite3
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from rig import CLIENT, PROGRAMS, Daemon, quietly, time_process, wait_until, work_folder
from rig import write_machine
from scale import peak_megabytes

NO_LIMIT = '[limits]\nmax_queued = "none"\n'
# Sets the scene, and gives the heavy work.
Load = Callable[[Daemon], contextlib.AbstractContextManager[Callable[[], object]]]


def submit(*arguments: str) -> int:
    return int(subprocess.check_output([CLIENT, "submit", "--quiet", *arguments]))


def count_jobs(daemon: Daemon, condition: str) -> int:
    with contextlib.closing(sqlite3.connect(daemon.database)) as database:
        return int(database.execute(f"SELECT count(*) FROM jobs WHERE {condition}").fetchone()[0])


def sweep(*flags: str) -> int:
    """Its tasks all wait for GPU 0, which the first keeps."""
    return submit("--ids", "0", "--array", "1-10000", *flags, "--", "sleep", "1h")


def kill(job: int, until_ended: int) -> None:
    quietly(CLIENT, "kill", str(job))
    subprocess.run([CLIENT, "wait", str(until_ended)], capture_output=True)


def id_list(first: int, count: int) -> str:
    return ",".join(map(str, range(first, first + count)))


@contextlib.contextmanager
def nothing(daemon: Daemon) -> Iterator[Callable[[], object]]:
    """none, for comparison"""
    yield lambda: time.sleep(3)


@contextlib.contextmanager
def many_processes(daemon: Daemon) -> Iterator[Callable[[], object]]:
    """kill 56 jobs, among 1,900 processes"""
    write_machine(daemon.folder, 64)
    daemon.stop()
    daemon.start()
    first = submit("--array", "1-56", "--", "sh", "-c", "sleep 1h & sleep 1h & wait")
    others = [subprocess.Popen(["sleep", "1h"]) for _ in range(1900 - 56 * 4)]
    try:
        wait_until(lambda: count_jobs(daemon, "state = 'running'") == 57, "the jobs")
        yield lambda: kill(first, until_ended=first)
    finally:
        for process in others:
            process.kill()
            process.wait()


@contextlib.contextmanager
def sweep_after_ended(daemon: Daemon) -> Iterator[Callable[[], object]]:
    """a sweep of 10,000 after 50 ended jobs"""
    ended = submit("--array", "1-50", "--", "true")
    quietly(CLIENT, "wait", str(ended))
    yield lambda: sweep("--after", id_list(ended + 1, 50))


@contextlib.contextmanager
def long_history(daemon: Daemon) -> Iterator[Callable[[], object]]:
    """a filtered history over a million rows"""
    sweep()
    quietly(CLIENT, "kill", "--mine")
    wait_until(lambda: count_jobs(daemon, "ended_at_ms IS NULL") == 0, "the jobs to end")
    daemon.stop()
    with contextlib.closing(sqlite3.connect(daemon.database)) as database:
        columns = database.execute("PRAGMA table_info(jobs)")
        names = ",".join(f"[{row[1]}]" for row in columns if row[0])
        for _ in range(99):
            database.execute(
                f"INSERT INTO jobs ({names}) SELECT {names} FROM jobs WHERE tasks = 0 LIMIT 10000"
            )
        database.commit()
    daemon.start()
    yield lambda: quietly(CLIENT, "history", "--name", "no such name")


@contextlib.contextmanager
def many_dependents(daemon: Daemon) -> Iterator[Callable[[], object]]:
    """cancel 1,000 jobs on which 4,000 depend"""
    first = submit("--hold", "--array", "1-1000", "--", "true")
    dependents = submit("--after", id_list(first + 1, 1000), "--array", "1-4000", "--", "true")
    yield lambda: kill(first, until_ended=dependents)


@contextlib.contextmanager
def slow_disk(daemon: Daemon) -> Iterator[Callable[[], object]]:
    """a sweep of 10,000, with a sync of 200 ms"""
    daemon.stop()
    daemon.start({"LD_PRELOAD": str(PROGRAMS / "libbench-slow-sync.so")})
    if time_process([CLIENT, "submit", "--", "true"], dict(os.environb)) < 200:
        sys.exit("the disk is not slow, so the figures would flatter us")
    yield sweep


@contextlib.contextmanager
def kill_mine(daemon: Daemon) -> Iterator[Callable[[], object]]:
    """kill --mine of 100,000"""
    for _ in range(10):
        sweep()
    yield lambda: quietly(CLIENT, "kill", "--mine")


LOADS: list[Load] = [
    nothing,
    many_processes,
    sweep_after_ended,
    long_history,
    many_dependents,
    slow_disk,
    kill_mine,
]


@contextlib.contextmanager
def other_users_runs(folder: Path) -> Iterator[list[float]]:
    """As `nobody`, runs one command after another. The times come at the end."""
    client = shutil.copy(CLIENT, folder)
    command = [client, "run", "--", "/bin/true"]
    stop = folder / "stop"
    reader, writer = os.pipe()
    child = os.fork()
    if child == 0:
        try:
            nobody = pwd.getpwnam("nobody")
            os.chdir("/")
            os.setgid(nobody.pw_gid)
            os.setuid(nobody.pw_uid)
            while not stop.exists():
                os.write(writer, b"%.2f\n" % time_process(command, dict(os.environb)))
                time.sleep(0.002)
            os._exit(0)
        finally:
            os._exit(1)
    os.close(writer)
    times: list[float] = []
    with open(reader) as lines:
        try:
            # The first makes the user's cgroup, and waits for the kernel as after any pause.
            for _ in range(5):
                lines.readline()
            yield times
        finally:
            stop.touch()
            times.extend(map(float, lines))
            if os.waitpid(child, 0)[1] != 0:
                sys.exit("the other user's run failed")


def measure(load: Load) -> str:
    with work_folder() as folder, Daemon(folder, NO_LIMIT) as daemon:
        folder.chmod(0o755)
        try:
            with load(daemon) as work:
                time.sleep(2)
                with other_users_runs(folder) as times:
                    began = time.perf_counter()
                    work()
                    took = time.perf_counter() - began
                    time.sleep(0.3)  # The daemon may have work left after its answer.
            peak = peak_megabytes(daemon)
        finally:
            quietly(CLIENT, "kill", "--mine")
            wait_until(lambda: count_jobs(daemon, "ended_at_ms IS NULL") == 0, "the jobs to end")
    figures = f"{len(times):>6}{statistics.median(times):>11.1f}{max(times):>10.1f}"
    return f"{load.__doc__:<44}{took:>8.2f}{figures}{peak:>9.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=[load.__name__ for load in LOADS])
    only = parser.parse_args().only
    print(
        f"{'load':<44}{'took, s':>8}{'runs':>6}{'median, ms':>11}{'worst, ms':>10}{'peak, MB':>9}"
    )
    for load in LOADS:
        if only in (None, load.__name__):
            print(measure(load), flush=True)


if __name__ == "__main__":
    main()
