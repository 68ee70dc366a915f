import pytest
from harness import PYTHON, job_cgroups, until_file, wait_until


def give_up(server, key, *command):
    return server.call("run", "--key", key, "--wait-timeout", "0.05s", "--", *command)


def queued(server):
    return [job["id"] for job in server.status()["jobs"] if job["state"] == "queued"]


@pytest.mark.parametrize("limit", [[], ["--time", "1h"]])
def test_a_run_that_comes_back_with_its_key_is_ahead_of_later_ones(make_either, sandbox, limit):
    server = make_either(gpus=1)
    server.hold(*limit)
    assert give_up(server, "k", "true").returncode == 75
    (place,) = queued(server)
    later = server.launch("echo later >> order", "--wait")
    again = server.launch("echo keyed >> order", "--key", "k", "--wait")
    assert again.job == place
    sandbox.touch("release")
    assert (again.wait(), later.wait()) == (0, 0)
    assert sandbox.read("order").split() == ["keyed", "later"]


def test_no_card_is_held_for_a_run_that_is_away(make_either, sandbox):
    server = make_either(gpus=1)
    holder = server.hold()
    give_up(server, "k", "touch", "ran")
    sandbox.touch("release")
    holder.wait()
    assert server.call("run", "--wait", "--", "true").returncode == 0
    assert not sandbox.has("ran")
    assert server.call("run", "--key", "k", "--wait", "--", "true").returncode == 0
    wait_until(lambda: server.status()["jobs"] == [])


def test_a_place_outlasts_a_killed_client_and_a_restart(make_either):
    server = make_either(gpus=1)
    server.hold()
    waiter = server.launch("true", "--key", "k", "--wait")
    waiter.kill()
    waiter.wait()
    server.crash()
    server.start()
    assert server.launch("true", "--key", "k", "--wait").job == waiter.job


def test_a_place_is_given_up_after_a_while(make_server):
    server = make_server(gpus=1, config='[run]\nkeep_place = "1s"\n')
    holder = server.hold()
    give_up(server, "k", "true")
    assert "--key" in server.await_job(holder.job + 1, state="cancelled")["reason"]


def test_a_key_is_used_by_one_run_at_a_time(plain_server):
    first = plain_server.launch(until_file("release"), "--key", "k", "--wait")
    second = give_up(plain_server, "k", "true")
    assert second.returncode == 75
    assert f"job {first.job} is" in second.stderr


def test_a_key_needs_a_wait(plain_server):
    result = plain_server.call("run", "--key", "k", "--", "true")
    assert result.returncode == 2
    assert "--wait" in result.stderr


def test_agents_of_one_account_have_their_own_keys(make_server):
    server = make_server(gpus=1)
    server.hold()
    for agent in ("a", "b", "a"):
        server.call("run", "--agent", agent, "--key", "k", "--wait-timeout", "0.05s", "true")
    assert len(queued(server)) == 2


def test_coming_back_leaves_no_cgroup_behind(make_server, sandbox, test_cgroup):
    server = make_server(root=True)
    server.hold("--count", 2)
    assert [give_up(server, "k", "true").returncode for _ in range(5)] == [75] * 5
    sandbox.touch("release")
    assert server.call("run", "--key", "k", "--wait", "--", "true").returncode == 0
    wait_until(lambda: not job_cgroups(test_cgroup))


def test_a_place_inside_a_job_does_not_keep_that_jobs_gpus(make_either, sandbox):
    server = make_either(gpus=1)
    line = (
        f"gpu-lease run -- sh -c 'echo > holding; {until_file('gave-up')}' & "
        f"{until_file('holding')}; gpu-lease run --key k --wait-timeout 0.05s -- true; "
        "echo $? > gave-up; wait"
    )
    outer = server.submit_line(line, env={"GPU_LEASE_SOCKET": str(server.socket)})
    assert server.wait(outer) == 0
    assert sandbox.read("gave-up") == "75"
    assert server.status()["jobs"] == []
    assert f"job {outer}, which it was inside, has ended" in server.show(outer + 2)["reason"]


# It asks, makes sure by a second request that the daemon has read the first, and dies.
SHORT_LIVED_RUN = """
import os, socket, subprocess
link = socket.socket(socket.AF_UNIX)
link.connect(os.environ["GPU_LEASE_SOCKET"])
requests = '{"action": "run", "key": "k", "wait": true}\\n{"action": "show", "job": 99}'
child = subprocess.Popen(["sh", "-c", 'echo "$0"; exec sleep 600', requests], stdout=link)
print(link.makefile().readline(), flush=True)
child.kill()
"""


def test_a_run_that_dies_before_its_first_answer_keeps_no_place(make_either):
    server = make_either(gpus=1)
    assert server.output("run", "true") == ""
    server.await_job(1, state="succeeded")
    server.machine.set_hang(True)
    assert "there is no job 99" in server.call_program(PYTHON, "-c", SHORT_LIVED_RUN).stdout
    wait_until(lambda: server.status()["jobs"] == [])
    server.machine.set_hang(False)
    server.crash()
    server.start()
    assert server.status()["jobs"] == []
    assert server.query("SELECT id FROM jobs WHERE state = 'queued'") == []
