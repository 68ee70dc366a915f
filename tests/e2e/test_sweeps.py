"""Sweeps, dependencies, retries, holds and start times."""

import json

import pytest
from harness import until_file


def states(server, *jobs):
    return [server.show(job)["state"] for job in jobs]


def test_an_array_runs_each_index_once(server, sandbox):
    sweep = server.submit_line(
        "echo %{task.index} $GPU_LEASE_TASK_INDEX >> seen", "--array", "0-99"
    )
    assert server.output("wait", sweep) == f"Job {sweep} succeeded: 100 of 100 tasks succeeded\n"
    assert sorted(sandbox.read("seen").splitlines()) == sorted(f"{n} {n}" for n in range(100))
    assert len(json.loads(server.output("history", "--json", "--sweep", sweep))["jobs"]) == 100


def test_params_give_every_combination(plain_server, sandbox):
    flags = [
        "--param",
        "lr=0.001,0.01",
        "--param",
        "bs=16, 32",
        "--output",
        "%{param.lr}-%{param.bs}.txt",
    ]
    assert plain_server.wait(plain_server.submit(*flags, "echo", "%{task.index}")) == 0
    names = ["0.001-16.txt", "0.001-32.txt", "0.01-16.txt", "0.01-32.txt"]
    assert [sandbox.read(name) for name in names] == ["0", "1", "2", "3"]


def test_a_params_value_stays_text_in_a_shell_line(plain_server, sandbox):
    value = """a b;touch pwned $(touch pwned) '"\\"""
    line = """printf '[%s]' %{param.p} "x %{param.p}" 'y %{param.p}'"""
    sweep = plain_server.submit_line(line, "--param", f"p={value}")
    assert plain_server.wait(sweep) == 0
    assert plain_server.logs(sweep + 1) == f"[{value}][x {value}][y {value}]"
    assert not sandbox.has("pwned")


@pytest.mark.parametrize(
    "line",
    [
        "# don't\necho %{param.p}",
        'echo "$(echo %{param.p})"',
        """echo "$(echo '%{param.p}')" """,
        "cat <<END\n%{param.p}\nEND",
        "cat <<'END'\n%{param.p}\nEND",
        "cat >/dev/null <<END\ndon't\nEND\necho %{param.p}",
    ],
)
def test_a_params_value_stays_text_wherever_it_stands(plain_server, line):
    value = "a  b; echo $HOME"
    assert plain_server.wait(plain_server.submit_line(line, "--param", f"p={value}")) == 0
    assert plain_server.logs(2) == value + "\n"


def test_a_held_sweep_holds_its_retries_too(plain_server, sandbox):
    sweep = plain_server.submit_line(
        f"{until_file('go')}; [ $GPU_LEASE_ATTEMPT = 2 ]", "--array=0", "--retries=1"
    )
    plain_server.await_job(sweep + 1, state="running")
    plain_server.output("hold", sweep)
    sandbox.touch("go")
    plain_server.await_job(sweep + 1, state="queued", held=True)
    plain_server.output("release", sweep)
    assert plain_server.wait(sweep) == 0


def test_max_parallel_holds_across_a_restart_and_blocks_nobody(make_server, sandbox):
    server = make_server(gpus=4)
    sweep = server.submit_line(until_file("go"), "--array", "1-5", "--max-parallel", 2)
    server.await_job(sweep + 2, state="running")
    server.stop()
    server.start()
    assert server.output("run", "--count", 2, "echo", "passed") == "passed\n"
    assert states(server, *range(sweep + 1, sweep + 6)) == ["running"] * 2 + ["queued"] * 3
    assert "at most 2 tasks" in server.show(sweep + 3)["reason"]
    sandbox.touch("go")
    assert server.wait(sweep) == 0


def test_a_sweep_ends_as_its_first_failed_task(plain_server):
    sweep = plain_server.submit_line("exit %{task.index}", "--array", "0,7,3")
    assert plain_server.wait(sweep) == 7
    assert "1 of 3 tasks succeeded" in plain_server.show(sweep)["reason"]


def test_one_id_kills_a_sweep_and_a_tasks_id_only_that_task(server):
    sweep = server.submit("--array", "0-9", "sleep", "600")
    server.await_job(sweep + 1, state="running")
    server.output("kill", sweep + 1)
    server.await_job(sweep + 3, state="running")
    server.output("kill", sweep)
    assert server.wait(sweep) == 143
    assert server.status()["jobs"] == []
    assert server.show(sweep + 10)["started_at"] is None


def test_dependencies_wait_and_a_failure_cancels_down_the_chain(plain_server, sandbox):
    good = plain_server.submit_line(until_file("go"))
    bad = plain_server.submit_line("exit 1", "--after", good)
    doomed = plain_server.submit("--after", f"{good},{bad}", "touch", "ran")
    further = plain_server.submit("--after", doomed, "--array", "0-1", "touch", "ran")
    anyway = plain_server.submit("--after-any", further, "true")
    assert f"dependency, job {good}" in plain_server.show(bad)["reason"]
    plain_server.crash()
    plain_server.start()
    assert plain_server.output("run", "echo", "passed") == "passed\n"
    sandbox.touch("go")
    assert [plain_server.wait(job) for job in (anyway, good, bad, doomed, further)] == [
        0,
        0,
        1,
        143,
        143,
    ]
    assert (
        plain_server.show(doomed)["reason"] == f"its dependency, job {bad}, did not succeed: failed"
    )
    assert plain_server.call("submit", "--wait", "--after", bad, "touch", "ran").returncode == 143
    assert not sandbox.has("ran")


def test_retries_run_a_failed_job_again_in_one_log(server):
    line = "echo try $GPU_LEASE_ATTEMPT; [ $GPU_LEASE_ATTEMPT = 3 ]"
    job = server.submit_line(line, "--retries", 5)
    dependent = server.submit("--after", job, "true")
    assert server.wait(job, dependent) == 0
    assert server.logs(job) == "try 1\ntry 2\ntry 3\n"
    assert server.wait(server.submit_line(line, "--retries", 1)) == 1


def test_a_killed_job_is_not_retried(make_server, sandbox):
    orphan = f"(trap '' TERM; echo > up; {until_file('go')}) & {until_file('up')}; exit 1"
    server = make_server(config='[jobs]\ngrace = "1h"\n')
    job = server.submit_line(orphan, "--retries", 100)
    server.await_job(job, phase="stopping")
    server.output("kill", job)
    sandbox.touch("go")
    assert server.wait(job) == 1
    assert server.show(job)["attempt"] == 1


def test_rerun_repeats_the_command_with_the_present_environment(plain_server, sandbox):
    sweep = plain_server.submit_line(
        "echo %{param.n} $OWN $NOW", "--param", "n=1,2", "--env", "OWN=kept"
    )
    plain_server.wait(sweep)
    task = int(plain_server.output("rerun", "-q", sweep + 2, env={"NOW": "new"}, cwd="/"))
    whole = int(plain_server.output("rerun", "-q", sweep))
    assert plain_server.wait(task, whole) == 0
    assert plain_server.logs(task) == "2 kept new\n"
    assert (plain_server.show(task)["directory"], plain_server.show(whole)["tasks"]) == (
        str(sandbox.folder),
        2,
    )


def test_a_held_job_lets_others_pass_and_keeps_its_place(plain_server, sandbox):
    plain_server.hold("--count", 2)
    jobs = [plain_server.submit_line(f"echo {n} >> order", "--gpus", 2) for n in range(3)]
    refused = plain_server.call("hold", jobs[0], jobs[1], 99)
    assert refused.returncode == 1 and refused.stdout.count("is held") == 2
    plain_server.output("release", jobs[1])
    sandbox.touch("release")
    assert plain_server.wait(jobs[2]) == 0
    assert "queued (held)" in plain_server.output("status")
    plain_server.output("release", jobs[0])
    assert plain_server.wait(jobs[0]) == 0
    assert sandbox.read("order").split() == ["1", "2", "0"]


def test_begin_delays_the_start(plain_server):
    later = plain_server.submit("--begin", "tomorrow 23:00", "true")
    soon = plain_server.submit("--begin", "+1s", "true")
    assert plain_server.wait(soon) == 0
    job = plain_server.show(soon)
    assert job["started_at"] - job["submitted_at"] > 0.5
    assert "is to begin in" in plain_server.show(later)["reason"]


def test_kill_mine_stops_every_kind_of_my_jobs_and_no_others(make_server, bob):
    server = make_server(root=True)
    theirs = server.submit("sleep", "600", user=bob)
    mine = [
        server.hold().job,
        server.submit("--array", "0-3", "true"),
        server.submit("--hold", "true"),
    ]
    assert len(server.output("kill", "--mine").splitlines()) == 3
    assert [server.wait(job) for job in mine] == [143] * 3
    assert states(server, theirs) == ["running"]


def test_a_job_may_have_ten_thousand_dependencies(plain_server):
    sweep = plain_server.submit_line("true", "--hold", "--array", "1-10000")
    tasks = ",".join(str(sweep + task) for task in range(1, 10_001))
    last = plain_server.submit_line("true", "--after-any", tasks)
    refused = plain_server.call("submit", "--after-any", f"{tasks},{last}", "true")
    assert refused.returncode == 2 and "10000" in refused.stderr
    plain_server.crash()
    plain_server.start()
    assert states(plain_server, last) == ["queued"]
    plain_server.output("kill", sweep)
    assert plain_server.wait(last) == 0


def test_earlier_attempts_keep_their_times_and_outcomes(plain_server):
    job = plain_server.submit_line("exit $((3 - GPU_LEASE_ATTEMPT))", "--retries", 5)
    assert plain_server.wait(job) == 0
    plain_server.stop()
    plain_server.start()
    view = json.loads(plain_server.output("show", job, "--json", "--full"))
    first, second = view["earlier_attempts"]
    assert [(one["state"], one["exit_code"]) for one in (first, second)] == [
        ("failed", 2),
        ("failed", 1),
    ]
    times = [one[key] for one in (first, second, view) for key in ("started_at", "ended_at")]
    assert times == sorted(times)
    assert "Attempt 2" in plain_server.output("show", job)


def test_changes_at_the_same_time_leave_a_sweep_whole(plain_server):
    plain_server.hold("--ids", 0)
    sweep = plain_server.submit_line("true", "--ids", 0, "--array", "1-10000")
    holds = [["hold", sweep], ["release", sweep]]
    for changes in (holds, holds, [["priority", sweep, value] for value in (1, 2)]):
        for client in [plain_server.spawn(*change) for change in changes]:
            assert client.wait() == 0
        tasks = [job for job in plain_server.status()["jobs"] if job["sweep"] == sweep]
        assert len(tasks) == 10_000
        assert len({(task["held"], task["priority"]) for task in tasks}) == 1


def test_a_held_sweep_says_to_release_the_sweep(plain_server):
    sweep = plain_server.submit_line("true", "--hold", "--array", "1-2")
    assert f"'gpuq release {sweep}'" in plain_server.output("why", sweep)


def test_rows_and_names_are_filled_in_and_a_value_can_hold_a_comma(plain_server):
    server = plain_server
    flags = ["--separator", ";", "--param", "layers=[64,64];[128,128]", "--hold"]
    sweep = server.submit(*flags, "--name", "net-%{task.index}", "echo", "%{param.layers}")
    assert "echo '[128,128]'" in server.output("status")
    task = server.show(sweep + 2)
    assert (task["name"], task["command"]) == ("net-1", "echo '%{param.layers}'")
    server.output("release", sweep)
    assert (server.wait(sweep), server.show(sweep)["tasks"]) == (0, 2)
    assert server.logs(sweep + 1) == "[64,64]\n"


LINES = "# Two runs\n\necho é %{task.index}\n  echo two \\\n  parts; test -e fixed  \n"


@pytest.mark.parametrize(
    "saved",
    [
        LINES.encode(),
        LINES.rstrip().encode("utf-8-sig"),
        LINES.replace("\n", "\r\n").encode(),
        LINES.replace("\n", "\r").encode(),
        LINES.replace("\n", "\r\n").encode("utf-16"),
        ("\ufeff" + LINES).encode("utf-16-be"),
    ],
    ids=["plain", "bom", "crlf", "cr", "utf-16", "utf-16-be"],
)
def test_a_sweep_comes_from_a_file_as_any_editor_saves_it(plain_server, sandbox, saved):
    server = plain_server
    (sandbox.folder / "runs.txt").write_bytes(saved)
    sweep = server.submit("--file", "runs.txt", "--hold")
    (sandbox.folder / "runs.txt").unlink()
    server.crash()
    server.start()
    server.output("release", sweep)
    assert server.wait(sweep) == 1
    assert [server.logs(sweep + task) for task in (1, 2)] == ["é 0\n", "two parts\n"]
    (failed,) = server.show(sweep)["failed_tasks"]
    assert failed["label"] == "echo two parts; test -e fixed"
    sandbox.touch("fixed")
    server.output("rerun", "--failed", sweep)
    assert server.wait(sweep) == 0
    assert server.wait(server.output("rerun", "-q", sweep)) == 0


@pytest.mark.parametrize(
    "text, flags, words",
    [
        ("\n# Nothing\n", [], "has no command"),
        ("true\0\n", [], "not plain text"),
        ("true\n" * 10001, [], "more than 10000 tasks"),
        ("x" * 2**20 + "\n", [], "more than 1 MiB"),
        ("true\necho %{gpu.nope}\n", [], "unknown placeholder"),
        ("true\n", ["--array", "1-2"], "leave out --array"),
        ("true\n", ["false"], "leave out 'false'"),
    ],
    ids=["empty", "nul", "many", "long", "placeholder", "array", "command"],
)
def test_a_file_that_makes_no_sweep_is_refused(plain_server, text, flags, words):
    result = plain_server.call("submit", "--file", "-", *flags, input=text)
    assert result.returncode == 2 and words in result.stderr
