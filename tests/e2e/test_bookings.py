"""GPUs that are booked for later, and the jobs that run in a reservation."""

import json
import time

from conftest import SHORT_GRACE
from harness import until_file, wait_until


def book(server, begin, *flags, **options):
    return int(server.output("reserve", "--quiet", "--begin", begin, *flags, **options))


def calendar(server):
    return json.loads(server.output("calendar", "--json"))["bookings"]


def test_nothing_starts_that_could_overrun_a_booking(plain_server):
    server = plain_server
    booking = book(server, "+3h", "--count", 2, "--time", 2)
    refused = server.call("run", "true")
    assert refused.returncode == 75 and f"booked by job {booking}" in refused.stderr
    assert "--time 2h58m or less" in refused.stderr
    lengthy = server.submit("true")
    assert server.show(lengthy)["expected_start"] >= server.show(booking)["expected_start"] + 7200
    brief = server.hold("--time", 2)
    extended = server.call("extend", brief.job, 2)
    assert (
        extended.returncode != 0
        and f"job {booking} has booked" in extended.stdout + extended.stderr
    )
    server.output("extend", brief.job, "30m")
    assert "is a booking" in server.call("hold", booking).stderr
    server.output("kill", booking)
    assert server.wait(lengthy) == 0


def test_a_booking_is_accepted_only_if_it_can_be_kept(make_server):
    server = make_server(gpus=3)
    endless, limited = server.hold(), server.hold("--time", 4)
    refused = server.call("reserve", "--begin", "+9h", "--count", 3, "--time", 1)
    assert refused.returncode == 75
    assert (
        f"job {endless.job} has no time limit" in refused.stderr and "--count 2" in refused.stderr
    )
    refused = server.call("reserve", "--begin", "+1h", "--count", 2, "--time", 1)
    assert f"job {limited.job} is allowed" in refused.stderr and "--begin +4h1m" in refused.stderr
    accepted = server.output("reserve", "--begin", "+4h1m", "--count", 2, "--time", 1)
    assert "books 2 simulated GPUs" in accepted and f"job {endless.job} has no time" in accepted
    assert "booked then" in server.call("reserve", "--begin", "+4h30m", "--count", 2).stderr
    assert [one["gpus"] for one in calendar(server)] == [[1, 2]]


def test_jobs_queued_beforehand_run_in_it_and_filler_has_left(make_either, sandbox):
    server = make_either(config=SHORT_GRACE + '[policy]\npreempt_grace = "1s"\n')
    line = f"trap '' TERM; echo > ready; {until_file('done')}"
    filler = server.submit_line(line, "--preemptible", "--count", 2)
    sandbox.read("ready")
    booking = book(server, "+4s", "--count", 2, "--time", 1)
    sweep = server.submit_line(
        "echo $GPU_LEASE_DEADLINE > deadline", "--in", booking, "--array", "1-5"
    )
    shell = server.call("shell", "--in", booking, "--json")
    assert server.wait(sweep) == 0
    inside = server.await_job(json.loads(shell.stdout)["id"], state="running", parent=booking)
    (booked,) = calendar(server)
    assert booked["has_begun"] and server.show(sweep)["started_at"] >= booked["from"]
    assert abs(int(sandbox.read("deadline")) - booked["until"]) <= 1
    assert (server.show(filler)["state"], server.show(filler)["attempt"]) == ("queued", 2)
    assert "can never be met" in server.call("submit", "--in", booking, "--count", 3, "true").stderr
    left = server.submit("--in", booking, "--count", 2, "true")
    server.output("kill", booking)
    server.await_job(inside["id"], state="cancelled")
    assert f"reservation {booking} ended" in server.await_job(left, state="cancelled")["reason"]
    server.await_job(filler, state="running")


def test_a_booking_ends_with_the_jobs_in_it_and_the_next_follows(plain_server):
    server = plain_server
    begin = time.time() + 2
    moments = [time.strftime("%FT%T", time.localtime(begin + later)) for later in (0, 3)]
    first = book(server, moments[0], "--count", 2, "--time", "3s")
    second = book(server, moments[1], "--count", 2, "--time", 1)
    job = server.submit("--in", first, "--requeue", 3, "sleep", 600)
    assert server.wait(job) == 124
    assert server.show(job)["attempt"] == 1
    server.await_job(second, state="running")


def test_a_job_is_warned_before_its_reservation_ends(plain_server, sandbox):
    reservation = int(plain_server.output("reserve", "--quiet", "--time", "1h3s"))
    line = f"trap 'exit 0' USR1; {until_file('never')}"
    job = plain_server.submit_line(line, "--in", reservation, "--warn", "USR1@1h", "--requeue", 3)
    assert plain_server.wait(job) == 124
    assert (plain_server.show(job)["exit_code"], plain_server.show(job)["attempt"]) == (0, 1)


def test_an_admin_is_told_of_the_bookings_that_they_break(plain_server):
    server = plain_server
    booking = book(server, "+2h", "--count", 2, "--time", 1)
    assert f"booking {booking}" in server.output("admin", "drain", 0)
    assert "1 GPU short" in server.output("why", booking)
    assert server.show(booking)["expected_start"] is None
    assert "booking" not in server.output("admin", "resume", 0)
    job = server.hold("--time", 1).job
    assert server.show(booking)["expected_start_is"] == "promise"
    assert f"booking {booking}" in server.call("extend", job, 5, "--force").stderr


def test_a_booking_that_nobody_uses_is_released(make_server):
    server = make_server(config=SHORT_GRACE + '[booking]\nrelease_after = "2s"\n')
    used = book(server, "+1s", "--time", 1)
    job = server.submit("--in", used, "true")
    assert server.wait(job) == 0
    unused = book(server, "now", "--time", 1)
    assert "nobody used it" in server.await_job(unused, state="cancelled")["reason"]
    assert server.show(used)["state"] == "running"


def test_bookings_survive_a_restart_and_a_reboot(server, sandbox):
    begun, ahead = book(server, "now", "--time", 1), book(server, "+2h", "--count", 2, "--time", 1)
    server.await_job(begun, state="running")
    held = server.submit("--in", begun, "--hold", "true")
    queued = server.submit("--in", ahead, "true")
    before = calendar(server)
    for reboots in (False, True):
        server.crash()
        if reboots:
            server.forget_boot()
        server.start()
        wait_until(lambda: calendar(server) == before, "the bookings")
        assert server.call("run", "true").returncode == 75
    server.output("release", held)
    assert server.wait(held) == 0
    assert f"reservation {ahead} has yet to begin" in server.output("why", queued)


def test_a_booking_whose_time_passed_while_the_machine_was_off_ends(plain_server):
    booking = book(plain_server, "+1h", "--time", 1)
    job = plain_server.submit("--in", booking, "true")
    plain_server.stop()
    plain_server.query(f"UPDATE jobs SET begin_at_ms = begin_at_ms - 9000000 WHERE id = {booking}")
    plain_server.start()
    assert "its time passed" in plain_server.await_job(booking, state="cancelled")["reason"]
    assert plain_server.await_job(job, state="cancelled")["started_at"] is None


def test_admins_limit_bookings_and_make_them_for_others(make_server, alice, bob):
    limits = '[booking]\nmax_per_user = 2\nmax_ahead = "3d"\n[limits]\nmax_gpus = 2\n'
    server = make_server(gpus=4, root=True, config=SHORT_GRACE + limits)

    def refusal(*flags):
        return server.call("reserve", "--time", 1, *flags).stderr

    assert "at most 3d ahead" in refusal("--begin", "+4d")
    first = book(server, "+1h", "--time", 1, "--count", 2)
    assert "your limit is 2" in refusal("--begin", "+90m")
    book(server, "+5h", "--time", 1)
    assert "your limit is 2" in server.call("extend", first, 9).stderr
    assert "you have 2 bookings" in refusal("--begin", "+9h")
    assert "only an admin" in refusal("--begin", "+9h", "--user", bob)
    bobs = book(server, "+10d", "--time", 1, "--user", bob, "--name", "demo\x1b[2J", user=None)
    assert "make your own" in server.call("submit", "--in", bobs, "true").stderr
    server.submit("--in", bobs, "true", user=bob)
    assert [one["user"] for one in calendar(server)] == [alice, alice, bob]
    lines = server.output("calendar").splitlines()
    assert bob in lines[-1] and "demo" in lines[-1] and "\x1b" not in lines[-1]
    assert len({line[:10] for line in lines[1:] if line[0] != " "}) == 8


def test_submit_waits_for_a_reservation_that_is_still_queued(plain_server, sandbox):
    plain_server.hold("--count", 2)
    reservation = int(plain_server.output("reserve", "--quiet"))
    job = plain_server.submit("--in", reservation, "true")
    assert (
        "is for 1 GPU"
        in plain_server.call("submit", "--in", reservation, "--count", 2, "true").stderr
    )
    for named in ("", "soon", job):
        assert plain_server.call("submit", "--in", named, "true").returncode == 2
    sandbox.touch("release")
    assert plain_server.wait(job) == 0
