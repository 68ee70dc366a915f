"""Real daemons, users and device nodes for the end-to-end tests. Only the GPU is simulated."""

import contextlib
import json
import os
import pwd
import resource
import select
import signal
import socket
import stat
import subprocess
import time
from pathlib import Path

PATIENCE = 30
UNUSED_MAJOR = 60  # Reserved for local use: opening a node gives ENXIO, unless it is fenced.
IS_ROOT = os.geteuid() == 0
PYTHON = "/usr/bin/python3"


@contextlib.contextmanager
def tmpfs(folder, options):
    """Makes the folder, with a small disk of its own."""
    folder.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", options, "none", folder], check=True)
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def wait_until(condition, what="a condition", patience=PATIENCE):
    """Returns the first true value of condition()."""
    deadline = time.monotonic() + patience
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.01)
    return value


def process_state(pid):
    """The letter that ps shows, or None if the process has exited."""
    try:
        letter = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    except (FileNotFoundError, ProcessLookupError):
        return None
    return None if letter in "ZX" else letter


def is_alive(pid):
    return process_state(pid) is not None


def children_of(pid):
    return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def cgroup_mount():
    for line in Path("/proc/self/mountinfo").read_text().splitlines():
        if " - cgroup2 " in line:
            return Path(line.split()[4])
    return None


def inside(cgroup):
    """What to put before a command to run it in this cgroup."""
    return ["sh", "-c", f'echo $$ > {cgroup}/cgroup.procs && exec "$@"', "sh"]


def job_cgroups(folder):
    """Unlike glob, os.walk bears folders that vanish under it."""
    return [name for _, names, _ in os.walk(folder) for name in names if name.startswith("job-")]


def as_user(name):
    """Popen's arguments for running as this user; None is whoever runs the tests."""
    if name is None:
        return {}
    entry = pwd.getpwnam(name)
    return {"user": entry.pw_uid, "group": entry.pw_gid, "extra_groups": []}


def open_result(text):
    """What came of `cat` on a test's device file. No driver is behind it, so ENXIO is success."""
    meanings = {"No such device": "open", "not permitted": "fenced", "denied": "locked"}
    return [word for line in text.splitlines() for sign, word in meanings.items() if sign in line]


class Sandbox:
    """A folder that every test user can write, and the processes that a test started."""

    def __init__(self, folder, programs):
        self.folder = folder
        self.programs = programs
        self.processes = []
        self.pidfds = []
        self.environment = {
            "PATH": f"{programs}:/usr/bin:/bin",
            "HOME": str(folder),
            "LANG": "C.UTF-8",
            "TERM": "xterm",
        }

    def spawn(self, command, user=None, env=None, **options):
        defaults = {"stdin": subprocess.DEVNULL, "cwd": self.folder, "text": True}
        defaults |= {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        process = subprocess.Popen(
            [str(word) for word in command],
            env=self.environment | (env or {}),
            **(defaults | as_user(user) | options),
        )
        self.processes.append(process)
        return process

    def call(self, command, input=None, **options):
        if input is not None:
            options["stdin"] = subprocess.PIPE
        process = self.spawn(command, **options)
        stdout, stderr = process.communicate(input, timeout=PATIENCE)
        return subprocess.CompletedProcess(command, process.returncode, stdout, stderr)

    def adopt(self, pid):
        """Ends this process, which a test started indirectly, when the test is over."""
        with contextlib.suppress(ProcessLookupError):
            self.pidfds.append(os.pidfd_open(pid))
        return pid

    def read(self, name):
        """Waits for a job to write a whole line to this file."""
        path = self.folder / name
        wait_until(lambda: path.exists() and path.read_text().endswith("\n"), f"the file {name}")
        return path.read_text().strip()

    def read_pid(self, name):
        return self.adopt(int(self.read(name)))

    def touch(self, name):
        (self.folder / name).touch()

    def has(self, name):
        return (self.folder / name).exists()

    def close(self):
        for process in self.processes:
            process.kill()
            process.wait()
            for stream in (process.stdin, process.stdout, process.stderr):
                if stream:
                    stream.close()
        for pidfd in self.pidfds:
            with contextlib.suppress(ProcessLookupError):
                signal.pidfd_send_signal(pidfd, signal.SIGKILL)
            select.select([pidfd], [], [], PATIENCE)
            os.close(pidfd)


def until_file(name):
    """A shell command that ends when the test creates this file, or removes the folder."""
    return f"while [ ! -e {name} ] && [ -e $HOME ]; do sleep 0.02; done"


class Machine:
    """A simulated machine's file, which the daemon follows."""

    def __init__(self, folder, minors, nodes):
        self.path = folder / "machine.json"
        self.hang = False
        self.extras = {}
        self.gpus = []
        for index, minor in enumerate(minors):
            gpu = {
                "uuid": f"GPU-{0xA0 + index:08x}-0000-4000-8000-000000000000",
                "pci": f"0000:{0x17 + index:02x}:00.0",
                "minor": minor,
                "memory_mib": 81559,
            }
            if nodes:
                gpu["node"] = str(folder / f"nvidia{minor}")
                os.mknod(gpu["node"], stat.S_IFCHR, os.makedev(UNUSED_MAJOR, minor))
                os.chmod(gpu["node"], 0o666)
            self.gpus.append(gpu)
        self.write()

    def write(self):
        draft = self.path.with_suffix(".new")
        draft.write_text(json.dumps({"hang": self.hang, "gpus": self.gpus} | self.extras))
        draft.chmod(0o644)
        draft.replace(self.path)

    def change(self, index, **values):
        self.gpus[index].update(values)
        self.write()

    def set(self, **values):
        """Changes the keys that stand beside the GPUs."""
        self.extras.update(values)
        self.write()

    def set_hang(self, hang):
        self.hang = hang
        self.write()


class Wire:
    """A client of the wire protocol."""

    def __init__(self, path):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(PATIENCE)
        self.socket.connect(str(path))
        self.lines = self.socket.makefile("rb")

    def send(self, message):
        line = message if isinstance(message, bytes) else json.dumps(message).encode()
        self.socket.sendall(line + b"\n")

    def receive(self):
        line = self.lines.readline()
        return json.loads(line) if line else None

    def ask(self, message):
        self.send(message)
        return self.receive()

    def close(self):
        self.lines.close()
        self.socket.close()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.close()


class Server:
    """A daemon on a simulated machine, and the commands of a user of it."""

    def __init__(self, sandbox, folder, machine, config, daemon_user, client_user):
        self.sandbox = sandbox
        self.machine = machine
        self.daemon_user = daemon_user
        self.client_user = client_user
        self.socket = folder / "daemon.sock"
        self.state = folder / "state"
        self.log = folder / "daemon.log"
        self.config = folder / "config.toml"
        self.config.write_text(config)
        self.daemon = None

    def daemon_command(self):
        paths = ["--state-dir", self.state, "--config", self.config]
        return ["gpu-lease", "daemon", self.socket, *paths, "--simulate", self.machine.path]

    def spawn_daemon(self, **options):
        with open(self.log, "ab") as log:
            options = {"user": self.daemon_user, "stdout": log, "stderr": log} | options
            return self.sandbox.spawn(self.daemon_command(), **options)

    def start(self, **options):
        self.daemon = self.spawn_daemon(**options)
        wait_until(self.answers, "the daemon")

    def answers(self):
        assert self.daemon.poll() is None, self.log.read_text()
        try:
            Wire(self.socket).close()
        except (FileNotFoundError, ConnectionRefusedError):
            return False
        return True

    def stop(self, how=signal.SIGTERM):
        self.daemon.send_signal(how)
        return self.daemon.wait(PATIENCE)

    def crash(self):
        self.stop(signal.SIGKILL)

    def fill_disk(self):
        """Makes every write of this daemon's fail, until it is started again."""
        resource.prlimit(self.daemon.pid, resource.RLIMIT_FSIZE, (1, 1))

    def reconfigure(self, old, new):
        self.config.write_text(self.config.read_text().replace(old, new))
        self.output("admin", "reload", user=self.daemon_user)

    def _as_client(self, options):
        env = {"GPU_LEASE_SOCKET": str(self.socket)} | options.get("env", {})
        return {"user": self.client_user} | options | {"env": env}

    def spawn_program(self, *command, **options):
        return self.sandbox.spawn(command, **self._as_client(options))

    def call_program(self, *command, **options):
        return self.sandbox.call(command, **self._as_client(options))

    def spawn(self, *arguments, **options):
        return self.spawn_program("gpu-lease", *arguments, **options)

    def call(self, *arguments, **options):
        return self.call_program("gpu-lease", *arguments, **options)

    def output(self, *arguments, **options):
        """The stdout of a command that must succeed without a word on stderr."""
        result = self.call(*arguments, **options)
        assert (result.returncode, result.stderr) == (0, ""), result
        return result.stdout

    def status(self):
        return json.loads(self.output("status", "--json"))

    def gpu_states(self):
        return [gpu["state"] for gpu in self.status()["gpus"]]

    def show(self, job):
        return json.loads(self.output("show", job, "--json"))

    def await_job(self, job, **wanted):
        def matches():
            view = self.show(job)
            return view if wanted.items() <= view.items() else None

        return wait_until(matches, f"job {job} to have {wanted}")

    def end_soon(self, job):
        """Lowers a running job's time limit to a second from now."""

        def lowered():
            limit = round(time.time() - self.show(job)["started_at"] + 1)
            return self.call("update", job, "--time", f"{limit}s").returncode == 0

        wait_until(lowered, f"a lower limit for job {job}")

    def launch(self, script, *flags, **options):
        """Starts `run` with a shell script, and returns it once it is queued or running."""
        name = f"launch-{len(self.sandbox.processes)}"
        process = self.spawn("run", "--name", name, *flags, "--", "sh", "-c", script, **options)
        process.job = self.job_named(name)["id"]
        return process

    def job_named(self, name):
        def listed():
            return next((job for job in self.status()["jobs"] if job["name"] == name), None)

        return wait_until(listed, f"the job {name}")

    def hold(self, *flags, gate="release", **options):
        """A job that holds or waits for GPUs until the test creates the file `gate`."""
        return self.launch(until_file(gate), *flags, **options)

    def submit(self, *arguments, **options):
        return int(self.output("submit", "--quiet", *arguments, **options))

    def submit_line(self, line, *flags, **options):
        return self.submit(*flags, "--command", line, **options)

    def wait(self, *jobs):
        return self.call("wait", *jobs).returncode

    def logs(self, job, *flags):
        """One stream of a job: its output, unless the flags ask for its errors."""
        return self.output("logs", job, *flags, *([] if "--stderr" in flags else ["--stdout"]))

    def result_of(self, line, *flags, **options):
        """The output of a submitted line that must succeed."""
        job = self.submit_line(line, *flags, **options)
        assert self.wait(job) == 0, self.output("show", job)
        return self.logs(job)

    def query(self, sql):
        """Runs a statement on the database, as the daemon's user."""
        script = (
            "import json, sqlite3, sys; database = sqlite3.connect(sys.argv[1]);"
            "print(json.dumps(database.execute(sys.argv[2]).fetchall())); database.commit()"
        )
        command = [PYTHON, "-c", script, self.state / "private/state.db", sql]
        return json.loads(self.sandbox.call(command, user=self.daemon_user).stdout)

    def forget_boot(self):
        """Makes the next start look like the first after a reboot."""
        self.query("UPDATE settings SET value = 'earlier' WHERE name = 'boot'")

    def close(self):
        """Stops every job, so that the daemon leaves no cgroup behind."""
        self.machine.extras.pop("latency_ms", None)
        self.machine.set_hang(False)
        for index in range(len(self.machine.gpus)):
            self.machine.change(index, processes=[], unlisted_memory_mib=0)
        if self.daemon.poll() is not None:
            self.start()
        with Wire(self.socket) as wire:

            def all_ended():
                jobs = [job["id"] for job in wire.ask({"action": "overview"})["jobs"]]
                wire.ask({"action": "kill", "jobs": jobs, "any_user": True})
                return not jobs

            wait_until(all_ended, "the jobs to end")
        assert self.stop() == 0
