"""The real programs of release 0.1.0, beside today's daemon."""

import json
import os
import signal
from pathlib import Path

import pytest
from harness import PATIENCE, is_alive, open_result, until_file, wait_until
from test_formats import contains

RELEASE = Path(os.environ.get("GPU_LEASE_TEST_RELEASE", "/var/tmp/gpu-lease-0.1.0"))


@pytest.fixture
def old():
    """The options that make a command that of the release."""
    if not (RELEASE / "complete").exists():
        pytest.skip("needs release 0.1.0; scripts/install-release builds it")
    return {"env": {"PATH": f"{RELEASE}/bin:/usr/bin:/bin"}}


@pytest.fixture
def old_server(request, make_either, old):
    server = make_either(gpus=6, start=False)
    server.start(**old)
    request.addfinalizer(server.close)
    assert Path(f"/proc/{server.daemon.pid}/exe").resolve().parent == RELEASE / "bin"
    return server


def stored_part(view):
    """Without what a daemon works out anew."""
    passing = ("reason", "expected", "mean_utilization", "idle_s", "peak_memory", "place")
    return {key: value for key, value in view.items() if not key.startswith(passing)}


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL], ids=["stopped", "killed"])
def test_a_live_upgrade_takes_over_every_job(old_server, sandbox, old, how):
    server = old_server
    note = "echo $GPU_LEASE_JOB_ID:$GPU_LEASE_ATTEMPT >> ran"
    gated = f"{note}; {until_file('release')}"
    failed = server.submit_line(f"{note}; exit 3", **old)
    assert server.wait(failed) == 3
    running = server.submit_line(f"echo before; {gated}; echo after", **old)
    ends_meanwhile = server.submit_line(f"{note}; {until_file('down')}; echo > gone; exit 7", **old)
    retried = server.submit_line(f"{gated}; [ $GPU_LEASE_ATTEMPT = 2 ]", "--retries", 1, **old)
    to_kill = server.submit_line(f"{note}; echo $$ > victim; exec sleep 600", **old)
    sweep = server.submit_line(gated, "--array", "0-2", "--max-parallel", 1, **old)
    foreground = server.launch(f"{until_file('release')}; exit 5", **old)
    waiter = server.launch("echo waited", "--wait", "--count", 6, **old)
    dependent = server.submit_line(f"{note}; echo $SECRET", "--after", running, env={"SECRET": "s"})
    held = server.submit_line(note, "--hold", **old)
    victim = sandbox.read_pid("victim")
    wait_until(lambda: len(sandbox.read("ran").split()) == 6, "the commands")
    kept = [job for job in range(1, held + 1) if job != ends_meanwhile]
    before = [stored_part(server.show(job)) for job in kept]

    server.stop(how)
    sandbox.touch("down")
    sandbox.read("gone")
    server.start()

    for view in before:
        assert contains(server.show(view["id"]), view), view
    assert server.wait(ends_meanwhile) == 7
    server.output("kill", to_kill, **old)
    assert server.wait(to_kill) == 143 and not is_alive(victim)
    server.output("release", held, **old)
    sandbox.touch("release")
    assert foreground.wait(PATIENCE) == 5
    assert (waiter.communicate(timeout=PATIENCE)[0], waiter.returncode) == ("waited\n", 0)
    assert server.wait(running, retried, sweep, dependent, held) == 0
    assert (server.logs(running), server.logs(dependent)) == ("before\nafter\n", "s\n")
    once = [failed, running, ends_meanwhile, retried, to_kill, dependent, held]
    once += range(sweep + 1, sweep + 4)
    expected = [f"{job}:1" for job in once] + [f"{retried}:2"]
    assert sorted(sandbox.read("ran").split()) == sorted(expected)
    assert server.submit_line("true") == held + 1


def test_an_upgrade_keeps_drains_fences_and_usage(request, make_server, sandbox, old):
    server = make_server(root=True, gpus=3, start=False)
    server.start(**old)
    request.addfinalizer(server.close)
    server.output("admin", "drain", 2, "--reason", "a new fan", user=None, **old)
    server.output("run", "--agent", "early", "--", "true", **old)
    nodes = " ".join(gpu["node"] for gpu in server.machine.gpus)
    job = server.launch(f"{until_file('release')}; cat {nodes}", "--ids", 1, "--wait", **old)
    server.await_job(job.job, state="running")
    server.await_job(1, state="succeeded")
    server.stop()
    server.start()
    assert server.gpu_states() == ["free", "leased", "drained"]
    assert "a new fan" in server.output("status")
    rows = json.loads(server.output("usage", "--json", "--by", "agent"))["rows"]
    assert [row["jobs"] for row in rows if row["agent"] == "early"] == [1]
    sandbox.touch("release")
    assert open_result(job.communicate(timeout=PATIENCE)[1]) == ["fenced", "open", "fenced"]


def test_the_releases_client_works_with_todays_daemon(server, sandbox, old):
    def output(*arguments):
        return server.output(*arguments, **old)

    inner = ["gpu-lease", "run", "--", "sh", "-c", "echo $GPU_LEASE_COUNT"]
    assert output("run", "--count", 2, "--", *inner) == "1\n"
    sweep = server.submit("--param", "x=a,b", "--hold", "--time", "1h", "echo", "%{param.x}", **old)
    assert "held" in output("why", sweep + 1)
    output("extend", sweep + 1, "1h")
    output("release", sweep)
    assert server.call("wait", sweep, **old).returncode == 0
    assert output("logs", sweep + 2) == "b\n"
    assert json.loads(output("show", sweep + 1, "--json"))["time_limit_s"] == 7200
    again = int(output("rerun", "--quiet", sweep + 1))
    assert server.wait(again) == 0 and server.logs(again) == "a\n"
    assert len(json.loads(output("history", "--json"))["jobs"]) == 5
    assert [gpu["state"] for gpu in json.loads(output("status", "--json"))["gpus"]] == ["free"] * 2
