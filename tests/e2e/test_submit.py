"""Background jobs do what their author plainly means."""

import json
import re
import shutil
import urllib.request

import pytest
from conda_setup import CONDA, conda_variables
from harness import PATIENCE, PYTHON, is_alive, until_file, wait_until

TRAIN = """
import os, sys
print("train", *sys.argv[1:], os.environ["CUDA_VISIBLE_DEVICES"], os.environ.get("PYTHONPATH"))
"""
JUPYTER = f"""#!{PYTHON}
import http.server, sys
port = int(sys.argv[2].removeprefix("--port="))
server = http.server.HTTPServer(("127.0.0.1", port), http.server.SimpleHTTPRequestHandler)
print(f"http://127.0.0.1:{{server.server_port}}/")
server.serve_forever()
"""


@pytest.fixture(autouse=True)
def project(sandbox):
    tools = sandbox.folder / "tools"
    tools.mkdir()
    (tools / "python").symlink_to(PYTHON)
    (tools / "jupyter").write_text(JUPYTER)
    (tools / "jupyter").chmod(0o755)
    sandbox.environment["PATH"] += f":{tools}"
    (sandbox.folder / "train.py").write_text(TRAIN)


def test_a_training_run_with_every_usual_flag(server):
    flags = "--gpus 2 --memory 40 --time 12 --email me@example.com".split()
    result = server.call_program(
        "gpuq", "submit", "--command", "python train.py --epochs 100", *flags
    )
    assert (result.returncode, result.stdout.splitlines()[0]) == (0, "Job 1 submitted to queue")
    assert server.output("wait", 1) == "Job 1 succeeded\n"
    assert (server.state / "logs/job_1_stdout.log").read_text() == "train --epochs 100 0,1 None\n"
    assert server.show(1)["time_limit_s"] == 12 * 3600


def test_quotes_survive(plain_server):
    line = """python -c 'print("Hello GPU!")'"""
    assert plain_server.result_of(line, "--time", 1) == "Hello GPU!\n"


def test_shell_operators_work(plain_server, sandbox):
    line = "cd proj && python prep.py && python train.py || echo failed"
    assert plain_server.result_of(line) == "failed\n"
    (sandbox.folder / "proj").mkdir()
    (sandbox.folder / "proj/prep.py").write_text("print('prep')")
    shutil.copy(sandbox.folder / "train.py", sandbox.folder / "proj")
    assert plain_server.result_of(line) == "prep\ntrain 0 None\n"


@pytest.mark.skipif(not CONDA.exists(), reason="needs conda; see scripts/install-conda")
@pytest.mark.parametrize("found_by", ["CONDA_EXE", "PATH", "home"])
def test_conda_activate_works(plain_server, sandbox, found_by):
    myenv = sandbox.folder / "envs/myenv"
    (myenv / "conda-meta").mkdir(parents=True)
    (myenv / "conda-meta/history").touch()
    (myenv / "bin").mkdir()
    (myenv / "bin/python").write_text('#!/bin/sh\necho "$CONDA_DEFAULT_ENV python" "$@"\n')
    (myenv / "bin/python").chmod(0o755)
    env = conda_variables(sandbox, found_by, "miniforge3")
    line = "conda activate myenv && python train.py"
    assert plain_server.result_of(line, env=env) == "myenv python train.py\n"


def test_assigning_the_mask_means_the_jobs_own_card_or_gets_a_warning(server):
    server.hold("--ids", 0)
    line = "export PYTHONPATH=/x && CUDA_VISIBLE_DEVICES=0 python train.py"
    result = server.call("submit", "--quiet", "--command", line)
    job = int(result.stdout)
    assert server.wait(job) == 0
    assert server.logs(job) == "train 0 /x\n"
    assert ("sets CUDA_VISIBLE_DEVICES" in result.stderr) == (not server.show(job)["fenced"])


def test_a_command_put_in_the_background_keeps_the_lease_and_its_logs(server, sandbox):
    line = f"({until_file('go')}; echo late; python train.py > output.log 2>&1) & exit 0"
    job = server.submit_line(line)
    server.await_job(job, state="running", phase="leftovers")
    sandbox.touch("go")
    assert server.wait(job) == 0
    assert (server.logs(job), sandbox.read("output.log")) == ("late\n", "train 0 None")
    assert server.result_of("python train.py again > output.log 2>&1 &") == ""
    assert sandbox.read("output.log") == "train again 0 None"


def test_jupyter_serves_until_it_is_killed(server):
    job = server.submit_line("jupyter lab --port=%{job.port} --no-browser", "--time", 4)
    url = wait_until(lambda: server.call("logs", job).stdout, "unbuffered output").strip()
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    assert b"train.py" in direct.open(url, timeout=PATIENCE).read()
    server.output("kill", "--job-id", job)
    assert server.wait(job) == 143
    assert server.gpu_states() == ["free", "free"]


def test_watch_and_tail_follow_a_job(make_server, sandbox, open_terminal):
    link = sandbox.folder / "gpu_queue/logs"
    server = make_server(config=f'[logs]\nlink = "{link}"\n')
    server.hold("--count", 2)
    job = server.submit_line("echo tailed")
    tail = server.spawn_program("tail", "-f", link / f"job_{job}_stdout.log")
    open_terminal(server, command=["watch", "-n", "5", "gpuq", "status"]).expect("tailed")
    assert "reason: job 1 " in server.output("status", "--detailed")
    sandbox.touch("release")
    assert tail.stdout.readline() == "tailed\n"


def test_arguments_after_dashes_meet_no_shell_and_keep_every_byte(plain_server):
    script = "import os, sys; print(list(map(os.fsencode, sys.argv[1:])), os.environb[b'ODD'])"
    words = ["$HOME; x", "", "a\nb", "\udcff"]
    job = plain_server.submit("--", PYTHON, "-c", script, *words, env={"ODD": "\udcfe=\n"})
    assert plain_server.wait(job) == 0
    assert plain_server.logs(job) == "[b'$HOME; x', b'', b'a\\nb', b'\\xff'] b'\\xfe=\\n'\n"


def test_a_job_has_the_surroundings_of_its_submission(server, sandbox):
    (sandbox.folder / "sub").mkdir()
    look = "id; pwd; umask; ulimit -Sn; ulimit -Hn; ulimit -s; echo $MINE"
    look += "; ls /proc/self/fd; grep ^Sig[BI] /proc/self/status"
    setup = "cd sub; umask 027; ulimit -n 300; ulimit -Sn 200; ulimit -s 4096; export MINE=1"
    groups = {"extra_groups": [4242, 4343]} if server.status()["fence"] else {}
    script = f"{setup}; bash -c '{look}'; gpuq submit -q --command '{look}' >/dev/null"
    direct = server.call_program("bash", "-c", script, **groups).stdout
    assert server.wait(1) == 0
    assert "0027\n200\n300\n4096\n1\n" in direct
    assert server.logs(1) == direct


@pytest.mark.parametrize(
    "arguments, status, words",
    [
        (["true"], 125, "cannot enter the job's directory"),
        (["no-such-program"], 127, "was not found"),
        (["--output", "/no/such/folder/out", "true"], 125, "--output"),
    ],
)
def test_a_job_that_cannot_start_says_why_in_show_and_its_log(
    server, sandbox, arguments, status, words
):
    folder = sandbox.folder / "brief"
    folder.mkdir()
    job = int(server.call("submit", "--quiet", "--hold", *arguments, cwd=folder).stdout)
    if "directory" in words:
        folder.rmdir()
    server.output("release", job)
    assert server.wait(job) == status
    assert server.show(job)["state"] == "failed" and words in server.show(job)["reason"]
    assert words in (server.state / f"logs/job_{job}_stderr.log").read_text()


def test_a_failed_jobs_orphans_are_stopped_and_a_run_inside_a_job_nests(server, sandbox):
    job = server.submit_line(
        "gpu-lease run gpuq ids --as index; sleep 600 & echo $! > orphan; exit 3", "--ids", 1
    )
    assert server.wait(job) == 3
    assert server.logs(job) == "1\n"
    assert not is_alive(sandbox.read_pid("orphan"))


def test_a_time_limit_warns_those_who_listen_and_then_stops_all(server, sandbox):
    (sandbox.folder / "long.py").write_text(
        "import signal, time\n"
        "signal.signal(signal.SIGUSR1, lambda *_: print('checkpoint'))\n"
        "time.sleep(600)\n"
    )
    job = server.submit_line("python long.py; echo after", "--time", "3s", "--warn", "USR1@1s")
    assert server.wait(job) == 124
    assert server.logs(job) == "checkpoint\n"
    assert (server.show(job)["state"], server.show(job)["exit_code"]) == ("timed_out", 143)


def test_extend_moves_the_limit_up_to_the_maximum(plain_server):
    job = plain_server.submit("--time", "3s", "sleep", "600")
    assert plain_server.output("extend", job, "2h") == f"Job {job} now has a time limit of 2h\n"
    assert plain_server.wait(plain_server.submit("--time", "3.2s", "sleep", "600")) == 124
    assert plain_server.show(job)["phase"] == "command"
    refused = plain_server.call("extend", job, "--time", 23)
    assert refused.returncode == 2 and "maximum of 24h" in refused.stderr


def test_values_are_read_as_typed(plain_server):
    job = plain_server.submit(
        "--memory", "40GB", "--time", "0.5", "--gpus=2", "--ids", "1, 0", "true"
    )
    assert plain_server.wait(job) == 0
    assert (plain_server.show(job)["gpus"], plain_server.show(job)["time_limit_s"]) == (
        [1, 0],
        1800,
    )
    assert plain_server.show(plain_server.submit("true"))["time_limit_s"] == 24 * 3600


BAD_SUBMITS = [
    ("--time 48 true", "maximum of 24h"),
    ("--gpus 3 true", "at most 2"),
    ("--gpus 1", "no command"),
    ("--command python train.py", "one pair of quotes"),
    ("--email me true", "me@example.com"),
    ("--email a@b,c@d true", "one plain address"),
    ("--warn USR9@1m true", "USR1@5m"),
    ("--time 1 --warn USR1@60 true", "does not fit"),
    ("--after 99 true", "no job 99"),
    ("--after= true", "no job id"),
    ("--begin 2001-01-01 true", "in the past"),
    ("--begin 9 true", "22:00"),
    ("--retries -1 true", "0 or more"),
    ("--array 5-1 true", "0-99"),
    ("--array 0-2000000000 true", "more than 10000"),
    ("--param lr true", "lr=0.001,0.01"),
    ("--max-parallel 2 true", "needs a sweep"),
    ("echo %{task.index}", "--array"),
    ("--param a=1 echo %{param.b}", "%{param.a}"),
    ("--array 0-3 --output out.txt true", "%{job.id}"),
]


def test_impossible_submits_are_refused_and_change_nothing(plain_server):
    for arguments, words in BAD_SUBMITS:
        result = plain_server.call("submit", *arguments.split())
        assert (result.returncode, result.stdout) == (2, ""), arguments
        assert words in result.stderr and result.stderr.count("\n") == 1, result.stderr
    assert plain_server.submit("true") == 1


def test_a_queue_limit_is_named(make_server):
    server = make_server(config="[limits]\nmax_queued = 5\n")
    server.submit("--hold", "--array", "1-3", "true")
    refused = server.call("submit", "--array", "1-3", "true")
    assert refused.returncode == 75 and "5 jobs queued" in refused.stderr


def test_wait_gives_the_first_failure_and_can_time_out(plain_server):
    jobs = [plain_server.submit_line(f"exit {status}") for status in (0, 4, 5)]
    result = plain_server.call("wait", *jobs)
    assert result.returncode == 4 and len(result.stdout.splitlines()) == 3
    assert plain_server.call("wait", jobs[2], "--timeout", 0).returncode == 5
    held = plain_server.submit("--hold", "true")
    assert plain_server.call("wait", held, "--timeout", "0.1s").returncode == 75
    listed = json.loads(plain_server.call("wait", "--json", *jobs).stdout)["jobs"]
    assert [job["exit_code"] for job in listed] == [0, 4, 5]


def test_a_key_makes_a_submit_safe_to_repeat(plain_server, sandbox):
    arguments = ["submit", "-q", "--key", "run-7", "--command", "echo once >> ran"]
    racers = [plain_server.spawn(*arguments) for _ in range(8)]
    assert {racer.communicate(timeout=PATIENCE)[0] for racer in racers} == {"1\n"}
    assert plain_server.wait(1) == 0
    plain_server.crash()
    plain_server.start()
    assert plain_server.wait(1) == 0
    again = plain_server.call(*arguments)
    assert (again.returncode, again.stdout) == (0, "1\n")
    assert "job 1 (succeeded), so nothing new was queued" in again.stderr
    assert sandbox.read("ran") == "once"


def test_a_repeated_key_tells_how_the_job_stands_and_warns_of_other_work(plain_server):
    def submit(*flags):
        result = plain_server.call("submit", "--json", "--key", "k", "--hold", *flags, "true")
        return json.loads(result.stdout)

    first = submit()
    assert first["waits"] and submit() == first | {"existing": True}
    for other in (["--gpus", "2"], ["--env", "LR=5"], ["--array", "1-2"]):
        assert "nothing new was queued" in submit(*other)["warnings"][0]


def test_history_filters(plain_server):
    for name, status in [("alpha", 0), ("beta", 1), ("gamma", 0)]:
        plain_server.wait(plain_server.submit_line(f"exit {status}", "--name", name))

    def ids(*flags):
        return [
            job["id"]
            for job in json.loads(plain_server.output("history", "--json", *flags))["jobs"]
        ]

    assert ids() == ids("--mine") == ids("--since", "1d") == [3, 2, 1]
    assert ids("--user", plain_server.show(1)["user"], "--limit", 2) == [3, 2]
    assert (ids("--state", "failed,lost"), ids("--name", "mm"), ids("--name", "%")) == (
        [2],
        [3],
        [],
    )
    assert ids("--user", "nobody") == ids("--since", "2999-01-01") == []
    assert re.search(r"^2 .* failed +1 .*\[beta\] exit 1$", plain_server.output("history"), re.M)


def test_show_has_usage_and_explains_running_out_of_memory(plain_server, sandbox):
    error = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2 GiB"
    job = plain_server.submit_line(
        f"echo $$ > pid; {until_file('go')}; seq 50 >&2; echo '{error}' >&2; exit 1"
    )
    plain_server.machine.change(
        0, processes=[{"pid": sandbox.read_pid("pid"), "memory_mib": 70000}], utilization=90
    )
    wait_until(lambda: plain_server.show(job)["mean_utilization"])
    plain_server.machine.change(0, processes=[])
    sandbox.touch("go")
    assert plain_server.wait(job) == 1
    text = plain_server.output("show", job)
    for pattern in (
        "Peak GPU memory +70,000 MiB",
        r"Mean utilisation +\d+%",
        "ran out of GPU memory",
        f"50\n +{error}",
    ):
        assert re.search(pattern, text)
    assert "\n    1\n" not in text

    job = plain_server.submit_line("ulimit -v 500000; python -c 'bytearray(10**10)'")
    assert "ran out of host memory" in plain_server.call("wait", job).stdout


def test_show_has_all_that_was_asked_for_and_others_see_no_secret(make_server, bob):
    server = make_server(root=True)
    first = server.submit_line("true", "--hold")
    asked = ["--memory 20GiB", "--retries 2", f"--after {first}", "--warn USR1@1m", "--hold"]
    asked += ["--leftovers stop", "--priority -3", "--key once", "--env TOKEN=hunter2"]
    job = server.submit(*" ".join(asked).split(), "true")
    (options,) = re.findall(r"^Options +(.*)", server.output("show", job), re.M)
    assert [flag for flag in asked if flag not in options] == []
    assert "hunter2" not in server.output("show", job, user=bob)
    assert "hunter2" not in server.output("show", job, "--json", "--full", user=bob)
