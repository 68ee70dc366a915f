"""Where output goes, how much of it, and for how long."""

import os
import re
import shutil
import time
from pathlib import Path

import pytest
from harness import PATIENCE, tmpfs, until_file, wait_until


def test_follow_prints_from_the_queue_to_the_end_across_a_restart(server, sandbox):
    server.hold("--count", 2)
    job = server.submit_line(f"echo one; echo oops >&2; {until_file('go')}; seq 100000")
    follower = server.spawn("logs", job, "-f")
    assert "is queued" in follower.stderr.readline()
    sandbox.touch("release")
    assert follower.stdout.readline() == "one\n"
    server.crash()
    server.start()
    sandbox.touch("go")
    assert follower.stdout.read().split() == [str(n) for n in range(1, 100001)]
    assert follower.wait(PATIENCE) == 0
    assert server.logs(job, "--stderr") == "oops\n"


def test_output_goes_to_the_named_file(server, sandbox):
    job = server.submit_line("echo out; echo err >&2", "--output", "run-%{job.id}.txt")
    assert server.call("logs", job, "-f").stdout == "out\nerr\n"
    assert sandbox.read(f"run-{job}.txt") == "out\nerr"


def test_a_log_keeps_its_start_and_end_under_the_cap(make_server):
    server = make_server(config='[logs]\nmax_size = "64KiB"\n')
    text = server.result_of("seq 500000")
    assert len(text) <= 65536
    assert text.startswith("1\n2\n") and text.endswith("499999\n500000\n") and "size cap" in text


def test_old_logs_and_history_expire_and_ids_are_not_reused(make_server):
    server = make_server(config='[logs]\nkeep = "1s"\n[history]\nkeep = "2s"\n')
    quiet = server.submit("sleep", "600")
    old = server.submit("true")
    wait_until(lambda: server.call("show", old).returncode == 1)
    logs = server.state / "logs"
    wait_until(lambda: not (logs / f"job_{old}_stdout.log").exists())
    assert (logs / f"job_{quiet}_stdout.log").exists()
    server.crash()
    server.start()
    assert server.submit("true") == old + 1


@pytest.fixture
def stopped_on_small_disk(make_server):
    """A daemon that has made its state folder on 64 MiB, of which it keeps 3.2 MiB free."""
    server = make_server(root=True, config='[logs]\nkeep = "1d"\n', start=False)
    with tmpfs(server.state, "size=64m,nr_inodes=0,mode=755"):
        server.start()
        server.stop()
        yield server
        server.close()


def test_a_nearly_full_disk_costs_only_the_oldest_logs(stopped_on_small_disk):
    server = stopped_on_small_disk
    by_age = [server.state / "logs" / f"job_{1 + n * 7 % 29}_stdout.log" for n in range(29)]
    for log in sorted(by_age):
        log.write_bytes(bytes(2 << 20))
        os.utime(log, (0, time.time() - 3600 + 60 * by_age.index(log)))
    server.start()
    wait_until(lambda: "were emptied" in server.log.read_text())
    emptied = [log for log in by_age if log.stat().st_size < 2 << 20]
    # Under 6 MiB were free, and it stops at three times the reserve.
    assert emptied in (by_age[:2], by_age[:3], by_age[:4])


def test_a_long_folder_of_logs_takes_none_of_the_daemons_memory(stopped_on_small_disk):
    server = stopped_on_small_disk
    logs = server.state / "logs"

    def peak_kib_of_cleaning():
        expired, flood = logs / "job_1_stdout.log", logs / "job_2_stdout.log"
        expired.touch()
        os.utime(expired, (0, 0))
        flood.write_bytes(bytes(58 << 20))
        server.start()
        wait_until(lambda: not expired.exists() and flood.stat().st_size < 1000, "the cleaning")
        status = Path(f"/proc/{server.daemon.pid}/status").read_text()
        server.stop()
        return int(re.search(r"VmHWM:\s*(\d+)", status)[1])

    short = peak_kib_of_cleaning()
    for job in range(3, 200_000):
        os.mknod(logs / f"job_{job}_stdout.log")
    assert peak_kib_of_cleaning() < short + 2048


def test_a_full_disk_is_reported_and_harms_neither_job_nor_queue(make_server, sandbox):
    server = make_server(root=True, start=False)
    with tmpfs(server.state, "size=2m"):
        server.start()
        chatty = server.submit_line(f"echo > up; {until_file('go')}; seq 100000", "--gpus", 2)
        queued = server.submit("--array", "0-4", "true")
        sandbox.read("up")
        filler = server.state / "filler"
        filler.write_bytes(bytes(shutil.disk_usage(server.state).free))
        refused = wait_until(lambda: server.call("submit", "--hold", "true").stderr)
        assert "cannot write its database" in refused
        sandbox.touch("go")
        assert server.wait(chatty) == 0
        assert "No space left" in server.show(chatty)["reason"]
        wait_until(lambda: "Starts are paused" in server.output("status"))
        filler.unlink()
        assert server.wait(queued) == 0
        server.close()


def test_the_machine_daemon_takes_the_logs_name_from_a_squatter(sandbox, alice):
    victim = sandbox.folder / "victim"
    victim.mkdir()
    (sandbox.folder / "config.toml").write_text("[cgroups]\nenabled = false\n")
    as_alice = f"setpriv --reuid={alice}"
    for squat in (
        f"ln -s {victim} /tmp/gpu_queue",
        f"mkdir /tmp/gpu_queue; ln -s {victim} /tmp/gpu_queue/logs",
    ):
        # The machine's socket and /tmp, but in a mount namespace of the test's own.
        script = f"""
            mount -t tmpfs none /run && mount -t tmpfs -o mode=1777 none /tmp || exit
            {as_alice} sh -c '{squat}'
            gpu-lease daemon --state-dir state --config config.toml --simulate 1 &
            trap "kill $!; wait" EXIT
            until [ -S /run/gpu-lease.sock ]; do sleep 0.01; done
            job=$({as_alice} gpuq submit -q echo hello) && gpuq wait $job >/dev/null
            {as_alice} cat /tmp/gpu_queue/logs/job_${{job}}_stdout.log
            stat -c '%U %a' /tmp/gpu_queue
        """
        assert (
            sandbox.call(["unshare", "--mount", "sh", "-c", script]).stdout == "hello\nroot 755\n"
        )
        assert list(victim.iterdir()) == []


def test_both_streams_are_shown_each_on_its_own(server):
    first = server.submit_line("seq 3; seq 4 6 >&2")
    second = server.submit_line("printf seven; exit 1")
    server.wait(first, second)

    def shown(*words):
        result = server.call("logs", *words)
        assert result.returncode == 0
        return result.stdout, result.stderr

    assert shown(first) == ("1\n2\n3\n", "4\n5\n6\n")
    assert shown(first, "--tail", 2) == ("2\n3\n", "5\n6\n")
    assert shown(first, "--tail", 0) == ("", "")
    assert shown(first, "--stdout", "-n", 9) == ("1\n2\n3\n", "")
    assert shown(first, "--stderr") == ("4\n5\n6\n", "")
    assert shown() == ("seven", "")
    both = f"==> job {second} <==\nseven\n==> job {first} <==\n3\n"
    assert shown(second, first, "--stdout", "-n", 1) == (both, "")
    ending = f"gpu-lease: job {second} failed: the command exited with status 1\n"
    assert shown(second, "-f") == ("seven", ending)


def test_following_several_jobs_shows_a_later_one_while_the_first_runs(server, sandbox):
    first = server.submit_line(until_file("release"))
    second = server.submit_line(f"{until_file('go')}; echo news", "--output", "own.log")
    follower = server.spawn("logs", "-f", first, second)
    sandbox.touch("go")
    assert [follower.stdout.readline() for _ in range(2)] == [f"==> job {second} <==\n", "news\n"]
    sandbox.touch("release")
    assert follower.communicate()[1].count("succeeded") == 2


def test_following_loses_no_line_at_a_cut(make_server, sandbox):
    server = make_server(config='[logs]\nmax_size = "64KiB"\n')
    job = server.submit_line(f"echo 0; {until_file('release')}; seq 300000")
    follower = server.spawn("logs", "-f", job)
    assert follower.stdout.readline() == "0\n"
    sandbox.touch("release")
    assert follower.communicate()[0].split() == [str(number) for number in range(1, 300001)]
    kept = server.logs(job)
    (line,) = re.findall(r"\n\[gpu-lease: .* (\d+) bytes of output were cut out here]\n", kept)
    whole = sum(len(f"{number}\n") for number in range(300001))
    assert len(re.sub(r"\n\[gpu-lease: .*\n", "", kept)) + int(line) == whole
    assert server.logs(job, "--tail", 2) == "299999\n300000\n"


def test_a_follower_that_is_stuck_does_not_hold_the_job_up_and_hears_what_it_missed(
    make_server, sandbox
):
    server = make_server(config='[logs]\nmax_size = "64KiB"\n')
    job = server.submit_line(f"echo 0; {until_file('release')}; seq 3000000")
    follower = server.spawn("logs", "-f", job)
    follower.stdout.readline()
    sandbox.touch("release")
    assert server.wait(job) == 0
    text = follower.communicate()[0]
    assert "cut out here" in text and text.endswith("\n3000000\n")


def test_a_stopped_job_has_the_reason_in_its_log_and_in_the_history(server, sandbox):
    late = server.submit_line("printf half >&2; sleep 600", "--time", "2s")
    killed = server.submit_line("echo > begun; sleep 600", "--output", "own.log")
    sandbox.read("begun")
    server.output("kill", killed)
    server.wait(late, killed)
    reason = "it reached its time limit of 2s"
    assert server.logs(late, "--stderr") == f"half\ngpu-lease: job {late} is stopped: {reason}\n"
    assert sandbox.read("own.log") == f"gpu-lease: job {killed} is stopped: its owner killed it"
    rows = server.output("history", "--state", "timed_out").splitlines()
    assert rows[-1].startswith(str(late)) and rows[-1].endswith(f"# {reason}")
