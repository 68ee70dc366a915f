"""A start that hangs gives no GPU to two jobs, and uses up no queued job."""

import os
import shutil
import signal
import time
from pathlib import Path

import pytest
from harness import children_of, is_alive, process_state, until_file, wait_until
from stalls import freezable_disk, stoppable_fuse

# Where the kernel holds a process that waits for a FUSE server, or for a thaw.
WAITS = ("request_wait_answer", "percpu_rwsem_wait")


@pytest.fixture
def server(make_either):
    return make_either(gpus=1)


@pytest.fixture
def disk(server, sandbox):
    with freezable_disk(sandbox.folder / "disk") as mounted:
        yield mounted


@pytest.fixture(params=["frozen output", "stalled directory"])
def stalled(request, server, sandbox):
    """A file system, and a function that submits a job whose start will hang on it."""
    is_disk = request.param == "frozen output"
    with (freezable_disk if is_disk else stoppable_fuse)(sandbox.folder / "slow") as system:

        def submit(line, *flags):
            output = ["--output", system.folder / "%{job.id}.log"] if is_disk else []
            where = sandbox.folder if is_disk else system.folder
            job = server.submit_line(line, "--hold", *output, *flags, cwd=where)
            system.stall()
            server.output("release", job)
            return job

        yield system, submit


def name_of(pid):
    try:
        return Path(f"/proc/{pid}/comm").read_text().strip()
    except OSError:
        return None


def launcher_of(server):
    own = children_of(server.daemon.pid)
    return next(pid for pid in own if name_of(pid) == "gpu-lease-launc")


def stuck_supervisor(server):
    def find():
        stuck = [
            pid
            for helper in children_of(server.daemon.pid)
            for pid in children_of(helper)
            if name_of(pid) == "gpu-starting"
            and any(word in Path(f"/proc/{pid}/wchan").read_text() for word in WAITS)
        ]
        return stuck and stuck[0]

    return server.sandbox.adopt(wait_until(find, "a supervisor that is stuck"))


@pytest.mark.parametrize("restart", [False, True])
def test_a_job_that_is_killed_while_its_start_hangs_never_runs(server, sandbox, stalled, restart):
    system, submit = stalled
    job = submit(f"echo > {sandbox.folder}/ran")
    supervisor = stuck_supervisor(server)
    if restart:
        server.crash()
        server.start()
    server.output("kill", job)
    assert server.wait(job) == 143
    assert server.output("run", "echo", "next") == "next\n"
    system.thaw()
    wait_until(lambda: not is_alive(supervisor))
    assert not sandbox.has("ran")


def test_a_start_that_hangs_gives_way_and_then_runs_once(server, sandbox, stalled):
    system, submit = stalled
    line = f"echo %{{task.index}} $GPU_LEASE_ATTEMPT >> {sandbox.folder}/ran"
    sweep = submit(line, "--time", "2s", "--retries", 2, "--array", "0-4")
    stuck_supervisor(server)
    assert server.call("run", "--wait", "echo", "next").stdout == "next\n"
    assert "a file system does not answer" in server.output("why", sweep + 5)
    system.thaw()
    assert server.wait(sweep) == 0
    assert sorted(sandbox.read("ran").splitlines()) == [f"{task} 1" for task in range(5)]


def test_the_pause_after_a_stall_is_short_again_once_a_job_has_run(server, disk):
    for _ in range(2):
        disk.stall()
        job = server.submit_line("true", "--time", "2s", "--output", disk.folder / "%{job.id}.log")
        wait_until(lambda: f"the paths of job {job} are tried again" in server.log.read_text())
        disk.thaw()
        assert f"the paths of job {job} are tried again in 2s" in server.log.read_text()
        assert server.wait(job) == 0


def test_many_paths_on_one_stalled_disk_take_the_gpu_only_once(server, sandbox, disk):
    disk.stall()
    jobs = [
        server.submit_line("echo fine", "--time", "3s", "--output", disk.folder / f"{n}.log")
        for n in range(40)
    ]
    healthy = server.submit_line("true")
    assert server.call("run", "--wait", "echo", "next").stdout == "next\n"
    assert server.log.read_text().count("has not run") == 1
    server.output("kill", *jobs[10:])
    assert server.wait(healthy) == 0
    disk.thaw()
    assert server.wait(*jobs[:10]) == 0
    assert {path.name for path in disk.folder.glob("*.log")} == {f"{n}.log" for n in range(10)}


def test_a_slow_start_is_not_taken_out_of_the_time_limit(server, sandbox, disk):
    disk.stall()
    job = server.submit_line("sleep 2", "--time", "5s", "--output", disk.folder / "log")
    stuck_supervisor(server)
    wait_until(lambda: time.time() - server.show(job)["started_at"] > 3.5)
    disk.thaw()
    assert server.wait(job) == 0


def test_a_job_that_is_killed_on_its_way_back_to_the_queue_is_cancelled(server, disk):
    disk.stall()
    job = server.submit_line("true", "--time", "3s", "--output", disk.folder / "log")
    stuck_supervisor(server)
    server.machine.change(0, unlisted_memory_mib=30000)
    server.await_job(job, phase="releasing")
    server.output("kill", job)
    server.machine.change(0, unlisted_memory_mib=0)
    assert server.wait(job) == 143


def test_a_command_that_ended_in_time_behind_a_stuck_supervisor_has_succeeded(
    server, sandbox, disk
):
    line = f"echo $$ >> ran; {until_file('go')}; echo done"
    job = server.submit_line(line, "--time", "3s", "--retries", 1, "--output", disk.folder / "log")
    command = int(sandbox.read("ran"))
    server.crash()
    disk.stall()
    sandbox.touch("go")
    wait_until(lambda: not is_alive(command))
    wait_until(lambda: time.time() - (sandbox.folder / "ran").stat().st_mtime > 3)
    server.start()
    assert (server.wait(job), sandbox.read("ran")) == (0, str(command))


@pytest.mark.parametrize("status", [0, 3])
def test_a_supervisor_stuck_on_its_output_keeps_no_gpu(server, sandbox, disk, status):
    line = f"echo $PPID > supervisor; {until_file('go')}; echo last words; exit {status}"
    job = server.submit_line(line, "--output", disk.folder / "log")
    supervisor = sandbox.read_pid("supervisor")
    disk.stall()
    sandbox.touch("go")
    assert server.wait(job) == status
    assert server.output("run", "echo", "next") == "next\n" and is_alive(supervisor)
    disk.thaw()
    wait_until(lambda: not is_alive(supervisor))
    assert (disk.folder / "log").read_text() == "last words\n"
    assert server.show(job)["exit_code"] == status


def test_a_stopped_supervisor_keeps_no_gpu_after_its_command(server, sandbox):
    job = server.submit_line("echo $PPID > supervisor; kill -STOP $PPID; exit 3")
    sandbox.read_pid("supervisor")
    assert server.wait(job) == 3
    assert server.gpu_states() == ["free"]


def test_a_stopped_launcher_uses_up_no_job(server, sandbox):
    server.result_of("true")
    launcher = sandbox.adopt(launcher_of(server))
    os.kill(launcher, signal.SIGSTOP)
    wait_until(lambda: process_state(launcher) == "T")
    jobs = [server.submit_line("echo %{job.id} >> ran", "--time", "1s") for _ in range(3)]
    assert server.wait(*jobs) == 0
    assert sorted(map(int, sandbox.read("ran").split())) == jobs
    assert not is_alive(launcher)


@pytest.mark.parametrize("damage", ["missing", "crashes"])
def test_a_broken_launcher_uses_up_no_job(make_server, sandbox, damage):
    own = shutil.copytree(sandbox.programs, sandbox.folder / "bin", symlinks=True)
    sandbox.environment["PATH"] = f"{own}:/usr/bin:/bin"
    launcher = own / "gpu-lease-launcher"
    launcher.rename(own / "kept")
    if damage == "crashes":
        launcher.write_text("#!/bin/sh\nsleep 0.1\n")
        launcher.chmod(0o755)
    server = make_server(gpus=1)
    jobs = [server.submit_line("true") for _ in range(3)]
    # A job is given up after three starts, 2 s apart, that fail for a cause of its own.
    wait_until(lambda: time.time() - server.show(jobs[0])["submitted_at"] > 7)
    wait_until(lambda: "launcher" in (server.status()["trouble"] or ""))
    assert server.call("run", "--wait", "echo", "fine").stdout == "fine\n"
    (own / "kept").replace(launcher)
    assert server.wait(*jobs) == 0
