"""What people type before they have read the manual, and what they see on a terminal."""

import re

import pytest
from harness import until_file, wait_until
from terminal import screen_of


def rows_of(lines):
    return [int(line.split()[0]) for line in lines if re.match(r"\d+ ", line)]


def test_other_names_do_the_obvious_thing(plain_server):
    server = plain_server
    job = server.submit("-g", 2, "-t", "90m", "--hold", "true")
    assert (server.show(job)["count"], server.show(job)["time_limit_s"]) == (2, 5400)
    for words in ([], ["--mine"], ["ls"], ["queue"]):
        assert rows_of(server.call_program("gpuq", *words).stdout.splitlines()) == [job]
    assert server.output("cancel", job) == f"Job {job} is cancelled\n"


@pytest.mark.parametrize(
    "typed, hint",
    [
        ("submit --mem 4G true", "use --ram SIZE for the job's host memory, or --memory"),
        ("submit --gres=gpu:2 true", "use --gpus N"),
        ("submit --cpus-per-task 4 true", "use --cpus N"),
        ("submit -c 4 true", "use --cpus N"),
        ("submit -J name true", "use --name TEXT"),
        ("submit --dependency afterok:1 true", "use --after ID"),
        ("submit --partition all true", "has no use here"),
        ("submit --gpu 2 true", "did you mean --gpus?"),
        ("submit --tiem 2 true", "did you mean --time?"),
        ("submit -time 2 true", "did you mean --time?"),
        ("submit --max_parallel 2 true", "did you mean --max-parallel?"),
        ("reserve --cpus 2", "'--cpus'; see"),
        ("reserve --mem 2", "'--mem'; see"),
        ("run -x true", "'-x'; see"),
        ("run --email a true", "'--email'; see"),
        ("stop 1", "did you mean 'kill'?"),
        ("stauts", "did you mean 'status'?"),
        ("pop", "--help' lists them"),
        ("run --gpus two true", "--gpus 'two' will not do"),
        ("run -g 9 true", "-g 9 can never be met"),
        ("submit --num 9 true", "--num 9 can never be met"),
        ("submit -t soon true", "-t 'soon' is not a duration"),
    ],
)
def test_a_hint_is_right_or_absent(plain_server, typed, hint):
    result = plain_server.call(*typed.split())
    assert result.returncode == 2 and hint in result.stderr


def test_slurms_durations_with_days_are_read(plain_server):
    for text, hours in (("1-0", 24), ("0-12", 12), ("0-1:30", 1.5), ("0-01:30:00", 1.5)):
        job = plain_server.submit("--hold", "--time", text, "true")
        assert plain_server.show(job)["time_limit_s"] == hours * 3600


def test_help_is_in_groups_and_fits_a_narrow_terminal(plain_server):
    lines = screen_of(plain_server, "--help")
    assert len([line for line in lines if line.startswith("Commands ")]) == 6
    options = screen_of(plain_server, "submit", "--help")
    assert max(map(len, lines + options[: options.index("Examples:")])) <= 80


def test_completion_offers_the_jobs_that_a_command_can_take(make_server):
    server = make_server(gpus=1)
    ended = server.submit("true")
    server.wait(ended)
    running, queued = server.submit("sleep", 600), server.submit("true")
    held = server.submit("--hold", "--array", "1-2", "true")
    server.await_job(running, state="running")
    for command, jobs in {
        "rerun": [ended],
        "enter": [running],
        "hold": [queued],
        "release": [held],
        "kill": [running, queued, held],
        "logs": [ended, running, queued],
    }.items():
        assert list(map(int, server.output("job-completions", command).split())) == jobs


def test_why_names_the_sweep_that_is_ahead(make_server):
    server = make_server(gpus=8)
    sweep = server.submit_line(until_file("release"), "--array", "1-200")
    job = server.submit("true")
    wait_until(lambda: server.show(sweep)["tasks_running"] == 8)
    assert re.fullmatch(rf"behind 192 tasks of sweep {sweep} \(\S+\)", server.show(job)["reason"])
    assert re.fullmatch(
        rf"8 tasks of sweep {sweep} \(\S+\) hold GPU 0-7", server.show(sweep + 9)["reason"]
    )


def test_why_does_not_list_eight_holders(make_server):
    server = make_server(gpus=8)
    for _ in range(8):
        server.await_job(server.submit("sleep", 600), state="running")
    assert ": 8 jobs hold GPU 0-7." in server.output("why", server.submit("true"))


def test_a_terminal_folds_sweeps_and_puts_your_own_and_the_running_first(make_server, bob):
    server = make_server(gpus=3, root=True)
    own_running = server.submit("sleep", 600)
    line = f"[ %{{task.index}} != 1 ] && {{ [ %{{task.index}} = 2 ] || {until_file('release')}; }}"
    sweep = server.submit_line(line, "--array", "1-300", user=bob)
    theirs = server.submit("--hold", "true", user=bob)
    own_queued = server.submit("--hold", "--agent", "bot", "true")
    server.await_job(sweep, tasks_ended=2, tasks_running=2)

    lines = screen_of(server, "status")
    assert rows_of(lines) == [own_running, own_queued, sweep, theirs]
    assert "    [----------] sweep of 300: 1 succeeded, 1 failed, 2 running, 296 queued" in lines
    assert len(lines) <= 24 and max(map(len, lines)) <= 80
    assert rows_of(screen_of(server, "status", sweep))[:3] == [sweep + 3, sweep + 4, sweep + 5]
    assert len(rows_of(server.output("status").splitlines())) == 301
    for flags, jobs in (
        (["--mine"], [own_queued, own_running]),
        (["--agent", "bot"], [own_queued]),
        (["--user", bob, theirs, own_running], [theirs]),
    ):
        assert rows_of(server.output("status", *flags).splitlines()) == jobs
        assert sorted(rows_of(screen_of(server, "status", *flags))) == sorted(jobs)
    assert f"Job {sweep + 1} failed" in server.output("status", sweep + 1)
    assert server.call("status", 9999).returncode == 1
