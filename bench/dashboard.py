#!/usr/bin/env python3
"""Measures what open dashboards cost others while the queue is long, and its slowest requests."""

import itertools
import socket
import statistics
import subprocess
import threading
import time
import urllib.request

from rig import CLIENT, Daemon, measure_wrap, quietly, work_folder
from scale import COMMAND, QUEUED, long_history

OF_QUEUE = {
    "plan": '{"action":"plan"}',
    "list": '{"action":"search"}',
    "search": '{"action":"search","text":"seed 4321"}',
}
OF_HISTORY = {
    "ended jobs": '{"action":"history","folded":true,"limit":11}',
    "a search that finds none of them": '{"action":"history","folded":true,"text":"none"}',
    "past": '{"action":"past"}',
}


def answer_ms(daemon: Daemon, request: str) -> float:
    with socket.socket(socket.AF_UNIX) as link:
        link.connect(str(daemon.socket))
        began = time.perf_counter()
        link.sendall(request.encode() + b"\n")
        assert link.makefile().readline().startswith('{"ok":true')
        return (time.perf_counter() - began) * 1000


def print_times(daemon: Daemon, requests: dict[str, str]) -> None:
    for name, request in requests.items():
        print(f"{name}: {statistics.median(answer_ms(daemon, request) for _ in range(5)):.0f} ms")


def be_a_page(address: str, number: int, done: threading.Event) -> None:
    """One with a search of its own, while a job starts every second so that it asks for all."""
    questions = ["status?", "plan?", f"active?limit=25&q=seed+{number}000", "ended?limit=11"]
    for question in itertools.cycle([*questions, "past?hours=24"]):
        with urllib.request.urlopen(f"{address}data/{question}&max_age_ms=500") as response:
            response.read()
        if done.wait(0.2):
            return


def wraps_beside(address: str, pages: int) -> str:
    done = threading.Event()
    threads = [threading.Thread(target=be_a_page, args=(address, n, done)) for n in range(pages)]
    for thread in threads:
        thread.start()
    time.sleep(3)
    times = sorted(measure_wrap([CLIENT, "run", "--"], 1000, pause=0.02))
    done.set()
    for thread in threads:
        thread.join()
    return f"median {times[500]:.1f} ms, 99th percentile {times[990]:.0f}, slowest {times[-1]:.0f}"


def main() -> None:
    with work_folder() as folder, Daemon(folder, '[limits]\nmax_queued = "none"\n') as daemon:
        quietly(CLIENT, "submit", "--ids", "0", "--", "sleep", "1h")
        for _ in range(10):
            quietly(CLIENT, "submit", "--ids", "0", "--array", f"1-{QUEUED // 10}", "--", *COMMAND)
        web = subprocess.Popen([CLIENT, "web", "--port", "0"], stdout=subprocess.PIPE, text=True)
        try:
            assert web.stdout
            address = web.stdout.readline().split()[1]
            print_times(daemon, OF_QUEUE)
            for pages in (0, 1, 8):
                print(f"wrap with {pages} pages open: {wraps_beside(address, pages)}")
        finally:
            web.terminate()
            web.wait()
            quietly(CLIENT, "kill", "--mine")
        long_history(daemon)
        print_times(daemon, OF_HISTORY)


if __name__ == "__main__":
    main()
