"""The order of the line, its limits, and what users are told of it."""

import grp
import json
import pwd
import signal

import pytest
from conftest import SHORT_GRACE
from harness import PATIENCE, until_file, wait_until

FAIR = SHORT_GRACE + '[policy]\norder = "fair"\n'


def busy(server, *flags, gate="release", **options):
    """A background job that runs until the test creates the file `gate`."""
    job = server.submit_line(until_file(gate), *flags, **options)
    server.await_job(job, state="running")
    return job


def start_order(server, jobs):
    assert server.wait(*jobs) == 0
    return [int(line) for line in server.sandbox.read("order").split()]


def noting(server, *flags, **options):
    return server.submit_line("umask 0; echo $GPU_LEASE_JOB_ID >> order", *flags, **options)


def test_a_short_job_backfills_and_a_long_one_is_told_how(plain_server, sandbox):
    server = plain_server
    holder = busy(server, "--time", "2h")
    wide = server.submit_line("true", "--gpus", 2)
    promise = server.show(wide)["expected_start"]
    assert promise == pytest.approx(server.show(holder)["started_at"] + 7201, abs=0.5)
    told = server.output("submit", "--time", "3h", "--", "true").splitlines()
    long = int(told[0].split()[1])
    assert f"kept for job {wide}" in told[2] and "--time 1h5" in told[2]
    assert "an estimate" in told[2]
    assert server.result_of("echo passed", "--time", "1h") == "passed\n"
    assert server.call("run", "true").returncode == 75
    assert server.output("run", "--time", "1h", "true") == ""

    assert server.show(long)["state"] == "queued"
    why = json.loads(server.output("why", wide, "--json"))
    assert (why["expected_start"], why["expected_start_is"]) == (promise, "promise")
    text = server.output("why", wide)
    assert f"job {holder} (" in text and "holds GPU 0" in text and "(in 2h" in text
    assert text.endswith("a promise.\n")
    listing = server.output("status")
    assert " promised" in listing and " estimated" in listing
    assert f"reason: job {holder} holds GPU 0\n" in listing
    waiter = server.launch("true", "--wait")
    assert "an estimate" in waiter.stderr.readline()
    sandbox.touch("release")
    assert server.wait(wide, long) == 0


def test_a_released_job_does_not_take_a_promise_away(make_server, sandbox):
    server = make_server(gpus=1)
    busy(server)
    held = noting(server, "--hold")
    promised = noting(server)
    assert server.show(promised)["expected_start_is"] == "promise"
    server.output("release", held)
    server.crash()
    server.start()
    sandbox.touch("release")
    assert start_order(server, [held, promised]) == [promised, held]


def test_extend_respects_the_promise(plain_server):
    server = plain_server
    early, late = busy(server, "--time", "1h"), busy(server, "--time", "3h")
    wide = server.submit_line("true", "--gpus", 2)
    promise = server.show(wide)["expected_start"]
    server.output("extend", early, "1h")
    refused = server.call("extend", early, "2h")
    assert refused.returncode == 75
    assert f"job {wide} has been promised" in refused.stderr and "at most 1h" in refused.stderr
    assert server.show(wide)["expected_start"] == promise
    server.output("extend", late, "1h", "--force")
    assert server.show(wide)["expected_start"] == pytest.approx(promise + 3600)


def test_cards_do_not_idle_behind_a_server(make_server, sandbox):
    server = make_server(config='[policy]\nfirst_hold = "300ms"\n')
    server.hold()
    wide = server.launch("true", "--count", 2, "--wait")
    assert server.call("run", "--wait", "true").returncode == 0
    assert server.output("run", "true") == ""
    assert "later jobs may pass it" in server.output("why", wide.job)
    sandbox.touch("release")
    assert wide.wait(PATIENCE) == 0


@pytest.mark.parametrize("rival", ["user", "agent"])
def test_one_job_behind_five_hundred_gets_the_next_card(make_server, sandbox, bob, rival):
    server = make_server(gpus=1, root=True, config=FAIR)
    first = busy(server)
    server.submit_line(until_file("never"), "--array", "1-500")
    options = {"user": bob} if rival == "user" else {"env": {"GPU_LEASE_AGENT": "second"}}
    one = server.submit_line("true", **options)
    assert server.show(one)["place"] == 1
    assert server.show(one)["expected_start_is"] == "estimate"
    sandbox.touch("release")
    assert server.wait(first, one) == 0


def test_gpu_time_survives_a_restart(make_server, sandbox):
    server = make_server(gpus=1, config=FAIR)
    server.output("run", "--agent", "heavy", "sleep", "0.2")
    busy(server)
    heavy, light = noting(server, "--agent", "heavy"), noting(server, "--agent", "light")
    server.stop()
    server.start()
    assert server.show(heavy)["agent"] == "heavy"
    sandbox.touch("release")
    assert start_order(server, [heavy, light]) == [light, heavy]


def test_priority_passes_own_jobs_and_only_an_admin_passes_others(make_server, sandbox, bob):
    server = make_server(gpus=1, root=True)
    busy(server)
    low, bobs = noting(server), noting(server, user=bob)
    high = noting(server, "--priority", 5)
    lowest, lifted = noting(server, "--priority=-1"), noting(server)
    assert "priority -5" in server.output("priority", lowest, -5)
    server.output("priority", lowest, 3)
    refused = server.call("admin", "promote", lifted)
    assert refused.returncode == 1 and "only an admin" in refused.stderr
    server.output("admin", "promote", lifted, user=None)
    expected = [lifted, high, bobs, lowest, low]
    assert [job["id"] for job in server.status()["jobs"]][:5] == expected
    sandbox.touch("release")
    assert start_order(server, expected) == expected


def test_limits_by_default_group_and_user(make_server, alice, bob):
    group = grp.getgrgid(pwd.getpwnam(bob).pw_gid).gr_name
    config = f"""{SHORT_GRACE}
        [limits]
        max_gpus = 1
        max_queued = 2
        [limits.groups.{group}]
        max_gpus = 2
        max_time = "1h"
        [limits.users.root]
        max_gpus = "none"
        max_time = "none"
    """
    server = make_server(gpus=4, root=True, config=config)
    holder = busy(server)
    over = server.submit_line("true")
    why = server.output("why", over)
    assert "limit is 1 GPU at once" in why and f"job {holder}" in why
    assert server.output("run", "--count", 2, "true", user=bob) == ""
    assert server.wait(server.submit_line("true", "--gpus", 3, "--time", "9d", user=None)) == 0
    for user, arguments, status, words in [
        (alice, ["--gpus", 2], 2, "your limit is 1 GPU"),
        (alice, ["--array", "1-2"], 75, "more than 2 jobs queued"),
        (bob, ["--time", 2], 2, "maximum of 1h"),
    ]:
        refused = server.call("submit", *arguments, "--", "true", user=user)
        assert refused.returncode == status and words in refused.stderr

    bobs = [server.submit_line(until_file("never"), "--gpus", n, user=bob) for n in (1, 2)]
    server.crash()
    server.start()
    assert "limit is 2 GPUs at once" in server.output("why", bobs[1])


@pytest.mark.parametrize("how", ["signal", "command"])
def test_a_reload_takes_effect_and_a_bad_file_does_not(make_server, how):
    server = make_server(config=SHORT_GRACE + "[limits]\nmax_gpus = 1\n")

    def reload(config, words):
        server.config.write_text(SHORT_GRACE + config)
        if how == "signal":
            server.daemon.send_signal(signal.SIGHUP)
            wait_until(lambda: words in server.log.read_text())
        else:
            result = server.call("admin", "reload")
            assert words in result.stdout + result.stderr

    busy(server)
    waiter = server.submit_line("true")
    reload('[limits]\nmax_gpus = "two"\n', "line 4: bad value for limits.max_gpus")
    assert "limit is 1 GPU" in server.show(waiter)["reason"]
    reload('[policy]\norder = "fair"\n[limits.users.no-such]\nmax_gpus = 1\n', "'no-such', which")
    assert server.wait(waiter) == 0


def test_pairs_are_left_whole_and_models_are_filtered(make_server):
    server = make_server(gpus=8)
    for index in range(8):
        server.machine.change(index, nvlink=[7 - index], name=f"NVIDIA H{100 + 100 * (index == 3)}")
    assert server.status()["gpus"][3]["name"] == "NVIDIA H200"
    assert server.output("run", "--model", "h200", "gpuq", "ids", "--as=index") == "3\n"
    refused = server.call("run", "--model", "B200", "true")
    assert refused.returncode == 2 and "has NVIDIA H100, NVIDIA H200" in refused.stderr
    server.machine.change(3, name="NVIDIA H100")
    server.status()
    for _ in range(4):
        busy(server)
    for _ in range(2):
        assert sum(server.show(busy(server, "--gpus", 2))["gpus"]) == 7


def test_a_reservation_holds_cards_for_its_owners_commands(make_either, sandbox):
    server = make_either(gpus=3)
    told = server.output("reserve", "--ids", "1,2", "--time", 1)
    assert told.startswith("Job 1 reserves simulated GPU 1,2 for 1h\n")
    assert server.gpu_states() == ["free", "leased", "leased"]
    assert server.call("run", "--count", 2, "true").returncode == 75
    server.crash()
    server.start()
    assert server.output("run", "--in", 1, "--count", 2, "gpuq", "ids", "--as=index") == "1,2\n"
    assert server.call("run", "--in", 1, "--count", 3, "true").returncode == 2
    inside = server.hold("--in", 1)
    queued = int(server.output("reserve", "--count", 3, "--quiet"))
    assert server.call("run", "--in", queued, "true").returncode == 75
    later = server.spawn("run", "--in", queued, "--wait", "true")
    server.output("kill", 1)
    assert inside.wait(PATIENCE) == 143 and later.wait(PATIENCE) == 0
    assert server.show(1)["state"] == "cancelled"
    assert "no active reservation" in server.call("run", "--in", 1, "true").stderr


def test_a_reservation_is_its_owners_and_ends_in_time(make_server, bob):
    server = make_server(root=True)
    mine = server.output("reserve", "--quiet").strip()
    assert "make your own" in server.call("run", "--in", mine, "true", user=bob).stderr
    other = server.machine.gpus[1]["node"]
    assert "not permitted" in server.call("run", "--in", mine, "cat", other).stderr
    brief = server.output("reserve", "--quiet", "--time", "3s").strip()
    inside = server.call("run", "--in", brief, "sleep", 600)
    assert inside.returncode == 124 and "reached its time limit" in inside.stderr
    assert server.wait(brief) == 124
    assert server.gpu_states() == ["leased", "free"]


def test_replay_trace_prints_the_waits(sandbox):
    rows = ["0,7,1,7200,7200", "0,8,1,3600,3600", "0,1,0.5,3600,3600", "0,1,0.5,3600,3600"]
    header = "submit_s,gpus,memory_fraction,run_s,limit_s"
    (sandbox.folder / "trace.csv").write_text("\n".join([header, *rows]))

    def waits(*flags):
        figures = json.loads(sandbox.call(["replay-trace", "trace.csv", "--json", *flags]).stdout)
        return [figures[name] for name in ("mean_wait_h", "max_wait_h", "wide_mean_wait_h")]

    assert waits("--order", "fifo") == [0.75, 2, 1]
    assert waits("--share") == [0.5, 2, 1]
    assert waits("--order", "fair") == [1, 2, 1]
