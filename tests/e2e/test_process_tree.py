"""A lease follows every process of its job: leftovers, limits, kills and nested runs."""

import os
import shutil
import signal

import pytest
from harness import PATIENCE, is_alive, process_state, until_file, wait_until

QUIET = ">/dev/null 2>&1"


def daemonise(sandbox, name, prelude=""):
    """A shell command that starts a detached process, which writes its pid to the file `name`."""
    script = f"{prelude}\necho $$ > {name}; {until_file(f'stop-{name}')}"
    (sandbox.folder / f"{name}.sh").write_text(script)
    return f"(env -i HOME=$HOME setsid sh {name}.sh {QUIET} &); {until_file(name)}"


def test_a_ray_start_keeps_its_gpus_until_its_daemons_end(server, sandbox):
    script = f"{daemonise(sandbox, 'gcs')}; {daemonise(sandbox, 'raylet')}"
    result = server.call("run", "--count", 2, "sh", "-c", script)
    assert result.returncode == 0
    assert result.stderr.count("\n") == 1
    assert "job 1 keeps its GPUs" in result.stderr and "kill 1" in result.stderr
    gcs, _ = sandbox.read_pid("gcs"), sandbox.read_pid("raylet")
    assert "running (leftovers)" in server.output("status")

    waiter = server.hold("--wait")
    sandbox.touch("stop-gcs")
    wait_until(lambda: not is_alive(gcs))
    assert server.show(waiter.job)["state"] == "queued"
    sandbox.touch("stop-raylet")
    server.await_job(waiter.job, state="running")
    assert server.show(1)["state"] == "succeeded"


def test_a_crashed_servers_worker_is_stopped_before_the_next_job(server, sandbox):
    worker = daemonise(sandbox, "worker", "trap '' TERM")
    crashing = server.launch(f"{worker}; {until_file('crash')}; kill -SEGV $$", "--count", 2)
    pid = sandbox.read_pid("worker")
    successor = server.launch(f"grep -s '^State:.[^Z]' /proc/{pid}/status; echo ran", "--wait")
    sandbox.touch("crash")
    assert "left behind" in crashing.communicate(timeout=PATIENCE)[1]
    assert crashing.returncode == 139
    assert not is_alive(pid)
    assert successor.communicate(timeout=PATIENCE)[0] == "ran\n"


@pytest.mark.parametrize("rule, status, survives", [("keep", 1, True), ("stop", 0, False)])
def test_the_leftovers_flag_overrides_the_rule(server, sandbox, rule, status, survives):
    script = f"{daemonise(sandbox, 'worker')}; exit {status}"
    assert server.call("run", "--leftovers", rule, "sh", "-c", script).returncode == status
    assert is_alive(sandbox.read_pid("worker")) == survives
    assert server.show(1)["state"] == ("running" if survives else "succeeded")


def test_leftovers_can_be_killed_and_can_time_out(server, sandbox):
    server.call("run", "sh", "-c", daemonise(sandbox, "one"))
    server.call("run", "--time", "2s", "sh", "-c", daemonise(sandbox, "two"))
    pids = [sandbox.read_pid("one"), sandbox.read_pid("two")]
    server.output("kill", 1)
    server.await_job(1, state="cancelled")
    server.await_job(2, state="timed_out")
    assert not any(map(is_alive, pids))


@pytest.mark.parametrize("status", [0, 1])
def test_known_helpers_hold_no_lease_and_are_left_alive(server, sandbox, status):
    shutil.copy("/bin/sleep", sandbox.folder / "ssh-agent")
    started = "until grep -q ssh-agent /proc/$!/comm; do :; done"
    script = f"./ssh-agent 600 {QUIET} & echo $! > agent; {started}; exit {status}"
    result = server.call("run", "--count", 2, "sh", "-c", script)
    assert (result.returncode, result.stderr) == (status, "")
    assert server.gpu_states() == ["free", "free"]
    assert is_alive(sandbox.read_pid("agent"))


def test_the_shells_own_children_are_no_part_of_the_job(server):
    script = "gpu-lease run sh -c 'echo logged; exit 1' > >(cat)"
    result = server.call_program("bash", "-c", script)
    assert (result.returncode, result.stdout, result.stderr) == (1, "logged\n", "")


def test_a_time_limit_sends_term_and_then_kill_to_every_process(server, sandbox):
    worker = daemonise(sandbox, "worker", "trap 'echo term >> worker-got' TERM")
    script = f"trap 'echo term >> command-got' TERM; {worker}; {until_file('never')}"
    result = server.call("run", "--time", "1.5s", "sh", "-c", script)
    assert result.returncode == 124
    assert "time limit" in result.stderr
    assert (sandbox.read("command-got"), sandbox.read("worker-got")) == ("term", "term")
    assert not is_alive(sandbox.read_pid("worker"))
    assert (server.show(1)["state"], server.show(1)["exit_code"]) == ("timed_out", 137)


def test_a_command_that_exits_cleanly_at_its_limit_still_gives_124(server):
    script = f"trap 'exit 0' TERM; {until_file('never')}"
    assert server.call("run", "--time", "0.3s", "sh", "-c", script).returncode == 124


def test_a_time_limit_holds_across_a_restart_and_with_run_suspended(server, sandbox):
    job = server.launch(f"echo $$ > command; {until_file('never')}", "--time", "2s")
    command = sandbox.read_pid("command")
    job.send_signal(signal.SIGSTOP)
    wait_until(lambda: process_state(job.pid) == "T")
    server.crash()
    server.start()
    server.await_job(job.job, state="timed_out")
    assert not is_alive(command)
    job.send_signal(signal.SIGCONT)
    assert job.wait(PATIENCE) == 124
    server.await_job(job.job, state="timed_out", exit_code=143)


def test_the_admins_time_limits_apply(make_server):
    server = make_server(config='[run]\ndefault_time = "0.3s"\nmax_time = "2h"\n')
    assert server.call("run", "sleep", "600").returncode == 124
    refused = server.call("run", "--time", 3, "true")
    assert refused.returncode == 2
    assert "maximum of 2h" in refused.stderr


def test_kill_ends_a_job_that_forks_without_end(server, sandbox):
    hop = "trap '' TERM; echo $$ >> hops; [ -e $HOME ] && sh hop.sh &"
    (sandbox.folder / "hop.sh").write_text(hop)
    job = server.launch(f"sh hop.sh; {until_file('never')}")
    sandbox.read("hops")
    server.output("kill", job.job)
    server.await_job(job.job, state="cancelled")
    job.communicate(timeout=PATIENCE)  # Its pipes close only when the last process has gone.
    assert not any(is_alive(int(pid)) for pid in sandbox.read("hops").split()[-5:])


def test_wrapping_twice_takes_from_the_outer_job(make_either):
    server = make_either(gpus=4)
    inner = ["gpu-lease", "run", "--wait", "--count", "2", "--"]
    indices = server.output(
        "run", "--ids", "3,1", "--", *inner, *inner, "gpuq", "ids", "--as=index"
    )
    assert indices == "1,3\n"
    assert [server.show(job)["parent"] for job in (1, 2, 3)] == [None, 1, 2]


def test_a_job_is_known_without_its_environment(server):
    inner = f"env -i {server.sandbox.programs}/gpu-lease run --socket {server.socket}"
    script = f"{inner} /usr/bin/printenv GPU_LEASE_INDICES"
    assert server.output("run", "--ids", 1, "sh", "-c", script) == "1\n"


def test_siblings_inside_a_job_take_turns(server, sandbox):
    (sandbox.folder / "claim").write_text(
        "mkdir turn || exit; sleep 0.02; rmdir turn; echo $GPU_LEASE_INDICES"
    )
    script = "for i in 1 2 3 4; do gpu-lease run --wait sh claim & done; wait"
    assert server.call("run", "--ids", 1, "sh", "-c", script).stdout.split() == ["1"] * 4


@pytest.mark.parametrize("flags", [["--count", "2"], ["--ids", "0"]])
def test_asking_for_more_than_the_parent_holds_fails_at_once(server, flags):
    result = server.call("run", "--ids", 1, "gpu-lease", "run", "--wait", *flags, "true")
    assert result.returncode == 2
    assert "enclosing job 1" in result.stderr


def test_killing_the_outer_job_stops_the_inner_with_one_term(server, sandbox):
    (sandbox.folder / "inner").write_text(
        f"trap 'echo term >> got' TERM; echo $$ > command; {until_file('never')}"
    )
    outer = server.launch("exec gpu-lease run sh inner")
    command = sandbox.read_pid("command")
    server.output("kill", outer.job)
    server.await_job(outer.job, state="cancelled")
    assert server.show(2)["state"] == "cancelled"
    assert not is_alive(command)
    assert sandbox.read("got") == "term"


def test_an_inner_jobs_leftovers_keep_the_outer_lease(server, sandbox):
    server.call("run", "gpu-lease", "run", "sh", "-c", daemonise(sandbox, "worker"))
    sandbox.read_pid("worker")
    assert [server.show(job)["state"] for job in (1, 2)] == ["running", "running"]
    sandbox.touch("stop-worker")
    server.await_job(1, state="succeeded")


def test_an_outer_limit_times_out_over_an_inner_jobs_leftovers(server, sandbox):
    server.call("run", "--time", "2s", "gpu-lease", "run", "sh", "-c", daemonise(sandbox, "worker"))
    worker = sandbox.read_pid("worker")
    server.await_job(1, state="timed_out")
    assert not is_alive(worker)


def test_an_outer_run_does_not_wait_for_the_driver_to_release_an_inner_job(server, sandbox):
    inner = f"echo $$ > pid; {until_file('release')}"
    outer = server.spawn("run", "--ids", 0, "gpu-lease", "run", "sh", "-c", inner)
    server.machine.change(0, processes=[{"pid": sandbox.read_pid("pid")}])
    sandbox.touch("release")
    assert outer.communicate(timeout=PATIENCE) == ("", "")
    assert server.show(1)["phase"] == "releasing"


def test_a_command_killed_under_a_suspended_run_frees_its_gpu(server, sandbox):
    job = server.launch("echo $$ > command; exec sleep 600", "--count", 2)
    command = sandbox.read_pid("command")
    job.send_signal(signal.SIGSTOP)
    wait_until(lambda: process_state(job.pid) == "T")
    os.kill(command, signal.SIGKILL)
    assert server.call("run", "--wait", "true").returncode == 0
    job.send_signal(signal.SIGCONT)
    assert job.wait(PATIENCE) == 137
    server.await_job(job.job, state="failed", exit_code=137)


def test_leftovers_are_followed_where_the_mark_cannot_be_set(plain_server, sandbox):
    script = f"ulimit -x 1000; gpu-lease run sh -c '{daemonise(sandbox, 'worker')}'"
    assert plain_server.call_program("bash", "-c", script).returncode == 0
    worker = sandbox.read_pid("worker")
    plain_server.output("kill", 1)
    plain_server.await_job(1, state="cancelled")
    assert not is_alive(worker)
