"""Processes on a GPU that no lease covers, and leases that nothing uses."""

import re
import shutil
import signal
import time

import pytest
from conftest import SHORT_GRACE
from harness import PATIENCE, is_alive, until_file, wait_until

STOP = SHORT_GRACE + '[outside]\naction = "stop"\ngrace = "1s"\n'


def put(server, index, *pids):
    server.machine.change(index, processes=[{"pid": pid, "memory_mib": 4000} for pid in pids])


def sleeper(sandbox, user, program="sleep"):
    return sandbox.spawn([program, "600"], user=user)


def test_by_default_it_is_shown_and_left_alone(plain_server, sandbox, ordinary_user):
    outsider = sleeper(sandbox, ordinary_user)
    began = time.time()
    put(plain_server, 0, outsider.pid)
    listed = plain_server.status()["gpus"][0]["processes"][0]
    assert began - 1 < listed["outside_since"] < time.time() and listed["job"] is None
    text = rf"outside +pid {outsider.pid} \(sleep\) of {listed['user']}, 4,000 MiB, for [1-9]\d*s"
    wait_until(lambda: re.search(text, plain_server.output("status")))
    assert outsider.poll() is None


def test_notify_tells_the_user_and_the_admin(make_server, sandbox, ordinary_user, web):
    server = make_server(config='[outside]\naction = "notify"\n' + web.config("webhook"))
    outsider = sleeper(sandbox, ordinary_user)
    put(server, 1, outsider.pid)
    web.await_text("warning", f"gpu-lease adopt {outsider.pid}")
    web.await_text("alert", f"GPU 1 is in outside use: pid {outsider.pid}")
    assert outsider.poll() is None and len(web.posts) == 2


def test_stop_waits_out_the_grace_and_spares_the_allowed(make_server, sandbox, alice, bob):
    server = make_server(
        root=True, config=f'{STOP}allow_programs = ["dcgm"]\nallow_users = ["{bob}"]'
    )
    shutil.copy("/bin/sleep", sandbox.folder / "dcgm")
    spared = [sleeper(sandbox, bob), sleeper(sandbox, alice, "./dcgm")]
    gone_in_time, meek = sleeper(sandbox, alice), sleeper(sandbox, alice)
    stubborn = sandbox.spawn(["env", "--ignore-signal=TERM", "sleep", "600"], user=alice)
    began = time.monotonic()
    put(server, 0, *(process.pid for process in [*spared, meek, stubborn, gone_in_time]))
    server.status()
    put(server, 0, *(process.pid for process in [*spared, meek, stubborn]))
    assert meek.wait(PATIENCE) == -signal.SIGTERM and time.monotonic() - began >= 1
    assert stubborn.wait(PATIENCE) == -signal.SIGKILL
    assert [process.poll() for process in [*spared, gone_in_time]] == [None] * 3


def test_a_job_on_a_card_that_it_was_not_given_is_told(server, sandbox):
    job = server.launch(f"echo $$ > pid; {until_file('release')}", "--ids", 0)
    put(server, 1, sandbox.read_pid("pid"))
    assert "is on GPU 1, which it was not given" in job.stderr.readline()
    assert f"astray from job {job.job}" in server.output("status")
    assert server.gpu_states() == ["leased", "outside"]


def test_a_container_on_a_jobs_card_is_no_intruder(make_server, sandbox, test_cgroup, alice, bob):
    server = make_server(root=True, config=STOP.replace('"stop"', '"stop"\nallow_programs = []'))
    job = server.launch(f"echo '%{{gpu.docker}}'; {until_file('release')}", "--ids", "1,0")
    uuids = [gpu["uuid"] for gpu in server.machine.gpus]
    assert job.stdout.readline() == f'"device={uuids[1]},{uuids[0]}"\n'
    contained, by_hand, intruder = (sleeper(sandbox, user) for user in (None, alice, bob))
    (test_cgroup / "docker-1234.scope").mkdir()
    (test_cgroup / "docker-1234.scope/cgroup.procs").write_text(str(contained.pid))
    put(server, 0, contained.pid, by_hand.pid, intruder.pid)
    assert intruder.wait(PATIENCE) == -signal.SIGTERM
    assert contained.poll() is None and by_hand.poll() is None

    server.reconfigure('"stop"', '"show"')
    put(server, 0, contained.pid)
    sandbox.touch("release")
    server.await_job(job.job, state="succeeded")
    assert server.gpu_states() == ["outside", "free"]


@pytest.mark.parametrize("ending", ["by itself", "kill", "time"])
def test_adopt_makes_a_lease_of_a_running_process(server, sandbox, ordinary_user, ending):
    script = f"({until_file('release')}) & echo $! > worker; wait"
    parent = sandbox.spawn(["sh", "-c", script], user=ordinary_user)
    worker = sandbox.read_pid("worker")
    assert "on no GPU" in server.call("adopt", parent.pid).stderr
    put(server, 1, worker)
    told = server.output("adopt", parent.pid, "--time", "3s" if ending == "time" else "1h")
    assert told.startswith(f"Job 1 holds simulated GPU 1 for pid {parent.pid}")
    assert "part of job 1 already" in server.call("adopt", worker).stderr
    parent.kill()
    server.await_job(1, phase="leftovers")
    server.crash()
    server.start()
    assert server.gpu_states() == ["free", "leased"] and server.show(1)["phase"] == "leftovers"
    if ending == "by itself":
        sandbox.touch("release")
    elif ending == "kill":
        server.output("kill", 1)
    wait_until(lambda: not is_alive(worker))
    put(server, 1)
    assert server.wait(1) == {"by itself": 0, "kill": 143, "time": 124}[ending]


def test_only_ones_own_process_on_a_card_of_nobodys_is_adopted(make_server, sandbox, alice, bob):
    server = make_server(root=True)
    server.hold("--ids", 0)
    bobs = sleeper(sandbox, bob)
    put(server, 0, bobs.pid)
    assert "not yours" in server.call("adopt", bobs.pid, user=alice).stderr
    assert "which is leased" in server.call("adopt", bobs.pid, user=bob).stderr
    assert f"outside use by pid {bobs.pid}" in server.output("status")
    shell = sandbox.spawn(
        ["sh", "-c", f"gpuq run --socket {server.socket} --wait --ids 0 --name in true; true"],
        user=alice,
    )
    server.job_named("in")
    put(server, 0)
    put(server, 1, bobs.pid, shell.pid)
    assert "was started below" in server.call("adopt", shell.pid, user=alice).stderr
    assert "also used by" in server.call("adopt", bobs.pid, user=bob).stderr


def test_status_shows_how_long_a_leased_card_has_been_idle(plain_server):
    plain_server.machine.change(1, utilization=80)
    plain_server.hold("--count", 2)
    wait_until(
        lambda: re.search(r"job 1, idle [1-9]\d*s\n.*job 1\n", plain_server.output("status"))
    )
    assert plain_server.status()["gpus"][1]["idle_s"] is None


def test_an_idle_job_is_stopped_only_while_others_wait(make_server):
    server = make_server(config=SHORT_GRACE + '[idle]\nlimit = "1s"\ngrace = "1s"\n')
    server.machine.change(1, utilization=5)
    idle, working = server.hold("--ids", 0), server.hold("--ids", 1)
    not_helped = server.submit_line("true", "--gpus", 2)
    wait_until(lambda: server.status()["gpus"][0]["idle_s"] > 4)
    assert server.show(idle.job)["reason"] == ""
    server.output("kill", not_helped)
    waiter = server.launch("true", "--wait")
    assert f"while job {waiter.job} waits; it will be stopped in 1s" in idle.stderr.readline()
    assert (idle.wait(PATIENCE), waiter.wait(PATIENCE), working.poll()) == (143, 0, None)
    assert "left its GPUs idle" in server.show(idle.job)["reason"]
