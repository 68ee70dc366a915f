#!/usr/bin/env python3
"""Measures what a driver's delays add to a command. See docs/developers/performance.md."""

import argparse
import os
import statistics
from collections import defaultdict
from collections.abc import Callable

from compare import gpu_lease, measure_hand_off
from rig import CLIENT, measure_wrap, quietly, status, time_process, wait_until, work_folder
from rig import write_machine


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, help="turns for each driver (default 5)")
    parser.add_argument("--list-ms", type=float, default=4.5, help="of one process list")
    options = parser.parse_args()

    print(f"{'median, ms':<30}{'instant':>9}{'slow':>9}{'added':>9}{'slow, p90':>11}")
    for count in (8, 64):
        with work_folder() as folder, gpu_lease(folder) as tool:
            write_machine(folder, count, busy=True)
            wait_until(lambda: len(status()["gpus"]) == count, "the GPUs")
            # Half of the GPUs are leased, so the periodic reading goes on as it would in a lab.
            others = ",".join(map(str, range(count // 2, count)))
            quietly(CLIENT, "reserve", "--ids", others)
            tool.count_jobs = lambda: len(status()["jobs"]) - 1
            measures: dict[str, Callable[[], list[float]]] = {
                "wrap": lambda: measure_wrap(tool.wrap, 200),
                "wrap after a pause": lambda: measure_wrap(tool.wrap, 10, pause=0.2),
                "hand-off": lambda: measure_hand_off(tool, folder, 40),
                "status": lambda: [
                    time_process([CLIENT, "status"], dict(os.environb)) for _ in range(20)
                ],
            }
            samples: dict[tuple[str, float], list[float]] = defaultdict(list)
            # The drivers take turns, so that a change in the machine's speed reaches both.
            for _ in range(options.rounds):
                for list_ms in (0, options.list_ms):
                    write_machine(folder, count, list_ms, busy=True)
                    for name, take in measures.items():
                        wait_until(lambda: tool.count_jobs() == 0, "the last job to end")
                        samples[name, list_ms] += take()
            quietly(CLIENT, "kill", "--mine")
        for name in measures:
            instant, slow = (statistics.median(samples[name, ms]) for ms in (0, options.list_ms))
            tail = statistics.quantiles(samples[name, options.list_ms], n=10)[-1]
            label = f"{name}, {count} GPUs"
            print(f"{label:<30}{instant:>9.2f}{slow:>9.2f}{slow - instant:>9.2f}{tail:>11.2f}")


if __name__ == "__main__":
    main()
