import csv
import json
import time
from pathlib import Path

import pytest
from harness import wait_until

HOUR = 3600


def rows(server, *flags):
    return json.loads(server.output("usage", "--json", *flags))["rows"]


def test_held_hours_are_the_jobs_times_and_busy_ones_follow_utilisation(server, sandbox):
    server.machine.change(0, utilization=100)
    wait_until(lambda: server.status()["gpus"][0]["utilization"] == 100)
    job = server.hold("--count", "2")
    wait_until(lambda: sum(row["held_h"] for row in rows(server)) * HOUR > 1)
    sandbox.touch("release")
    view = server.await_job(job.job, state="succeeded")
    (row,) = rows(server)
    assert row["user"] == view["user"]
    assert row["held_h"] * HOUR == pytest.approx(2 * (view["ended_at"] - view["started_at"]), 0.05)
    assert row["busy_h"] == pytest.approx(row["held_h"] / 2, 0.05)
    assert (row["jobs"], row["failures"]) == (1, 0)
    by_gpu = rows(server, "--by", "gpu")
    assert [(row["gpu"], row["busy_h"] > 0) for row in by_gpu] == [(0, True), (1, False)]


def test_failures_are_counted_by_agent_and_outlast_a_restart(plain_server):
    for agent, command in [("a", "true"), ("b", "false"), ("b", "true")]:
        plain_server.call("run", "--wait", "--agent", agent, "--", command)
    wait_until(lambda: plain_server.status()["jobs"] == [])
    plain_server.stop()
    plain_server.start()
    counts = {r["agent"]: (r["jobs"], r["failures"]) for r in rows(plain_server, "--by", "agent")}
    assert counts == {"a": (1, 0), "b": (2, 1)}
    assert "MEAN WAIT" in plain_server.output("usage")


@pytest.mark.parametrize("name", ["=1+1", "+cmd", "-2", "@SUM(A1)", '=a","b'])
def test_a_name_cannot_become_a_formula(plain_server, name):
    plain_server.output("run", f"--agent={name}", "--", "true")
    (row,) = csv.DictReader(plain_server.output("usage", "--by", "agent", "--csv").splitlines())
    assert row["agent"] == "'" + name
    assert row["jobs"] == "1"


def test_old_samples_are_thinned_and_their_sums_kept(plain_server):
    plain_server.stop()
    now = int(time.time()) // 900 * 900
    plain_server.query(
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 360 * 96)"
        f" INSERT INTO tallies SELECT {now} - i * 900, 0, '', 'GPU-x', 1, 900000, 450000, 1, 0, 10"
        " FROM n"
    )
    plain_server.start()
    wait_until(lambda: plain_server.query("SELECT count(*) FROM tallies")[0][0] < 800)
    (row,) = rows(plain_server, "--since", "365d")
    assert (row["held_h"], row["busy_h"], row["jobs"]) == (360 * 24, 360 * 12, 360 * 96)
    assert rows(plain_server, "--since", "1d")[0]["held_h"] == pytest.approx(24, abs=0.25)


@pytest.mark.parametrize("flags", [["--by", "time"], ["--since", "soon"], ["--csv", "--json"]])
def test_bad_flags_are_refused(plain_server, flags):
    assert plain_server.call("usage", *flags).returncode == 2


def test_setting_the_clock_is_not_charged_as_gpu_time(request, make_server, sandbox):
    library = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)
    if library is None:
        pytest.skip("needs libfaketime; scripts/install-deps test installs it")
    offset = sandbox.folder / "offset"
    offset.write_text("+0\n")
    server = make_server(start=False)
    faked = {"LD_PRELOAD": str(library), "FAKETIME_TIMESTAMP_FILE": str(offset)}
    server.start(env=faked | {"FAKETIME_NO_CACHE": "1", "FAKETIME_DONT_FAKE_MONOTONIC": "1"})
    request.addfinalizer(server.close)
    began = time.monotonic()
    job = server.hold()
    (sandbox.folder / "next").write_text("+10h\n")
    (sandbox.folder / "next").replace(offset)
    wait_until(lambda: sum(row["held_h"] for row in rows(server)) * HOUR > 1.5)
    sandbox.touch("release")
    view = server.await_job(job.job, state="succeeded")
    assert view["ended_at"] - view["started_at"] > 10 * HOUR
    assert sum(row["held_h"] for row in rows(server)) * HOUR < time.monotonic() - began
    server.stop()
    ((charged,),) = server.query("SELECT value FROM facts WHERE topic = 'gpu_time'")
    assert json.loads(charged)["gpu_ms"] / 1000 < time.monotonic() - began
