"""Filler that gives way, and jobs that are queued again at their time limit."""

import json
import time

import pytest
from conftest import SHORT_GRACE
from harness import PATIENCE, until_file, wait_until


def with_grace(grace):
    return f'{SHORT_GRACE}[policy]\npreempt_grace = "{grace}"\n'


def filler(server, *flags, on_signal="exit 0", signal="TERM", **options):
    """It says when it is ready for the signal, and ends when the test creates the file `done`."""
    ready = "echo > ready-$GPU_LEASE_JOB_ID-$GPU_LEASE_ATTEMPT"
    line = f"trap '{on_signal}' {signal}; {ready}; {until_file('done')}"
    job = server.submit_line(line, "--preemptible", *flags, **options)
    server.sandbox.read(f"ready-{job}-1")
    return job


def attempts(server, job):
    return json.loads(server.output("show", job, "--json", "--full")).get("earlier_attempts", [])


def test_a_plain_run_preempts_filler_which_runs_again_however_it_exits(make_either, sandbox):
    server = make_either(gpus=1)
    job = filler(server, "--retries", 1, on_signal="echo saved; exit $((GPU_LEASE_ATTEMPT - 1))")
    after = server.submit("--after", job, "true")
    for attempt in (2, 3, 4):
        assert server.call("run", "true").returncode == 0
        sandbox.read(f"ready-{job}-{attempt}")
    assert server.show(after)["state"] == "queued"
    sandbox.touch("done")
    assert server.wait(job, after) == 0
    assert server.logs(job).count("saved") == 3
    earlier = attempts(server, job)
    assert [one["exit_code"] for one in earlier] == [0, 1, 2]
    assert all(one["reason"].startswith("preempted by job") for one in earlier)
    assert "--preemptible" in server.output("show", job)


def test_preemption_spends_no_retry(make_server, sandbox):
    server = make_server(gpus=1)
    line = f"test $GPU_LEASE_ATTEMPT = 1 || exit 3; echo > ready; {until_file('done')}"
    job = server.submit_line(line, "--preemptible", "--retries", 1)
    sandbox.read("ready")
    server.call("run", "true")
    assert server.wait(job) == 3
    assert server.show(job)["attempt"] == 3


def test_the_waiter_is_told_and_filler_has_its_warning_and_grace(make_either, sandbox):
    server = make_either(gpus=1, config=with_grace("1h"))
    saving = f"echo $TORCH_ELASTIC_SHUTDOWN_TIMEOUT > warned; {until_file('saved')}; exit"
    job = filler(server, "--warn", "USR1@5m", signal="USR1", on_signal=saving)
    run = server.spawn("run", "echo", "ran")
    assert f"preemptible job {job}" in run.stderr.readline()
    assert sandbox.read("warned") == "3600"
    server.crash()
    server.start()
    assert server.show(job)["phase"] == "stopping"
    sandbox.touch("saved")
    assert run.communicate(timeout=PATIENCE)[0] == "ran\n"
    # A run with no --wait is not stored, so the filler may start once more before it asks again.
    wait_until(lambda: sandbox.has(f"ready-{job}-2") or sandbox.has(f"ready-{job}-3"))


@pytest.mark.parametrize("around", ["{}", "trap 'echo outer' USR1; ({}); true"])
def test_a_script_gets_its_warning_while_it_is_starting_a_command(make_either, sandbox, around):
    """Between fork and exec, the shell's child has a copy of the shell's trap."""
    server = make_either(gpus=1, config=with_grace("1h"))
    ready = "/bin/echo > ready-$GPU_LEASE_ATTEMPT"
    line = f"trap 'echo saved; exit' USR1; {ready}; while [ -e $HOME ]; do /bin/true; done"
    job = server.submit_line(around.format(line), "--preemptible", "--warn", "USR1@5m")
    for attempt in range(1, 41):
        sandbox.read(f"ready-{attempt}")
        assert server.call("run", "true").returncode == 0
    assert server.logs(job).count("saved") == 40


def test_filler_that_ignores_its_signal_is_killed_after_the_grace(make_either, sandbox):
    server = make_either(gpus=1, config=with_grace("2s"))
    job = filler(server, on_signal="")
    began = time.monotonic()
    assert server.call("run", "true").returncode == 0
    assert time.monotonic() - began >= 2
    sandbox.read(f"ready-{job}-2")
    assert attempts(server, job)[0]["exit_code"] == 137


def test_a_kill_ends_filler_that_is_being_preempted(make_server):
    server = make_server(gpus=1, config=with_grace("1h"))
    job = filler(server, on_signal="")
    waiter = server.submit("true")
    server.await_job(job, phase="stopping")
    assert server.show(waiter)["expected_start_is"] == "promise"
    server.output("kill", job)
    assert server.wait(waiter) == 0
    ended = server.await_job(job, state="cancelled", attempt=1)
    assert "preempted" not in ended["reason"]


def test_filler_is_not_preempted_in_vain_and_is_outside_the_limit(make_server, sandbox):
    server = make_server(gpus=4, config=SHORT_GRACE + "[limits]\nmax_gpus = 2\n")
    holder = server.hold("--ids", 0)
    job = filler(server, "--count", 3)
    more = server.submit("--preemptible", "true")
    assert "only GPUs that would idle" in server.output("why", more)
    refused = server.call("run", "--ids", "0,1", "true")
    assert refused.returncode == 75 and f"job {holder.job}" in refused.stderr
    assert (server.show(job)["phase"], server.show(job)["attempt"]) == ("command", 1)


def test_filler_is_not_preempted_for_a_gpu_that_is_in_outside_use(make_server, sandbox):
    server = make_server(gpus=1, root=True)
    job = filler(server)
    outsider = sandbox.spawn(["sleep", "600"])
    server.machine.change(0, processes=[{"pid": outsider.pid, "memory_mib": 9000}])
    refused = server.call("run", "true")
    assert refused.returncode == 75 and "outside use" in refused.stderr
    assert (server.show(job)["phase"], server.show(job)["attempt"]) == ("command", 1)


def test_requeue_carries_a_job_through_its_limit_behind_those_that_wait(make_either, sandbox):
    server = make_either(gpus=1)
    line = "echo $GPU_LEASE_ATTEMPT >> order; test $GPU_LEASE_ATTEMPT = 3 || exec sleep 600"
    job = server.submit_line(line, "--time", "1s", "--requeue", 5, "--hold")
    other = server.submit_line("echo other >> order", "--hold")
    after = server.submit_line("echo after >> order", "--after", job)
    server.output("release", job, other)
    assert server.wait(job, after) == 0
    assert sandbox.read("order").split() == ["1", "other", "2", "3", "after"]
    shown = server.output("show", job)
    assert "Attempt 1" in shown and shown.count("timed_out") == 2


def test_requeued_jobs_take_turns(make_server, sandbox):
    server = make_server(gpus=1)
    line = "echo $GPU_LEASE_TASK_INDEX >> order; exec sleep 600"
    sweep = server.submit_line(line, "--array", "1-3", "--time", "1s", "--requeue", 2)
    assert server.wait(sweep) == 124
    assert sandbox.read("order").split() == ["1", "2", "3"] * 3


def test_sharing_filler_that_overruns_gives_way_to_a_sharer(make_server, sandbox):
    server = make_server(gpus=1, root=True)
    line = f"echo $$ > pid; {until_file('done')}"
    job = server.submit_line(line, "--preemptible", "--share", "--memory", 10)
    server.machine.change(0, processes=[{"pid": int(sandbox.read("pid")), "memory_mib": 75000}])
    wait_until(lambda: server.status()["gpus"][0]["processes"])
    waiter = server.submit("--share", "--memory", 20, "true")
    wait_until(lambda: server.show(job)["phase"] != "command" or server.show(job)["attempt"] > 1)
    server.machine.change(0, processes=[])
    assert server.wait(waiter) == 0


def test_a_job_that_exits_after_its_warning_is_unfinished(plain_server):
    line = f"trap 'exit 0' USR1; {until_file('never')}"
    for requeue in (0, 1):
        flags = ["--time", "1h2s", "--warn", "USR1@1h", "--requeue", requeue]
        job = plain_server.submit_line(line, *flags)
        after = plain_server.submit("--after", job, "true")
        assert plain_server.wait(job) == 124
        view = plain_server.show(job)
        assert (view["state"], view["exit_code"], view["attempt"]) == ("timed_out", 0, requeue + 1)
        plain_server.await_job(after, state="cancelled")


def test_a_job_knows_its_deadline(server):
    def is_in_an_hour(text):
        return began + 3599 <= int(text) <= time.time() + 3600

    began, show = time.time(), ["printenv", "GPU_LEASE_DEADLINE"]
    assert is_in_an_hour(server.result_of(" ".join(show), "--time", 1))
    assert is_in_an_hour(server.output("run", "--time", 1, *show))
    assert is_in_an_hour(server.output("run", "--time", 1, "gpu-lease", "run", *show))
    assert server.call("run", *show, env={"GPU_LEASE_DEADLINE": "5"}).stdout == ""


def test_a_time_above_the_maximum_points_to_requeue(plain_server):
    refused = plain_server.call("submit", "--time", "3d", "true")
    assert refused.returncode == 2 and "--time 24h --requeue 2" in refused.stderr
    assert "0 to 100" in plain_server.call("submit", "--requeue", 101, "true").stderr


def test_sharers_start_a_set_time_apart(make_server, sandbox):
    server = make_server(gpus=1, config=SHORT_GRACE + '[share]\nstagger = "1h"\n')
    share = ["--share", "--memory", 10]
    server.hold(*share)
    second = server.submit(*share, "true")
    wait_until(lambda: "start 1h apart" in server.output("why", second))
    server.reconfigure("1h", "2s")
    assert server.wait(second) == 0
    first = server.show(1)
    assert server.show(second)["started_at"] - first["started_at"] >= 1.99
