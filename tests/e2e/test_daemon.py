"""Starting the daemon, finding it, and the personal one."""

import ctypes.util
import fcntl
import os
import re
import socket
import struct
import subprocess
from pathlib import Path

import pytest
from harness import PATIENCE, Wire, is_alive, until_file, wait_until

MACHINE_FILES = [
    "/var/run/gpu-lease.sock",
    "/var/run/gpu-lease.sock.lock",
    "/etc/gpu-lease/config.toml",
]
without_machine_daemon = pytest.mark.skipif(
    any(map(os.path.exists, MACHINE_FILES)), reason="a machine daemon is installed here"
)
without_driver = pytest.mark.skipif(
    ctypes.util.find_library("nvidia-ml") is not None, reason="this machine has an NVIDIA driver"
)


def one_line(result, status):
    assert result.returncode == status
    (line,) = result.stderr.splitlines()
    return line


def test_one_daemon_for_each_socket_and_state_folder(plain_server, sandbox):
    other = plain_server.socket.with_name("other")
    for path, state in [(plain_server.socket, other), (other, plain_server.state)]:
        second = plain_server.call("daemon", path, "--state-dir", state, "--simulate", 1)
        assert "already running" in one_line(second, 125)
    assert plain_server.gpu_states() == ["free", "free"]


def times_asleep(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.search(r"^voluntary_ctxt_switches:\s*(\d+)", status, re.MULTILINE)[1])


@pytest.mark.parametrize("held", ["daemon.sock.lock", "state/private/lock", "daemon.sock"])
def test_a_daemon_waits_for_what_a_killed_ones_child_still_holds(plain_server, held):
    plain_server.crash()
    path = plain_server.socket.parent / held
    if path == plain_server.socket:
        path.unlink()
        leftover = socket.socket(socket.AF_UNIX)
        leftover.bind(str(path))
        leftover.listen(socket.SOMAXCONN)
        path.chmod(0o666)
    else:
        leftover = open(path)
        fcntl.flock(leftover, fcntl.LOCK_EX)
    with leftover:
        plain_server.daemon = daemon = plain_server.spawn_daemon()
        wait_until(lambda: daemon.poll() is not None or times_asleep(daemon) > 20)
    wait_until(plain_server.answers, "the daemon")
    assert plain_server.gpu_states() == ["free", "free"]


def test_daemons_with_their_own_sockets_leave_each_other_alone(make_either):
    first = make_either()
    holder = first.hold("--count", 2)
    second = make_either()
    second.output("run", "--count", 2, "true")
    second.stop()
    assert first.show(holder.job)["phase"] == "command"


def test_a_file_at_the_sockets_path_is_left_alone(sandbox):
    (sandbox.folder / "notes").write_text("precious")
    result = sandbox.call(["gpu-lease", "daemon", "notes", "--simulate", 1])
    assert "not a socket" in one_line(result, 2)
    assert (sandbox.folder / "notes").read_text() == "precious"


def test_a_missing_a_stale_and_a_refused_socket_each_have_their_message(plain_server):
    missing = plain_server.call("run", "--socket", "/nowhere/at.all", "true")
    assert "no daemon is running" in one_line(missing, 125)
    plain_server.socket.chmod(0)
    assert "sandbox" in one_line(plain_server.call("run", "true"), 125)
    assert '"socket_refused"' in plain_server.call("status", "--json").stdout
    plain_server.socket.chmod(0o666)
    plain_server.crash()
    assert "is stale" in one_line(plain_server.call("run", "true"), 125)


@pytest.mark.parametrize(
    "config, words",
    [
        ('\n[jobs]\ngrase = "5s"\n', "line 3: unknown key 'jobs.grase'; did you mean 'grace'"),
        ('[jobs]\n\n\ngrace = "soon"\n', "line 4: bad value for jobs.grace"),
        ("[jobs\n", "line 1"),
    ],
)
def test_a_bad_configuration_is_named_with_its_line(make_server, sandbox, config, words):
    server = make_server(config=config, start=False)
    assert words in one_line(sandbox.call(server.daemon_command()), 2)
    assert not server.state.exists()


@pytest.mark.parametrize("machine, words", [("0", "1 to 256"), ("none.json", "No such file")])
def test_a_bad_simulated_machine_is_refused(sandbox, machine, words):
    result = sandbox.call(["gpu-lease", "daemon", "s", "--simulate", machine])
    assert result.returncode == 2
    assert words in result.stderr


def test_the_log_tells_of_each_job_and_obeys_none(plain_server):
    plain_server.output("run", "true", "\x1b[2J\nforged")
    plain_server.await_job(1, state="succeeded")
    plain_server.stop()
    log = plain_server.log.read_text()
    assert "2 simulated GPUs; no fence" in log and "job 1 ended: succeeded" in log
    assert "\\x1b[2J\\nforged" in log


def test_a_log_that_nobody_reads_does_not_stall_the_daemon(plain_server):
    plain_server.stop()
    plain_server.start(stderr=subprocess.PIPE)
    script = f"for i in $(seq 400); do gpu-lease run true {'x' * 200} || exit; done"
    assert plain_server.call_program("sh", "-c", script).returncode == 0


class Personal:
    """A user with no daemon installed."""

    def __init__(self, sandbox, user):
        self.sandbox = sandbox
        self.options = {"user": user, "env": {"GPU_LEASE_SIMULATE": "2"}}

    def spawn(self, *arguments):
        return self.sandbox.spawn(["gpu-lease", *arguments], **self.options)

    def call(self, *arguments):
        return self.sandbox.call(["gpu-lease", *arguments], **self.options)

    def daemon_pids(self):
        pids = []
        for path in self.sandbox.folder.glob(".local/state/gpu-lease/*/daemon.sock"):
            folder = os.open(path.parent, os.O_PATH)  # The path may be too long for a socket.
            try:
                with Wire(f"/proc/self/fd/{folder}/daemon.sock") as wire:
                    peer = wire.socket.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
                    pids.append(self.sandbox.adopt(struct.unpack("3i", peer)[0]))
            except ConnectionRefusedError:
                pass
            os.close(folder)
        return pids


@pytest.fixture
def personal(sandbox, ordinary_user):
    user = Personal(sandbox, ordinary_user)
    yield user
    user.daemon_pids()


@without_machine_daemon
def test_a_personal_daemon_starts_once_for_commands_that_start_together(personal):
    claim = "mkdir $GPU_LEASE_UUIDS && sleep 0.02 && rmdir $GPU_LEASE_UUIDS"
    runs = [personal.spawn("run", "--wait", "sh", "-c", claim) for _ in range(10)]
    said = "".join(run.communicate(timeout=PATIENCE)[1] for run in runs)
    assert [run.returncode for run in runs] == [0] * 10
    assert said.count("a personal one was started with simulated GPUs") == 1
    assert personal.call("run", "true").stderr == ""
    assert len(personal.daemon_pids()) == 1


@without_machine_daemon
def test_a_running_job_brings_a_killed_personal_daemon_back(personal, sandbox):
    run = personal.spawn(
        "run", "--count=2", "sh", "-c", f"echo > up; {until_file('release')}; exit 4"
    )
    sandbox.read("up")
    (first,) = personal.daemon_pids()
    os.kill(first, 9)
    (second,) = wait_until(lambda: set(personal.daemon_pids()) - {first})
    assert personal.call("run", "true").returncode == 75
    sandbox.touch("release")
    assert run.wait(PATIENCE) == 4
    assert is_alive(second)
    assert personal.call("run", "--count=2", "true").returncode == 0


@without_machine_daemon
def test_a_personal_daemon_exits_when_idle_and_keeps_its_history(personal, sandbox):
    config = sandbox.folder / ".config" / "gpu-lease" / "config.toml"
    config.parent.mkdir(parents=True)
    config.write_text('[personal]\nidle_exit = "0.3s"\n')
    run = personal.spawn("run", "sh", "-c", f"echo > up; {until_file('release')}")
    sandbox.read("up")
    (daemon,) = personal.daemon_pids()
    sandbox.touch("release")
    assert run.wait(PATIENCE) == 0
    wait_until(lambda: not is_alive(daemon))
    assert "succeeded" in personal.call("show", 1).stdout


@without_machine_daemon
def test_the_simulate_flag_nests_and_is_part_of_the_advice(personal):
    run = ["run", "--simulate", 3]
    result = personal.call(*run, "gpu-lease", *run, "sh", "-c", "sleep 600 >/dev/null 2>&1 &")
    assert result.returncode == 0
    assert "'gpu-lease kill 1 --simulate 3'" in result.stderr
    assert personal.call("kill", 1, "--simulate", 3).returncode == 0


@without_machine_daemon
@without_driver
def test_with_no_gpu_the_error_says_what_was_looked_for(personal, sandbox):
    personal.call("run", "true")  # A simulated daemon must not answer for the real machine.
    for command in (["run", "true"], ["daemon", "own.sock"]):
        result = sandbox.call(["gpu-lease", *command], user=personal.options["user"])
        assert result.returncode == 125
        assert "libnvidia-ml.so.1" in result.stderr and "--simulate 4" in result.stderr


@pytest.mark.parametrize("sign", ["/run/gpu-lease.sock.lock", "/etc/gpu-lease/config.toml"])
def test_no_personal_daemon_starts_beside_a_machine_one_that_is_down(sandbox, sign, alice):
    hide = "mount -t tmpfs none /run && mount -t tmpfs none /etc && mkdir /etc/gpu-lease"
    script = f"{hide} && touch {sign} && GPU_LEASE_SIMULATE=2 gpu-lease run true"
    result = sandbox.call(["unshare", "--mount", "sh", "-c", script])
    assert "ask an admin" in one_line(result, 125)
    assert not sandbox.has(".local")


@pytest.mark.parametrize(
    "line", ["[“run”]", "[\nrun]", "[limits.users.josé]", "größe = 1", "a = 1ж"]
)
def test_a_typing_error_and_a_reload_leave_the_daemon_running(plain_server, line):
    plain_server.config.write_text(f"\n{line}\n")
    result = plain_server.call("admin", "reload")
    assert result.returncode == 2 and "line 2: Error while parsing" in result.stderr
    assert plain_server.output("run", "echo", "alive") == "alive\n"
