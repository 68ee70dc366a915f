"""Nothing acknowledged is lost or run twice."""

import os
import shutil
import signal
import time
from pathlib import Path

import pytest
from harness import PATIENCE, children_of, is_alive, job_cgroups, until_file, wait_until


def listing(server):
    return [(job["id"], job["state"]) for job in server.status()["jobs"]]


def test_a_crash_with_three_running_and_five_queued(make_either, sandbox):
    server = make_either(gpus=3)
    line = (
        "echo %{job.id} >> ran; echo $$ > pid-%{job.id}; "
        + until_file("go-%{job.id}")
        + "; exit %{job.id}"
    )
    jobs = [server.submit_line(line) for _ in range(8)]
    pids = [sandbox.read_pid(f"pid-{job}") for job in jobs[:3]]
    waiter = server.spawn("wait", 2)
    wait_until(lambda: len(os.listdir(f"/proc/{waiter.pid}/fd")) > 3, "wait to connect")
    server.crash()
    sandbox.touch("go-2")
    wait_until(lambda: not Path(f"/proc/{pids[1]}").exists())
    server.start()
    restarted = time.time()
    assert waiter.wait(PATIENCE) == 2
    assert server.show(2)["ended_at"] < restarted
    sandbox.read("pid-4")
    assert listing(server) == [(n, "queued") for n in (5, 6, 7, 8)] + [
        (n, "running") for n in (1, 3, 4)
    ]
    for job in jobs:
        sandbox.touch(f"go-{job}")
    assert [server.wait(job) for job in jobs] == jobs
    assert sorted(map(int, sandbox.read("ran").split())) == jobs


def test_a_crash_right_after_twenty_submits_keeps_them_all(server, sandbox):
    server.hold("--count", 2)
    jobs = [server.submit_line("echo $SECRET >> ran", env={"SECRET": str(n)}) for n in range(20)]
    server.crash()
    server.start()
    assert listing(server)[:-1] == [(job, "queued") for job in jobs]
    sandbox.touch("release")
    assert server.wait(*jobs) == 0
    assert sorted(map(int, sandbox.read("ran").split())) == list(range(20))


def test_crashes_at_any_moment_run_every_task_exactly_once(make_either, sandbox):
    server = make_either(gpus=4)
    claim = "mkdir $GPU_LEASE_UUIDS || exit 99; echo %{task.index} >> ran; rmdir $GPU_LEASE_UUIDS"
    sweep = server.submit_line(claim, "--array", "0-599")
    for progress in range(10, 500, 25):
        wait_until(lambda: len(sandbox.read("ran").split()) >= progress)
        server.crash()
        server.start()
    assert server.output("wait", sweep).endswith("600 of 600 tasks succeeded\n")
    assert sorted(map(int, sandbox.read("ran").split())) == list(range(600))


def test_after_a_reboot_running_jobs_are_lost_or_retried_and_the_queue_goes_on(server, sandbox):
    line = "[ $GPU_LEASE_ATTEMPT = 2 ] || { echo $PPID $$ > pids-%{job.id}; exec sleep 600; }"
    lost, retried = server.submit_line(line), server.submit_line(line, "--retries", 1)
    dependent, queued = server.submit("--after", lost, "true"), server.submit("true")
    pids = [int(pid) for job in (lost, retried) for pid in sandbox.read(f"pids-{job}").split()]
    server.crash()
    for pid in pids:
        os.kill(pid, signal.SIGKILL)
    server.forget_boot()
    server.start()
    assert [server.wait(job) for job in (lost, retried, dependent, queued)] == [125, 0, 143, 0]
    assert (server.show(lost)["state"], server.show(lost)["reason"]) == (
        "lost",
        "the machine restarted",
    )


def test_a_killed_supervisors_job_is_stopped_and_lost(server, sandbox):
    job = server.submit_line("trap '' TERM; echo $$ > command; kill -9 $PPID; exec sleep 600")
    command = sandbox.read_pid("command")
    assert server.wait(job) == 125
    assert not is_alive(command)


def test_a_stopped_supervisor_does_not_lift_the_time_limit(server, sandbox):
    job = server.submit_line(
        "echo $PPID > supervisor; kill -STOP $PPID; exec sleep 600", "--time", "1s"
    )
    supervisor = sandbox.read_pid("supervisor")
    assert server.wait(job) == 124
    os.kill(supervisor, signal.SIGCONT)
    wait_until(lambda: not is_alive(supervisor))


def test_a_job_that_can_never_be_launched_fails_and_blocks_nobody(plain_server):
    job = plain_server.submit("--hold", "true")
    log = plain_server.state / f"logs/job_{job}_stdout.log"
    log.unlink()
    log.mkdir()
    plain_server.output("release", job)
    assert plain_server.result_of("echo next", "--gpus", 2) == "next\n"
    assert plain_server.wait(job) == 125
    assert "cannot create the log" in plain_server.show(job)["reason"]


def test_killed_helpers_of_the_daemon_are_replaced(plain_server):
    plain_server.result_of("true")
    for pid in children_of(plain_server.daemon.pid):
        os.kill(pid, signal.SIGKILL)
    assert plain_server.result_of("echo fine") == "fine\n"


def test_a_queued_job_costs_no_process_and_no_descriptor(plain_server):
    def cost():
        pid = plain_server.daemon.pid
        return len(os.listdir(f"/proc/{pid}/fd")), len(children_of(pid))

    plain_server.hold("--count", 2)
    before = cost()
    plain_server.submit("--array", "1-2000", "true")
    for _ in range(20):
        plain_server.submit("true")
    wait_until(lambda: cost()[0] <= before[0])
    assert cost()[1] == before[1] and len(plain_server.status()["jobs"]) == 2021


def test_nothing_is_left_of_ended_jobs(make_server, sandbox, test_cgroup):
    server = make_server(root=True)
    sweep = server.submit_line(
        "echo $PPID >> supervisors; exit 1", "--array", "0-9", "--retries", 2
    )
    assert server.wait(sweep) == 1
    wait_until(lambda: not any(is_alive(int(pid)) for pid in sandbox.read("supervisors").split()))
    wait_until(lambda: not job_cgroups(test_cgroup))


def test_an_end_that_could_not_be_stored_outlasts_a_crash(make_server, sandbox):
    server = make_server(root=True)
    job = server.submit_line(f"echo once >> ran; {until_file('release')}", "--retries", 1)
    sandbox.read("ran")
    server.fill_disk()
    sandbox.touch("release")
    assert server.wait(job) == 0
    assert "cannot write" in server.status()["trouble"]
    server.crash()
    server.start()
    assert server.wait(job) == 0
    assert (sandbox.read("ran"), server.show(job)["attempt"]) == ("once", 1)


def test_an_unstored_end_outlasts_the_jobs_helper_and_a_crash(make_server, sandbox):
    server = make_server(root=True)
    shutil.copy("/bin/sleep", sandbox.folder / "sccache")
    line = "./sccache 600 & echo $! > helper; echo once >> ran; " + until_file("release")
    job = server.submit_line(line, "--retries", 1)
    helper = sandbox.read_pid("helper")
    wait_until(lambda: Path(f"/proc/{helper}/comm").read_text() == "sccache\n")
    server.fill_disk()
    sandbox.touch("release")
    assert server.wait(job) == 0
    os.kill(helper, signal.SIGKILL)
    wait_until(lambda: not Path(f"/proc/{helper}").exists())
    server.status()  # The supervisor's second report is read meanwhile.
    server.crash()
    server.start()
    assert server.wait(job) == 0
    assert (sandbox.read("ran"), server.show(job)["attempt"]) == ("once", 1)


@pytest.mark.parametrize("state, status", [("cancelled", 143), ("timed_out", 124)])
def test_a_stop_that_could_not_be_stored_outlasts_a_crash(make_server, sandbox, state, status):
    server = make_server(root=True)
    limit = "3s" if state == "timed_out" else "1h"
    job = server.submit_line("echo once >> ran; exec sleep 600", "--retries", 1, "--time", limit)
    sandbox.read("ran")
    server.fill_disk()
    if state == "cancelled":
        killed = server.call("kill", job)
        assert (killed.returncode, "a restart could undo it" in killed.stderr) == (0, True)
    assert server.wait(job) == status
    server.crash()
    server.start()
    assert server.wait(job) == status
    shown = server.show(job)
    assert (sandbox.read("ran"), shown["state"], shown["attempt"]) == ("once", state, 1)


def test_an_unstored_kill_goes_on_after_a_crash(make_server, sandbox):
    server = make_server(root=True)
    line = "trap 'echo yes > asked; trap - TERM' TERM; echo once >> ran; " + until_file("never")
    job = server.submit_line(line, "--retries", 1)
    sandbox.read("ran")
    server.fill_disk()
    assert server.call("kill", job).returncode == 0
    sandbox.read("asked")
    server.crash()
    server.start()
    assert server.wait(job) == 143
    assert (sandbox.read("ran"), server.show(job)["state"]) == ("once", "cancelled")
