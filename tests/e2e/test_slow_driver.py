"""A real driver takes milliseconds over a list of processes, stalls, and frees memory late."""

import json
import signal
import socket
import time
from collections import Counter

import pytest
from conftest import SHORT_GRACE
from harness import PATIENCE, until_file, wait_until

DESKTOP = [{"pid": 4_000_000, "memory_mib": 54, "type": "both"}]


class CallLog:
    def __init__(self, server):
        self.path = server.sandbox.folder / "calls"
        self.path.touch()
        self.path.chmod(0o666)
        server.machine.set(call_log=str(self.path))
        self.uuids = [gpu["uuid"] for gpu in server.machine.gpus]

    def count(self, call):
        """By the GPU's index."""
        lines = [line.split() for line in self.path.read_text().split("\n")[:-1]]
        return Counter(self.uuids.index(uuid) for name, uuid in lines if name == call)


def slow_server(make_server, ms, gpus=8, other=0, config=SHORT_GRACE):
    server = make_server(gpus=gpus, config=config)
    server.machine.set(latency_ms={"processes": ms, "other": other})
    return server


def test_only_the_gpu_that_is_granted_has_its_processes_listed(make_server):
    server = slow_server(make_server, 30)
    for index in range(8):
        server.machine.change(index, processes=DESKTOP)
    log = CallLog(server)
    server.output("run", "--count", 8, "true")
    wait_until(lambda: not server.status()["jobs"])
    before = log.count("processes")
    server.output("run", "--ids", 5, "true")
    server.await_job(2, state="succeeded")
    samples = log.count("utilization")[0]
    wait_until(lambda: server.status() and log.count("utilization")[0] > samples + 3)
    assert log.count("processes") - before == {5: 2}

    server.machine.change(2, processes=[{"pid": 4_000_001, "memory_mib": 9000}])
    wait_until(lambda: server.gpu_states()[2] == "outside")


def test_a_grant_is_not_held_up_by_the_reading_of_other_gpus(make_server):
    server = slow_server(make_server, 300, gpus=32)
    log = CallLog(server)
    for index in range(31):
        server.machine.change(index, unlisted_memory_mib=100)
    assert server.status()["driver_slow"]
    server.output("run", "--ids", 31, "true")
    assert len(log.count("processes")) < 16


def test_slow_is_not_dead(make_server):
    server = slow_server(make_server, 12, other=12)
    assert not server.status()["stale"]
    assert server.gpu_states() == ["free"] * 8
    assert "no GPU is granted" not in server.output("status")
    doctor = server.call("doctor")
    assert doctor.returncode == 0 and "reboot" not in doctor.stdout
    assert "reading one has lately taken up to" in doctor.stdout


def test_a_survey_that_takes_longer_than_the_timeout_is_not_a_hang(make_server, request):
    server = make_server(gpus=8, config='[gpus]\ndriver_timeout = "1s"\n', start=False)
    server.machine.set(latency_ms={"processes": 20, "other": 20})
    server.start()
    request.addfinalizer(server.close)
    assert server.output("run", "echo", "ran") == "ran\n"
    assert "not answering" not in server.log.read_text()


def test_idle_and_share_enforcement_go_on_when_a_round_takes_seconds(make_server, sandbox):
    config = SHORT_GRACE + '[idle]\nlimit = "1s"\ngrace = "1s"\n'
    server = slow_server(make_server, 60, other=30, config=config)
    idle = server.hold("--ids", 0)
    greedy = server.launch(
        f"echo $$ > pid; {until_file('release')}", "--ids", 1, "--share", "--memory", 1
    )
    server.machine.change(1, processes=[{"pid": sandbox.read_pid("pid"), "memory_mib": 9000}])
    waiter = server.launch("true", "--ids", 0, "--wait")
    assert "and booked" in greedy.stderr.readline()
    assert (idle.wait(PATIENCE), waiter.wait(PATIENCE)) == (143, 0)


def test_a_stall_of_three_seconds_fails_no_run(plain_server):
    server = plain_server
    server.machine.set_hang(True)
    run = server.spawn("run", "echo", "ran")
    waiter = server.launch("true", "--wait")
    assert "the driver is slow" in waiter.stderr.readline()
    doctor = server.spawn("doctor")
    text = wait_until(lambda: "for 3s" in (text := server.output("status")) and text)
    assert "the driver is slow" in text and "no GPU is granted" not in text
    server.machine.set_hang(False)
    assert run.communicate(timeout=PATIENCE) == ("ran\n", "")
    assert (waiter.wait(PATIENCE), doctor.wait(PATIENCE)) == (0, 0)


@pytest.mark.parametrize(
    "command",
    [
        ["run", "--wait-timeout", "1s", "touch", "ran"],
        ["run", "--wait-timeout", "1s", "--within-visible", "touch", "ran"],
        ["run", "--wait-timeout", "1s", "--in", "1", "touch", "ran"],
        ["wait", "--timeout", "1s", "1"],
    ],
    ids=["run", "within-visible", "in", "wait"],
)
@pytest.mark.parametrize("backlog", ["empty", "full"])
def test_a_clients_timeout_holds_with_the_daemon_stopped(plain_server, sandbox, command, backlog):
    server = plain_server
    server.output("reserve")
    with socket.socket(socket.AF_UNIX) as deaf, socket.socket(socket.AF_UNIX) as first:
        path = sandbox.folder / "deaf.sock"
        deaf.bind(str(path))
        path.chmod(0o666)
        deaf.listen(0)
        first.connect(str(path))
        server.daemon.send_signal(signal.SIGSTOP)
        try:
            where = path if backlog == "full" else server.socket
            result = server.call(*command, env={"GPU_LEASE_SOCKET": str(where)})
        finally:
            server.daemon.send_signal(signal.SIGCONT)
    assert result.returncode == 75 and "the daemon has not answered" in result.stderr
    wait_until(lambda: [job["id"] for job in server.status()["jobs"]] == [1])
    assert not sandbox.has("ran")


def test_a_little_memory_that_stays_is_waited_for_during_three_seconds(make_server, sandbox):
    server = make_server(gpus=1)
    first = server.hold()
    server.machine.change(0, unlisted_memory_mib=1000)
    began = time.monotonic()
    sandbox.touch("release")
    assert first.wait(PATIENCE) == 0
    second = server.spawn("run", "echo", "ran")
    is_waiting = second.poll() is None and server.gpu_states() == ["leased"]
    # On a busy machine the wait may be over before that look.
    assert is_waiting or time.monotonic() - began >= 3
    assert second.communicate(timeout=PATIENCE) == ("ran\n", "")
    assert time.monotonic() - began >= 3


def test_the_next_run_waits_for_memory_that_is_freed_late(make_server, sandbox):
    server = make_server(gpus=1)
    first = server.hold()
    server.machine.change(0, unlisted_memory_mib=30000)
    log = CallLog(server)
    sandbox.touch("release")
    assert first.wait(PATIENCE) == 0
    second = server.spawn("run", "echo", "ran")
    # This many looks take over a second.
    wait_until(lambda: log.count("processes")[0] > 28)
    assert second.poll() is None and server.gpu_states() == ["leased"]
    server.machine.change(0, unlisted_memory_mib=0)
    assert second.communicate(timeout=PATIENCE) == ("ran\n", "")


def test_a_waiter_is_told_that_memory_is_being_freed(make_server, sandbox):
    server = make_server(gpus=1)
    first = server.hold()
    server.machine.change(0, unlisted_memory_mib=30000)
    sandbox.touch("release")
    assert first.wait(PATIENCE) == 0
    assert "until the driver has freed its memory" in server.output("why", server.submit("true"))


def test_memory_that_was_there_before_a_job_is_not_waited_for(make_server):
    server = make_server(gpus=1)
    server.machine.change(0, unlisted_memory_mib=900, processes=DESKTOP)
    server.output("run", "true")
    assert server.status()["jobs"] == []


@pytest.mark.parametrize(
    "disturbance, state",
    [
        ({"unlisted_memory_mib": 30000}, "leased"),
        ({"processes": [{"pid": 1}]}, "outside"),
        ({"errors": {"processes": 10}}, "unknown"),
        ({"errors": {"handle": 999}}, "failed"),
        ({"processes": [{"pid": 1, "memory_mib": 9000, "type": "graphics"}]}, "free"),
    ],
    ids=["late memory", "outside use", "a failed query", "a lost GPU", "drawing"],
)
def test_a_moments_disturbance_takes_no_kept_gpu_from_the_first_waiter(
    make_server, sandbox, disturbance, state
):
    server = make_server(gpus=4)
    server.hold("--ids", 0, "--time", "11m", gate="last")
    brief = server.hold("--ids", 1, "--time", "1m")
    wide = server.submit_line("echo wide >> order", "--gpus", 4, "--memory", 80)
    later = server.submit_line("echo later >> order", "--array", "1-6")
    promise = server.show(wide)["expected_start"]

    server.machine.change(1, **disturbance)
    sandbox.touch("release")
    assert brief.wait(PATIENCE) == 0
    assert server.gpu_states() == ["leased", state, "free", "free"]
    assert server.show(wide)["expected_start"] == pytest.approx(promise, abs=1)

    server.machine.change(1, unlisted_memory_mib=0, processes=[], errors={})
    sandbox.touch("last")
    assert server.wait(wide, later) == 0
    assert sandbox.read("order").split() == ["wide"] + ["later"] * 6


def test_outside_use_that_lasts_keeps_no_gpu_idle(make_server, sandbox):
    server = make_server(gpus=3, config='[policy]\nfirst_hold = "1s"\n')
    server.hold("--ids", 0, "--time", "11m")
    wide = server.submit_line("true", "--gpus", 3)
    later = server.submit_line("true")
    server.machine.change(1, unlisted_memory_mib=30000)
    assert server.wait(later) == 0
    assert "outside use" in json.loads(server.output("why", wide, "--json"))["reason"]
