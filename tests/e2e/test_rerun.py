"""Finding a sweep's failures, repairing it, and running jobs again in their order."""

import json

from harness import Wire, until_file, wait_until
from terminal import screen_of

TRAIN = """
if [ "$1" = 0.1 ] && [ "$2" -lt 3 ] && [ ! -e fixed ]; then
  echo "RuntimeError: loss is NaN" >&2; echo "cleaning up" >&2; exit 1
fi
if [ "$1" = 1 ] && [ "$2" -lt 6 ] && [ ! -e fixed ]; then sleep 600; fi
echo "$1 $2" >> done
"""


def test_a_sweep_is_found_understood_and_repaired_in_three_commands(make_either, sandbox):
    server = make_either(gpus=8)
    (sandbox.folder / "train.sh").write_text(TRAIN)
    seeds = ",".join(map(str, range(1, 21)))
    params = ["--param", "lr=0.01,0.1,1", "--param", f"seed={seeds}", "--time", "4s"]
    sweep = server.submit(*params, "--", "sh", "train.sh", "%{param.lr}", "%{param.seed}")
    summary = server.submit_line("wc -l < done", "--after", sweep)
    assert server.wait(sweep, summary) == 1

    assert f"sweep {sweep}" in screen_of(server, "status")[-1]
    shown = screen_of(server, "show", sweep)
    assert shown[shown.index("2 tasks failed: the command exited with status 1") :][1:6] == [
        "  > RuntimeError: loss is NaN",
        f"  job {sweep + 21} (#20)  lr=0.1 seed=1",
        f"  job {sweep + 22} (#21)  lr=0.1 seed=2",
        "5 tasks timed out: it reached its time limit of 4s",
        f"  job {sweep + 41} (#40)  lr=1 seed=1",
    ]
    failed = [task["id"] for task in server.show(sweep)["failed_tasks"]]
    sandbox.touch("fixed")
    (repair,) = json.loads(server.output("rerun", "--failed", sweep, "-t", "1h", "--json"))["jobs"]
    assert (len(failed), repair["rerun"], repair["revived"]) == (7, failed, [summary])

    assert server.wait(sweep, summary) == 0
    assert server.logs(summary) == "60\n"
    assert len(set(sandbox.read("done").splitlines())) == 60
    task = json.loads(server.output("show", failed[-1], "--json", "--full"))
    assert (task["attempt"], task["time_limit_s"]) == (2, 3600)
    assert task["earlier_attempts"][0]["state"] == "timed_out"
    assert server.show(sweep + 1)["time_limit_s"] == 4
    assert "no task" in server.call("rerun", "--failed", sweep).stderr


def test_tasks_are_repaired_with_other_gpus_while_the_sweep_runs_and_across_a_crash(
    make_either, sandbox
):
    server = make_either(gpus=2)
    line = f"[ %{{task.index}} = 1 ] && {until_file('release')}; [ %{{task.index}} != 0 ]"
    sweep = server.submit_line(f"{line} || [ $GPU_LEASE_COUNT = 2 ]", "--array", "0-2")
    server.await_job(sweep + 1, state="failed")
    server.await_job(sweep + 3, state="succeeded")
    assert server.call("rerun", "--failed", sweep, "--gpus", 3).returncode == 2
    assert server.show(sweep + 1)["state"] == "failed"
    server.output("rerun", "--failed", sweep, "--gpus", 2, "--memory", 40)
    server.crash()
    server.start()
    assert [server.show(sweep + task)["count"] for task in (1, 2, 3)] == [2, 1, 1]
    sandbox.touch("release")
    assert server.wait(sweep) == 0
    assert server.show(sweep)["reason"] == "3 of 3 tasks succeeded"


def test_only_what_the_failure_cancelled_is_revived(server, sandbox):
    other = server.submit_line("false")
    first = server.submit_line(f"{until_file('release')}; test -e fixed", "--retries", 1)
    sweep = server.submit_line("true", "--array", "1-3", "--after", first)
    last = server.submit_line("true", "--after", sweep + 2)
    killed = server.submit_line("true", "--after", first)
    server.output("kill", killed)
    doomed = int(server.call("submit", "-q", "--after", f"{first},{other}", "true").stdout)
    sandbox.touch("release")
    assert server.wait(last) == 143
    assert f"--failed {first}" in server.call("rerun", "--failed", sweep).stderr

    result = server.call("rerun", "--failed", first)
    assert f"Jobs {sweep}, {last} had been cancelled" in result.stdout
    assert f"job {doomed} stays cancelled" in result.stderr
    assert (server.wait(last), server.show(first)["attempt"]) == (143, 4)
    sandbox.touch("fixed")
    server.call("rerun", "--failed", first)
    assert server.wait(first, sweep, last) == 0
    assert {server.show(job)["state"] for job in (killed, doomed)} == {"cancelled"}


def test_a_repaired_task_goes_behind_those_that_wait_and_keeps_the_cap(make_server, sandbox):
    server = make_server(gpus=1)
    line = "test -e fixed && echo %{task.index} >> order"
    sweep = server.submit_line(line, "--array", "1-3", "--max-parallel", 1)
    assert server.wait(sweep) == 1
    sandbox.touch("fixed")
    server.hold()
    server.submit_line("echo waiter >> order")
    server.output("rerun", "--failed", sweep)
    assert "at most 1 task" in server.show(sweep + 2)["reason"]
    sandbox.touch("release")
    assert server.wait(sweep) == 0
    assert sandbox.read("order").split() == ["waiter", "1", "2", "3"]


def test_a_task_that_has_expired_is_not_run_again_after_a_restart(plain_server, sandbox):
    server = plain_server
    line = f"echo >> ran%{{task.index}}; test -e fixed && {until_file('release')}"
    sweep = server.submit_line(f"{line} || [ %{{task.index}} = 1 ]", "--array", "1-2")
    assert server.wait(sweep) == 1
    server.output("history")
    server.query(f"DELETE FROM jobs WHERE id = {sweep + 1}")
    sandbox.touch("fixed")
    server.output("rerun", "--failed", sweep)
    server.crash()
    server.start()
    sandbox.touch("release")
    assert server.wait(sweep) == 0
    assert (sandbox.folder / "ran1").read_text() == "\n"


def test_nobody_repairs_another_users_sweep(make_server, bob):
    server = make_server(root=True)
    sweep = server.submit_line("false", "--array", "1-2")
    server.wait(sweep)
    for user in (bob, None):
        assert "not yours" in server.call("rerun", "--failed", sweep, user=user).stderr
    shown = json.loads(server.output("show", sweep, "--json", user=bob))
    assert [task["id"] for task in shown["failed_tasks"]] == [sweep + 1, sweep + 2]


def test_a_pipeline_keeps_its_order_however_it_is_named(make_server, sandbox):
    server = make_server(gpus=4)
    prep = server.submit_line(f"{until_file('release')}; echo prep >> order", "--array", "0")
    train = server.submit_line("echo train >> order", "--after", prep + 1)
    report = server.submit_line("echo report >> order", "--after-any", train)
    sandbox.touch("release")
    assert server.wait(report) == 0
    for named, ran in (
        ([report, train, prep], "prep train report"),
        ([prep, report], "prep report"),
    ):
        for name in ("release", "order"):
            (sandbox.folder / name).unlink()
        copies = dict(zip(named, server.output("rerun", "-q", *named).split()))
        wait_until(lambda: server.show(copies[prep])["state"] == "running")
        assert "its dependency" in server.show(copies[report])["reason"]
        sandbox.touch("release")
        assert server.wait(*copies.values()) == 0
        assert sandbox.read("order").split() == ran.split()


def test_a_dependent_is_not_rerun_without_what_it_needs(server):
    prep = server.submit_line(until_file("release"))
    train = server.submit_line("true", "--after", prep)
    server.output("kill", train)
    result = server.call("rerun", prep, train)
    assert (result.returncode, result.stdout) == (2, "")
    assert f"job {train} is not rerun" in result.stderr


def test_a_rerun_from_another_python_environment_says_so(server):
    job = server.submit("false", env={"VIRTUAL_ENV": "/envs/one"})
    server.wait(job)
    server.output("rerun", job, env={"VIRTUAL_ENV": "/envs/one"})
    for flags in ([], ["--failed"]):
        result = server.call("rerun", *flags, job, env={"CONDA_PREFIX": "/envs/two"})
        assert result.returncode == 0
        assert "was /envs/one, and now it is /envs/two" in result.stderr


def test_a_dependent_that_was_held_stays_held(server, sandbox):
    first = server.submit_line("test -e fixed", "--hold")
    second = server.submit("--after", first, "--hold", "true")
    server.output("release", first)
    assert server.wait(second) == 143
    sandbox.touch("fixed")
    server.output("rerun", "--failed", first)
    assert server.wait(first) == 0
    assert (server.show(second)["state"], server.show(second)["held"]) == ("queued", True)


def test_a_repair_goes_on_when_its_client_has_gone(make_server):
    server = make_server(gpus=1)
    server.hold()
    lines = "".join(f"echo {number}\n" for number in range(5000))
    sweep = server.submit("--file", "-", input=lines)
    server.output("kill", sweep)
    client = server.spawn("rerun", "--failed", sweep)
    wait_until(lambda: "reruns 5000 jobs" in server.log.read_text())
    client.kill()
    server.await_job(sweep, tasks_ended=0)
    with Wire(server.socket) as wire:
        wire.send({"action": "update", "jobs": [sweep], "any_user": True, "time_limit_s": 60})
        server.await_job(sweep + 1, time_limit_s=60)
    server.await_job(sweep + 5000, time_limit_s=60)
