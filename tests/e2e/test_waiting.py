"""The waits of people who give no flags, and what they are told of them."""

import json
import time

from conftest import SHORT_GRACE
from harness import Wire, until_file, wait_until


def test_gpus_do_not_idle_behind_a_wide_job_and_why_states_the_bound(make_server):
    server = make_server(gpus=4, config=SHORT_GRACE + "[policy]\nstrict = false\n")
    server.await_job(server.submit_line(until_file("release")), state="running")
    wide = server.submit("--count", 4, "true")
    assert server.wait(server.submit("true")) == 0
    assert "later jobs may pass it" in (why := server.output("why", wide))
    assert "for 60h more at most" in why
    server.reconfigure("false", "true")
    server.await_job(wide, expected_start_is="promise")
    assert f"kept for job {wide}" in server.call("run", "true").stderr


def test_estimates_go_by_the_tasks_that_have_ended_even_after_a_restart(make_server):
    server = make_server(gpus=1)
    line = f"test $GPU_LEASE_TASK_INDEX -lt 5 || {{ {until_file('release')}; }}"
    sweep = server.submit_line(line, "--array", "0-99")
    last = server.submit("true")
    server.await_job(sweep + 6, state="running")
    for _ in range(2):
        view = server.show(last)
        assert view["expected_start_is"] == "estimate"
        assert view["expected_start"] < time.time() + 3600
        server.stop()
        server.start()


def test_a_test_behind_somebodys_sweep_is_next(make_server, sandbox, bob):
    server = make_server(gpus=4, root=True)
    sweep = server.submit_line(until_file("end-$GPU_LEASE_TASK_INDEX"), "--array", "1-200")
    server.await_job(sweep + 4, state="running")
    test = server.submit("true", user=bob)
    assert server.show(test)["place"] == 1
    sandbox.touch("end-1")
    assert server.wait(test) == 0
    assert (
        server.await_job(sweep + 5, state="running")["started_at"] > server.show(test)["started_at"]
    )


def test_some_gpus_are_kept_for_short_jobs(make_server):
    server = make_server(config=SHORT_GRACE + '[policy]\nshort_gpus = [0]\nshort_time = "30m"\n')
    assert server.show(server.hold().job)["gpus"] == [1]
    assert "--time of 30m or less" in server.call("run", "true").stderr
    assert server.call("submit", "--count", 2, "true").returncode == 2
    brief = server.hold("--time", "20m")
    assert server.show(brief.job)["gpus"] == [0]
    assert server.call("extend", brief.job, "20m").returncode != 0
    findings = json.loads(server.call("doctor", "--json").stdout)["findings"]
    (queue,) = (one for one in findings if one["check"] == "queue")
    assert (
        "GPU 0 is kept" in queue["text"] and "fair" in queue["fix"] and "max_gpus" in queue["fix"]
    )


def test_the_plan_never_has_two_jobs_on_one_gpu(make_server):
    server = make_server(gpus=4)
    server.output("reserve", "--begin", "+5h", "--time", 2, "--count", 2)
    for index in range(12):
        server.submit_line(until_file("release"), "--count", 1 + index % 4, "--time", 1 + index % 3)
    wait_until(lambda: "leased" in server.gpu_states())
    with Wire(server.socket) as wire:
        jobs = wire.ask({"action": "overview", "most_queued": 100})["jobs"]
    blocks = sorted(
        (
            uuid,
            job["started_at"] or job.get("likely_start", job["expected_start"]),
            job["expected_end"],
        )
        for job in jobs
        for uuid in job.get("expected_cards") or [card["uuid"] for card in job["cards"]]
    )
    assert len(blocks) == 32
    for (gpu, _, end), (other, start, _) in zip(blocks, blocks[1:]):
        assert gpu != other or end <= start + 0.01
