"""What the benchmarks share: a root daemon with the fence on, and ways to time commands."""

import contextlib
import json
import os
import stat
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

BUILD = Path(__file__).resolve().parent.parent / "build" / "release"
PROGRAMS = Path(os.environ.get("GPU_LEASE_BIN", BUILD / "bin"))
CLIENT = str(PROGRAMS / "gpu-lease")
STAMP = str(PROGRAMS / "bench-stamp")
UNUSED_MAJOR = 60  # Reserved for local use, so opening a node reaches no driver.


def wait_until(condition: Callable[[], bool], what: str) -> None:
    deadline = time.monotonic() + 60
    while not condition():
        if time.monotonic() > deadline:
            sys.exit(f"gave up waiting for {what}")
        time.sleep(0.005)


def status() -> Any:
    return json.loads(subprocess.check_output([CLIENT, "status", "--json"]))


def quietly(*command: str) -> None:
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def write_machine(folder: Path, count: int = 8, list_ms: float = 0, busy: bool = False) -> Path:
    """On a `busy` machine a desktop program is on every GPU, in both of the driver's lists."""
    gpus = []
    desktop = [{"pid": os.getpid(), "memory_mib": 54, "type": "both"}]
    for index in range(count):
        node = folder / f"nvidia{index}"
        node.unlink(missing_ok=True)
        os.mknod(node, 0o666 | stat.S_IFCHR, os.makedev(UNUSED_MAJOR, index))
        gpus.append(
            {
                "uuid": f"GPU-{index:08x}-0000-4000-8000-000000000000",
                "pci": f"0000:{0x10 + index:02x}:00.0",
                "minor": index,
                "memory_mib": 81559,
                "node": str(node),
                "processes": desktop if busy else [],
                "utilization": 90 if busy else 0,
            }
        )
    machine = folder / "machine.json"
    draft = machine.with_suffix(".new")
    latency = {"processes": list_ms, "other": 0.05 if list_ms else 0}
    draft.write_text(json.dumps({"gpus": gpus, "latency_ms": latency}))
    draft.replace(machine)
    return machine


def time_process(command: list[str], environment: dict[bytes, bytes]) -> float:
    no_output = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
    began = time.perf_counter_ns()
    pid = os.posix_spawn(command[0], command, environment, file_actions=no_output)
    _, wait_status = os.waitpid(pid, 0)
    elapsed = time.perf_counter_ns() - began
    if wait_status != 0:
        sys.exit(f"{command} failed")
    return elapsed / 1e6


def measure_wrap(prefix: list[str], runs: int, pause: float = 0) -> list[float]:
    environment = dict(os.environb)
    times = []
    for _ in range(runs):
        if pause:
            time.sleep(pause)
        times.append(time_process([*prefix, "/bin/true"], environment))
    return times


@contextlib.contextmanager
def work_folder() -> Iterator[Path]:
    if os.geteuid() != 0:
        sys.exit("run this as root: it measures with the fence on")
    if "GPU_LEASE_BIN" not in os.environ:
        targets = ["all", "bench-stamp", "bench-slow-sync"]
        quietly("cmake", "--build", str(BUILD), "--target", *targets)
    # /var/tmp is on a disk, as a real state folder is.
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name:
        yield Path(name)


class Daemon:
    def __init__(self, folder: Path, config: str = "", client: str = CLIENT) -> None:
        self.folder = folder
        self.client = client
        self.machine = write_machine(folder)
        self.socket = folder / "gpu-lease.sock"
        self.database = folder / "gpu-lease.sock.state/private/state.db"
        (folder / "config.toml").write_text(config)
        os.environ["GPU_LEASE_SOCKET"] = str(self.socket)

    def start(self, variables: dict[str, str] | None = None) -> None:
        self.socket.unlink(missing_ok=True)
        flags = [f"--simulate={self.machine}", f"--config={self.folder}/config.toml"]
        with open(self.folder / "daemon.log", "ab") as log:
            self.process = subprocess.Popen(
                [self.client, "daemon", *flags], stderr=log, env=os.environ | (variables or {})
            )
        wait_until(self.socket.exists, "the daemon")

    def stop(self) -> None:
        self.process.terminate()
        self.process.wait()

    def __enter__(self) -> "Daemon":
        self.start()
        opened = subprocess.run(
            [self.client, "run", "--ids", "0", "--", "cat", self.folder / "nvidia1"],
            capture_output=True,
            env=dict(os.environ, LC_ALL="C"),
        )
        if b"Operation not permitted" not in opened.stderr:
            self.stop()
            sys.exit(f"the fence is not on, so the figures would flatter us: {opened.stderr!r}")
        return self

    def __exit__(self, *error: object) -> None:
        self.stop()
