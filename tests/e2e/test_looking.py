"""status, show, kill and help."""

import json
import re

import pytest
from harness import PATIENCE


def test_status_json_has_the_fixed_fields(plain_server):
    running = plain_server.hold("--ids", 1)
    queued = plain_server.hold("--ids", 1, "--wait")
    status = plain_server.status()
    gpus = [(gpu["index"], gpu["minor"], gpu["state"], gpu["jobs"]) for gpu in status["gpus"]]
    assert gpus == [(0, 0, "free", []), (1, 1, "leased", [running.job])]
    assert [gpu["uuid"] for gpu in status["gpus"]] == [
        gpu["uuid"] for gpu in plain_server.machine.gpus
    ]
    jobs = [(job["id"], job["state"], job["gpus"], job["exit_code"]) for job in status["jobs"]]
    assert jobs == [(queued.job, "queued", [], None), (running.job, "running", [1], None)]
    assert f"job {running.job} " in status["jobs"][0]["reason"]
    assert status["jobs"][0] == plain_server.show(queued.job)


def test_piped_status_has_only_jobs_rows_start_with_a_number(plain_server):
    running = plain_server.hold("--count", 2)
    queued = plain_server.hold("--wait")
    for flags in ([], ["--detailed"]):
        text = plain_server.output("status", *flags)
        assert "simulated" in text
        rows = [line.split()[:2] for line in text.splitlines() if re.match(r"\s*\d", line)]
        user = plain_server.show(running.job)["user"]
        assert rows == [[str(queued.job), user], [str(running.job), user]]


def test_status_fits_a_terminal(plain_server, open_terminal):
    plain_server.launch("sleep 600 # " + "long " * 50)
    terminal = open_terminal(
        plain_server, command=["gpuq", "status"], columns=70, env={"NO_COLOR": "1"}
    )
    assert max(map(len, terminal.expect("...").splitlines())) <= 70


def test_colour_is_for_terminals_alone_and_a_long_queue_is_cut_only_there(
    plain_server, open_terminal
):
    plain_server.hold("--count", 2)
    for _ in range(100):
        plain_server.submit("true")
    piped = plain_server.output("status")
    assert "\x1b" not in piped and piped.count(" queued #") == 100
    for env, coloured in [({}, True), ({"NO_COLOR": "1"}, False)]:
        shown = open_terminal(plain_server, command=["gpuq", "status"], env=env).expect("lists all")
        assert ("\x1b[32mrunning\x1b[0m" in shown) == ("\x1b" in shown) == coloured
        assert len(shown.splitlines()) < 24 and "more queued" in shown


def test_a_jobs_text_is_shown_and_never_obeyed(plain_server):
    name = "\x1b[2J\n99 root\u202e"
    plain_server.spawn("run", "--name", name, "sh", "-c", "sleep 600", "\x07\udcff")
    job = plain_server.job_named(name)["id"]
    for text in (plain_server.output("status"), plain_server.output("show", job)):
        assert "\\x1b[2J\\n99 root\\u202e" in text and "\\x07" in text
        assert not re.search("[\x00-\x09\x0b-\x1f]", text)


def test_show_describes_an_ended_job(plain_server):
    plain_server.call("run", "--ids", 1, "--time", "90m", "sh", "-c", "exit 3")
    text = plain_server.output("show", 1)
    uuid = plain_server.machine.gpus[1]["uuid"]
    for pattern in ("State +failed", "Exit code +3", "Time limit +1h30m", "sh -c 'exit 3'", uuid):
        assert re.search(pattern, text)


def test_kill_reports_each_id_and_fails_if_any_did(server):
    running = server.hold("--count", 2)
    queued = server.hold("--wait")
    result = server.call("kill", queued.job, 99, "--job-id", running.job)
    assert result.returncode == 1
    assert (
        f"Job {queued.job} is cancelled" in result.stdout and f"Job {running.job} " in result.stdout
    )
    assert "no job 99" in result.stderr
    assert [job.wait(PATIENCE) for job in (running, queued)] == [143, 143]
    server.await_job(running.job, state="cancelled", exit_code=143)


@pytest.mark.parametrize(
    "arguments, code, status",
    [
        ("show 99", "not_found", 1),
        ("kill 99", "not_found", 1),
        ("wait 99", "not_found", 2),
        ("history --state running", "usage", 2),
        ("submit", "usage", 2),
        ("show x", "usage", 2),
        ("kill", "usage", 2),
        ("status --nope", "usage", 2),
        ("ids --as colour", "usage", 2),
        ("status --socket /nowhere", "no_daemon", 125),
    ],
)
def test_errors_are_json_when_asked(plain_server, arguments, code, status):
    result = plain_server.call(*arguments.split(), "--json")
    assert (result.returncode, result.stderr) == (status, "")
    error = json.loads(result.stdout)["error"]
    assert error["code"] == code and error["message"]


def test_help_has_examples_under_both_names(sandbox):
    overview = sandbox.call(["gpu-lease", "--help"]).stdout
    commands = re.findall(r"^  (\w+)  ", overview, re.MULTILINE)
    assert {"run", "status", "show", "kill", "ids", "daemon"} <= set(commands)
    for command in commands:
        result = sandbox.call(["gpuq", command, "--help"])
        assert result.returncode == 0
        assert f"Examples:\n  gpuq {command}" in result.stdout
    assert re.fullmatch(r"gpu-lease \d+\.\d+\.\d+\n", sandbox.call(["gpuq", "--version"]).stdout)
    assert "did you mean 'status'" in sandbox.call(["gpuq", "stauts"]).stderr
