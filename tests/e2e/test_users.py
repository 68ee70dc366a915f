"""The kernel says who you are."""

import json

import pytest
from harness import PATIENCE, PYTHON, Wire, is_alive, until_file, wait_until

ASK = """
import socket, sys
client = socket.socket(socket.AF_UNIX)
client.connect(sys.argv[1])
client.sendall(sys.argv[2].encode() + b"\\n")
print(client.makefile().readline())
"""


@pytest.fixture
def server(make_server):
    return make_server(root=True)


def ask_as(server, user, message):
    result = server.call_program(PYTHON, "-c", ASK, server.socket, json.dumps(message), user=user)
    return json.loads(result.stdout)


def test_a_job_belongs_to_the_real_user_whatever_the_variables_say(server, alice, bob):
    job = server.hold(user=bob, env={"USER": alice, "LOGNAME": alice, "SUDO_USER": "root"})
    assert server.show(job.job)["user"] == bob


def test_nobody_but_an_admin_with_any_user_kills_anothers_job(server, alice, bob):
    job = server.hold(user=alice)
    for user, flags in [(bob, []), (bob, ["--any-user"]), (None, [])]:
        result = server.call("kill", *flags, job.job, user=user, env={"USER": alice})
        assert result.returncode == 1
        assert f"belongs to {alice}" in result.stderr
    forged = {"action": "kill", "jobs": [job.job], "any_user": True, "uid": 0, "user": alice}
    assert ask_as(server, bob, forged)["jobs"][0]["error"]["code"] == "denied"
    assert server.show(job.job)["phase"] == "command"

    server.output("kill", "--any-user", job.job, user=None)
    assert "an admin killed it" in job.communicate(timeout=PATIENCE)[1]


@pytest.mark.parametrize("action", ["finish", "resume", "withdraw"])
def test_nobody_speaks_for_anothers_supervisor(server, alice, bob, action):
    job = server.hold(user=alice)
    for user in (bob, alice):
        reply = ask_as(server, user, {"action": action, "job": job.job, "tree_empty": True})
        assert action == "withdraw" or reply["code"] == "denied"
    assert server.show(job.job)["phase"] == "command"


def test_a_process_cannot_be_named_by_its_number(server, sandbox):
    victim = sandbox.spawn(["sleep", "600"])
    with Wire(server.socket) as wire:
        reply = wire.ask({"action": "run", "count": 1, "pid": victim.pid})
    assert reply["code"] == "denied"
    assert server.status()["jobs"] == []


def test_the_documented_pipeline_stops_my_jobs_and_nothing_else(server, sandbox, alice, bob):
    theirs = server.launch(f": {alice}; {until_file('release')}", user=bob)
    mine = [server.hold(user=alice), server.launch("touch ran", "--wait", user=alice)]
    pipeline = "gpuq status | grep $USER | awk '{print $1}' | xargs -I {} gpuq kill --job-id {}"
    server.call_program("sh", "-c", pipeline, user=alice, env={"USER": alice})
    assert [job.wait(PATIENCE) for job in mine] == [143, 143]
    assert server.show(theirs.job)["phase"] == "command"
    assert not sandbox.has("ran")


def test_the_pipeline_stops_background_jobs_and_starts_none(server, sandbox, alice, bob):
    mine = [
        server.submit_line(f"touch ran-$GPU_LEASE_JOB_ID; {until_file('never')}") for _ in range(5)
    ]
    theirs = server.submit("--hold", "true", user=bob)
    wait_until(lambda: sandbox.has("ran-1") and sandbox.has("ran-2"))
    pipeline = "gpuq status | grep $USER | awk '{print $1}' | xargs -I {} gpuq kill --job-id {}"
    assert server.call_program("sh", "-c", pipeline, env={"USER": alice}).returncode == 0
    assert [server.wait(job) for job in mine] == [143] * 5
    assert sorted(path.name for path in sandbox.folder.glob("ran-*")) == ["ran-1", "ran-2"]
    assert server.show(theirs)["state"] == "queued"


def test_the_database_is_the_daemons_alone(server, bob):
    result = server.call_program("cat", server.state / "private/state.db", user=bob)
    assert "Permission denied" in result.stderr


def test_a_daemon_without_root_has_another_users_supervisor_stop_the_job(make_server, sandbox, bob):
    server = make_server()
    script = f"trap '' TERM; sleep 600 & echo $! > worker; {until_file('never')}"
    job = server.launch(script, user=bob)
    worker = sandbox.read_pid("worker")
    server.output("kill", job.job, user=bob)
    assert job.wait(PATIENCE) == 137
    assert not is_alive(worker)


def test_one_users_connections_do_not_keep_another_out(make_server, alice):
    server = make_server(root=True, config="[limits]\nconnections_per_user = 5\n")
    wires = [Wire(server.socket) for _ in range(8)]
    assert wires[-1].receive()["code"] == "limit"
    assert server.output("run", "echo", "ran", user=alice) == "ran\n"
    for wire in wires:
        wire.close()
    server.status()
