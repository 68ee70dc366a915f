"""What goes wrong, in a seeded order."""

import contextlib
import os
import random
import signal
import time
from collections import Counter

from harness import children_of

USUAL_LATENCY = {"processes": 0.2, "other": 0}


def program_of(pid):
    with contextlib.suppress(OSError):
        return os.readlink(f"/proc/{pid}/exe")
    return ""


class Faults:
    def __init__(self, server, seed, has_own_disk, while_down, output_disk=None):
        self.server = server
        self.chance = random.Random(seed)
        self.while_down = while_down
        self.counts = Counter()
        self.killed = {1}  # A job whose supervisor has just been killed takes init for it.
        self.passing = {"driver hangs": self.hang, "GPUs lost": self.lose_gpu}
        self.passing |= {"driver slows": self.slow_down, "memory lingers": self.linger}
        self.passing |= {
            "probes stopped": lambda: self.stop_one("-probe"),
            "launchers stopped": lambda: self.stop_one("-launcher"),
            "supervisors stopped": lambda: self.stop_one("-launcher", below="-launcher"),
        }
        self.output_disk = output_disk
        if output_disk:
            self.passing["output freezes"] = self.freeze_output
        self.late_memory = []  # For each time: the GPU's UUID, and from when until when.
        if has_own_disk:
            self.passing["disk fills"] = self.fill_disk
        self.mends = {}  # By fault: when it passes, and how.

    def all_have_struck(self):
        kills = ["probes killed", "launchers killed", "supervisors killed"]
        return all(self.counts[name] for name in [*kills, *self.passing])

    def choose_passing(self):
        """Those that have yet to strike go first, which keeps a short campaign short."""
        names = sorted(self.passing)
        return self.chance.choice([name for name in names if not self.counts[name]] or names)

    def helpers(self, name, parents):
        found = []
        for parent in parents:
            with contextlib.suppress(OSError):
                found += [pid for pid in children_of(parent) if program_of(pid).endswith(name)]
        return found

    def kill_one(self, what, pids):
        with contextlib.suppress(ProcessLookupError, IndexError):
            pid = self.chance.choice(pids)
            pidfd = os.pidfd_open(pid)
            with open(pidfd):
                if program_of(pid).startswith(str(self.server.sandbox.programs)):
                    signal.pidfd_send_signal(pidfd, signal.SIGKILL)
                    self.counts[what] += 1
                    self.killed.add(pid)

    def kill_daemon(self):
        self.server.crash()
        self.counts["daemons killed"] += 1
        time.sleep(self.chance.choice([0, 0, 0.02, 0.1]))
        self.while_down()
        if self.chance.random() < 0.2:
            starting = self.server.spawn_daemon()
            time.sleep(self.chance.uniform(0, 0.03))
            starting.kill()
            starting.wait()
            self.counts["daemons killed as they started"] += 1
        self.server.start()

    def hang(self):
        self.server.machine.set_hang(True)
        return lambda: self.server.machine.set_hang(False)

    def slow_down(self):
        self.server.machine.set(latency_ms={"processes": 12, "other": 1})
        return lambda: self.server.machine.set(latency_ms=USUAL_LATENCY)

    def linger(self):
        """Memory that no process explains, as after the job that is on the GPU now has ended."""
        index = self.chance.randrange(len(self.server.machine.gpus))
        self.server.machine.change(index, unlisted_memory_mib=30000)
        began = time.monotonic_ns()

        def free():
            uuid = self.server.machine.gpus[index]["uuid"]
            self.late_memory.append((uuid, began, time.monotonic_ns()))
            self.server.machine.change(index, unlisted_memory_mib=0)

        return free

    def stop_one(self, name, below=None):
        parents = [self.server.daemon.pid]
        with contextlib.suppress(ProcessLookupError, IndexError):
            pid = self.chance.choice(
                self.helpers(name, self.helpers(below, parents) if below else parents)
            )
            pidfd = open(os.pidfd_open(pid))

            def resume():
                with pidfd, contextlib.suppress(ProcessLookupError):
                    signal.pidfd_send_signal(pidfd.fileno(), signal.SIGCONT)

            if program_of(pid).startswith(str(self.server.sandbox.programs)):
                with contextlib.suppress(ProcessLookupError):
                    signal.pidfd_send_signal(pidfd.fileno(), signal.SIGSTOP)
            return resume
        return None

    def freeze_output(self):
        self.output_disk.stall()
        return self.output_disk.thaw

    def lose_gpu(self):
        index = self.chance.randrange(len(self.server.machine.gpus))
        self.server.machine.change(index, lost=True)
        return lambda: self.server.machine.change(index, lost=False)

    def fill_disk(self):
        ballast = self.server.state / "ballast"
        with open(ballast, "wb", buffering=0) as file:
            for size in (1 << 24, 1 << 18, 1 << 12):
                with contextlib.suppress(OSError):
                    while True:
                        os.posix_fallocate(file.fileno(), file.seek(0, os.SEEK_END), size)
        return ballast.unlink

    def mend(self, now=float("inf")):
        for name in [name for name, (due, _) in self.mends.items() if due <= now]:
            self.mends.pop(name)[1]()

    def strike(self, spare_daemon):
        """One fault, after a pause. Faults that take time to pass overlap with later ones."""
        assert self.server.daemon.poll() is None, self.server.log.read_text()[-3000:]
        time.sleep(self.chance.expovariate(6))
        self.mend(time.monotonic())
        daemon = [self.server.daemon.pid]
        draw = self.chance.random()
        if draw < 0.4:
            if not spare_daemon:
                self.kill_daemon()
        elif draw < 0.5:
            self.kill_one("probes killed", self.helpers("-probe", daemon))
        elif draw < 0.55:
            self.kill_one("launchers killed", self.helpers("-launcher", daemon))
        elif draw < 0.75:
            launchers = self.helpers("-launcher", daemon)
            self.kill_one("supervisors killed", self.helpers("-launcher", launchers))
        elif (name := self.choose_passing()) not in self.mends:
            if mend := self.passing[name]():
                # Some stalls must outlast the daemon's patience, which is a few seconds.
                lasts = ("stopped" in name or "freezes" in name) and self.chance.random() < 0.25
                self.mends[name] = (
                    time.monotonic() + self.chance.uniform(0, 6 if lasts else 1),
                    mend,
                )
                self.counts[name] += 1
