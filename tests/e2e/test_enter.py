"""A second command inside a running job, and `submit --wait`."""

import json
from pathlib import Path

from harness import is_alive, open_result, until_file, wait_until


def test_a_command_has_the_jobs_gpus_variables_and_directory(server, sandbox):
    line = f"cd /usr; echo $$ > $HOME/pid; {until_file('$HOME/release')}"
    job = server.submit_line(line, "--ids", 1, "--env", "OWN=%{job.id}")
    assert int(sandbox.read("pid")) == server.show(job)["pid"]
    script = "echo $GPU_LEASE_JOB_ID $GPU_LEASE_INDICES $OWN $PWD; exit 7"
    result = server.call("enter", job, "--", "sh", "-c", script)
    assert (result.returncode, result.stdout) == (7, f"{job} 1 {job} /usr\n")
    assert server.call("enter", job, "no-such-program").returncode == 127
    assert server.show(job)["state"] == "running"


def test_it_is_behind_the_jobs_fence(make_server):
    server = make_server(root=True)
    job = server.hold("--ids", 1).job
    pid = server.await_job(job, state="running")["pid"]
    result = server.call("enter", job, "cat", "-u", "/proc/self/cgroup")
    assert result.stdout == Path(f"/proc/{pid}/cgroup").read_text()
    nodes = [gpu["node"] for gpu in server.machine.gpus]
    assert open_result(server.call("enter", job, "cat", *nodes).stderr) == ["fenced", "open"]


def test_only_its_owner_enters_and_only_while_it_runs(make_server, bob):
    server = make_server(root=True)
    job = server.submit("sleep", 600)
    queued = server.submit("--hold", "true")
    server.await_job(job, state="running")
    for user in (bob, None):
        assert "only they can enter" in server.call("enter", job, "true", user=user).stderr
    assert "is not running" in server.call("enter", queued, "true").stderr
    inside = server.call("run", "--", "gpuq", "enter", job, "true")
    assert "inside job" in inside.stderr
    server.output("kill", job)
    assert "has ended" in server.call("enter", job, "true").stderr


def test_a_kill_stops_what_has_entered(server, sandbox):
    job = server.submit("sleep", 600)
    server.await_job(job, state="running")
    guest = server.spawn("enter", job, "--", "sh", "-c", "echo $$ > pid; exec sleep 600")
    pid = sandbox.read_pid("pid")
    server.output("kill", job)
    assert (server.wait(job), is_alive(pid), guest.wait()) == (143, False, 143)


def test_a_forgotten_shell_does_not_keep_the_gpus(server, sandbox, open_terminal):
    job = server.submit_line(until_file("release"))
    server.await_job(job, state="running")
    terminal = open_terminal(server)
    terminal.type(f"SHELL=bash gpuq enter {job}; echo left $((6 * 7))\n")
    terminal.type("echo in job $((GPU_LEASE_JOB_ID + 100))\n")
    terminal.expect(f"in job {job + 100}")
    sandbox.touch("release")
    terminal.expect(f"the command of job {job} has ended")
    terminal.expect("left 42")
    assert server.wait(job) == 0
    wait_until(lambda: server.gpu_states() == ["free", "free"])


def test_submit_waits_and_exits_as_the_job_did(server):
    result = server.call("submit", "--wait", "--command", "exit 3")
    assert result.returncode == 3 and result.stdout.startswith("Job 1 submitted to queue\n")
    assert result.stdout.endswith("Job 1 failed: the command exited with status 3\n")
    assert server.output("submit", "--wait", "-q", "--array", "1-2", "true") == "2\n"
    late = server.call("submit", "--wait", "--json", "--time", "1s", "sleep", 600)
    assert (late.returncode, json.loads(late.stdout)["state"]) == (124, "timed_out")
