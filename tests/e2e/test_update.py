"""Changing a job after it has been submitted."""

import json

import pytest
from harness import until_file, wait_until


def queue_of(server):
    jobs = [job for job in server.status()["jobs"] if job["place"]]
    return [job["id"] for job in sorted(jobs, key=lambda job: job["place"])]


def running(server):
    return sorted(job["id"] for job in server.status()["jobs"] if job["state"] == "running")


def test_a_job_keeps_its_place_and_its_promise_unless_it_wants_more_gpus(make_either, sandbox):
    server = make_either(gpus=4)
    server.hold("--count", 4, "--time", "1h")
    first = server.submit_line("echo $GPU_LEASE_COUNT $GPU_LEASE_CPUS", "-g", 3, "-t", 1)
    second, third = (server.submit_line("true", "-g", 2, "-t", 1) for _ in range(2))
    changes = ["--gpus", 2, "--memory", 40, "--cpus", 1, "--ram", 1, "--time", 2, "--name", "new"]
    assert server.output("update", first, *changes) == f"Job {first} is updated\n"
    assert "goes behind" in server.output("update", second, "--gpus", 4)
    for _ in ("before", "after a crash"):
        assert queue_of(server) == [first, third, second]
        view = server.show(first)
        assert (view["name"], view["time_limit_s"], view["ram_mib"]) == ("new", 7200, 954)
        assert view["expected_start_is"] == "promise"
        server.crash()
        server.start()
    sandbox.touch("release")
    assert (server.wait(first), server.logs(first)) == (0, "2 1\n")


def test_a_job_that_needs_no_gpu_after_all_starts_at_once(make_server):
    server = make_server(gpus=1)
    server.hold()
    job = server.submit_line("echo $GPU_LEASE_COUNT", "--memory", 40)
    server.output("update", job, "--gpus", 0)
    assert (server.wait(job), server.logs(job)) == (0, "0\n")


@pytest.mark.parametrize(
    "flags, words",
    [
        ([], "nothing to change"),
        (["--gpus", 3], "--gpus 3 can never be met"),
        (["--gpus", 1], "gpu.uuid.1"),
        (["--memory", 200], "--memory"),
        (["--time", "2d"], "above the maximum"),
        (["--max-parallel", 2], "is for a sweep"),
        (["--name", "x" * 300], "300 bytes"),
    ],
)
def test_a_change_that_cannot_be_met_leaves_the_job_as_it_was(plain_server, flags, words):
    job = plain_server.submit("--hold", "--gpus", 2, "echo", "%{gpu.uuid.1}")
    before = plain_server.output("show", job, "--json", "--full")
    result = plain_server.call("update", job, *flags)
    assert result.returncode == 2 and words in result.stderr
    assert plain_server.output("show", job, "--json", "--full") == before


def test_a_running_job_gets_less_time_and_nothing_else(server):
    job = server.submit("--time", "1h", "sleep", 600)
    foreground = server.launch("sleep 600")
    server.await_job(job, state="running")
    assert f"extend {job} 1h" in server.call("update", job, "--time", "2h").stderr
    assert "already running" in server.call("update", job, "--gpus", 2).stderr
    assert "at once" in server.call("update", job, "--time", "1ms").stderr
    server.output("update", job, foreground.job, "--time", "6s")
    assert (server.wait(job), foreground.wait()) == (124, 124)
    assert server.show(job)["reason"] == "it reached its time limit of 6s"


def test_a_sweeps_queued_tasks_change_and_so_can_one_of_them(make_either, sandbox):
    server = make_either(gpus=2)
    sweep = server.submit_line(until_file("release"), "--array", "1-5")
    wait_until(lambda: running(server) == [sweep + 1, sweep + 2])
    assert "2 tasks had started" in server.output("update", sweep, "--time", "2h")
    server.output("update", sweep + 4, "--gpus", 2)
    server.crash()
    server.start()
    tasks = [server.show(sweep + number) for number in range(1, 6)]
    assert [task["time_limit_s"] / 3600 for task in tasks] == [24, 24, 2, 2, 2]
    assert [task["count"] for task in tasks] == [1, 1, 1, 2, 1]
    sandbox.touch("release")
    assert server.wait(sweep) == 0


def test_max_parallel_changes_midway(make_server, sandbox):
    server = make_server(gpus=4)
    server.hold("--count", 2, gate="others")
    sweep = server.submit_line(until_file("go%{task.index}"), "--array", "1-9")

    def expect(*numbers):
        wanted = [sweep + number for number in numbers]
        wait_until(lambda: [job for job in running(server) if job > sweep] == wanted)
        assert queue_of(server) == []

    wait_until(lambda: len(running(server)) == 3)
    server.output("update", sweep, "--max-parallel", 1)
    sandbox.touch("others")
    expect(1, 2)
    sandbox.touch("go1")
    expect(2)
    sandbox.touch("go2")
    expect(3)
    server.output("update", sweep, "--max-parallel", 3)
    server.crash()
    server.start()
    expect(3, 4, 5)
    server.output("update", sweep, "--max-parallel", 0)
    wait_until(lambda: queue_of(server) == [sweep + 7, sweep + 8, sweep + 9])


def test_only_an_admin_changes_anothers_job(make_server, bob):
    server = make_server(root=True)
    job = server.submit("--hold", "true")
    for user in (bob, None):
        refused = json.loads(server.call("update", job, "-g", 2, "--json", user=user).stdout)
        assert refused["error"]["code"] == "denied"
    server.output("update", job, "-g", 2, "--any-user", user=None)
    assert server.show(job)["count"] == 2
