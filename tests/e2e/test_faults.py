"""No fault gives one GPU to two jobs. Most tests run as root and without root."""

import os
import signal

import pytest
from harness import PATIENCE, Wire, children_of, is_alive, until_file, wait_until

# Says whether the process in the file `old` still runs.
SUCCESSOR = (
    "if grep -qs '^State:.[^Z]' /proc/$(cat old)/status; then echo twice; else echo alone; fi"
)
STUBBORN = f"trap '' TERM; echo $$ > old; {until_file('release')}"


@pytest.fixture
def server(make_either):
    return make_either(gpus=1)


def assert_starts_alone(successor):
    assert successor.communicate(timeout=PATIENCE)[0] == "alone\n"


def test_a_killed_client_has_its_command_stopped_first(server, sandbox):
    victim = server.launch(STUBBORN)
    sandbox.read_pid("old")
    successor = server.launch(SUCCESSOR, "--wait")
    victim.kill()
    assert_starts_alone(successor)
    assert server.show(victim.job)["state"] == "lost"


def test_a_killed_clients_disguised_orphan_is_found(server, sandbox):
    (sandbox.folder / "worker").write_text(STUBBORN)
    victim = server.launch(f"(env -i HOME=$HOME setsid sh worker &); {until_file('release')}")
    sandbox.read_pid("old")
    successor = server.launch(SUCCESSOR, "--wait")
    victim.kill()
    assert_starts_alone(successor)


def test_after_ctrl_c_the_gpu_is_held_through_the_clean_up(server, sandbox):
    clean_up = f"echo yes > cleaning; {until_file('cleaned')}; exit 3"
    script = f"trap '{clean_up}' INT; echo $$ > old; {until_file('never')}"
    victim = server.launch(script, start_new_session=True)
    sandbox.read_pid("old")
    successor = server.launch(SUCCESSOR, "--wait")
    os.killpg(victim.pid, signal.SIGINT)
    sandbox.read("cleaning")
    assert server.show(successor.job)["state"] == "queued"
    sandbox.touch("cleaned")
    assert victim.wait(PATIENCE) == 3
    assert_starts_alone(successor)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM], ids=["crash", "stop"])
def test_running_and_waiting_clients_ride_through_a_restart(server, sandbox, how):
    holder = server.launch(f"echo $$ > old; {until_file('release')}; exit 5")
    sandbox.read_pid("old")
    waiters = [server.launch(f"{SUCCESSOR}; echo {n} >> order", "--wait") for n in range(3)]
    server.stop(how)
    server.start()
    jobs = [(job["id"], job["state"]) for job in server.status()["jobs"]]
    assert jobs == [(waiter.job, "queued") for waiter in waiters] + [(holder.job, "running")]
    assert server.call("run", "true").returncode == 75

    sandbox.touch("release")
    assert holder.wait(PATIENCE) == 5
    for waiter in waiters:
        assert_starts_alone(waiter)
    assert sandbox.read("order").split() == ["0", "1", "2"]
    assert server.show(holder.job)["exit_code"] == 5


def test_a_command_that_ends_while_the_daemon_is_away_keeps_its_status(server, sandbox):
    holder = server.launch(f"echo $$ > old; {until_file('release')}; exit 5")
    command = sandbox.read_pid("old")
    server.crash()
    sandbox.touch("release")
    wait_until(lambda: not is_alive(command))
    server.start()
    assert holder.wait(PATIENCE) == 5
    server.await_job(holder.job, state="failed", exit_code=5)


def test_run_returns_even_if_the_daemon_never_comes_back(plain_server, sandbox):
    holder = plain_server.launch(f"echo $$ > old; {until_file('release')}; exit 5")
    sandbox.read_pid("old")
    plain_server.crash()
    sandbox.touch("release")
    assert "could not be recorded" in holder.communicate(timeout=PATIENCE)[1]
    assert holder.returncode == 5


def test_a_client_killed_while_the_daemon_is_away(server, sandbox):
    victim = server.launch(STUBBORN)
    sandbox.read_pid("old")
    gone = server.launch("touch ran", "--wait")
    successor = server.launch(SUCCESSOR, "--wait")
    server.crash()
    for client in (victim, gone):
        client.kill()
        client.wait()
    server.start()
    assert_starts_alone(successor)
    assert not sandbox.has("ran")


def test_leftovers_keep_their_lease_through_a_restart(server, sandbox):
    (sandbox.folder / "worker").write_text(STUBBORN)
    assert server.call("run", "sh", "-c", "setsid sh worker >/dev/null 2>&1 &").returncode == 0
    sandbox.read_pid("old")
    server.crash()
    server.start()
    successor = server.launch(SUCCESSOR, "--wait")
    assert server.show(successor.job)["state"] == "queued"
    sandbox.touch("release")
    assert_starts_alone(successor)
    assert server.show(1)["state"] == "succeeded"


def test_a_stop_in_progress_is_finished_after_a_restart(server, sandbox):
    victim = server.launch(STUBBORN)
    sandbox.read_pid("old")
    server.output("kill", victim.job)
    server.crash()
    server.start()
    assert victim.wait(PATIENCE) == 137
    server.await_job(victim.job, state="cancelled")


def test_clients_survive_crashes_at_any_moment(make_either, sandbox):
    server = make_either(gpus=2)
    claim = "mkdir $GPU_LEASE_UUIDS || exit 99; echo $0 >> ran; sleep 0.01; rmdir $GPU_LEASE_UUIDS"
    server.hold("--count", 2)
    clients = [server.spawn("run", "--wait", "sh", "-c", claim, n) for n in range(80)]
    wait_until(lambda: len(server.status()["jobs"]) == 81)
    sandbox.touch("release")
    for progress in range(5, 70, 8):
        wait_until(lambda: len(sandbox.read("ran").split()) >= progress)
        server.crash()
        server.start()
    assert [client.wait(PATIENCE) for client in clients] == [0] * 80
    assert sorted(map(int, sandbox.read("ran").split())) == list(range(80))


def test_a_killed_probe_is_replaced(plain_server):
    (probe,) = children_of(plain_server.daemon.pid)
    os.kill(probe, signal.SIGKILL)
    assert plain_server.output("run", "echo", "fine") == "fine\n"
    wait_until(lambda: len(children_of(plain_server.daemon.pid)) == 1)


def test_after_a_reboot_jobs_are_lost_and_no_id_is_reused(plain_server, sandbox):
    holder = plain_server.hold()
    plain_server.crash()
    holder.kill()
    sandbox.touch("release")
    plain_server.forget_boot()
    plain_server.start()
    job = plain_server.show(holder.job)
    assert (job["state"], job["reason"]) == ("lost", "the machine restarted")
    # A power cut may have lost the records of later ids too, so a whole block is skipped.
    assert int(plain_server.output("run", "echo", "%{job.id}")) > 1000


def test_an_unstored_request_shares_no_cgroup_with_the_next_job_of_its_id(make_server, test_cgroup):
    server = make_server(root=True, config='[jobs]\ngrace = "1s"\n[gpus]\ndriver_timeout = "1m"\n')
    server.status()
    server.machine.set_hang(True)
    early = server.spawn("run", "--wait", "--", "echo", "ran")
    wait_until(lambda: "populated 1" in (test_cgroup / "cgroup.events").read_text())
    early.send_signal(signal.SIGSTOP)
    server.crash()
    server.machine.set_hang(False)
    server.start()
    later = server.call("run", "--", "sh", "-c", "echo $GPU_LEASE_JOB_ID; false")
    early.send_signal(signal.SIGCONT)
    assert (later.returncode, later.stdout, later.stderr) == (1, "1\n", "")
    assert (early.communicate(timeout=PATIENCE)[0], early.returncode) == ("ran\n", 0)


@pytest.mark.parametrize("noticed", [False, True])
def test_asking_again_after_an_unheard_grant_spares_the_new_child(make_server, sandbox, noticed):
    server = make_server(root=True)
    script = ["sh", "-c", """echo '{"action":"run","count":2,"wait":true}'; exec sleep 600 >&-"""]
    with Wire(server.socket) as wire:
        first = sandbox.spawn(script, stdout=wire.socket)
        unheard = wire.receive()["job"]
    first.kill()
    first.wait()
    if noticed:
        server.await_job(unheard, phase="settling")
    with Wire(server.socket) as wire:
        second = sandbox.spawn(script, stdout=wire.socket)
        wait_until(lambda: wire.receive()["event"] == "granted", "the grant")
    assert (server.show(unheard)["state"], second.poll()) == ("cancelled", None)
