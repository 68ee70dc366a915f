"""A request sees what the last one did, though the daemon does some of that off its loop."""

import json
import os
import signal
from pathlib import Path

import pytest
from harness import PYTHON, is_alive, until_file, wait_until

# A supervisor of the test's own, which prints what it hears. Its children never execute anything.
SUPERVISOR = """
import os, signal, socket, time

def ask():
    link = socket.socket(socket.AF_UNIX)
    link.connect(os.environ["GPU_LEASE_SOCKET"])
    child = os.fork()
    if child == 0:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        link.sendall(b'{"action": "run"}\\n')
        time.sleep(60)
    lines = link.makefile("rw")
    print(lines.readline(), end="")
    return lines, child

def end(child):
    os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)

def say(lines, action):
    print('{"action": "%s"}' % action, file=lines, flush=True)
    print(lines.readline(), end="")

lines, child = ask()
"""


def supervise(server, steps):
    result = server.call_program(PYTHON, "-c", SUPERVISOR + steps)
    assert (result.returncode, result.stderr) == (0, "")
    return [json.loads(line) for line in result.stdout.splitlines()]


def is_past_stopping(overview):
    """A job is still releasing only if the driver was too slow for the overview."""
    return all(job["phase"] == "releasing" for job in overview["jobs"])


@pytest.fixture
def crowded_server(make_either, sandbox):
    """One GPU among so many processes that a search of /proc outlasts a request."""
    for _ in range(500):
        sandbox.spawn(["sleep", "600"], stdout=None, stderr=None)
    return make_either(gpus=1, config='[jobs]\ngrace = "1m"\n')


def test_a_grant_that_was_withdrawn_is_past_stopping_at_the_next_request(crowded_server):
    granted, done, overview = supervise(
        crowded_server, "end(child); say(lines, 'withdraw'); say(lines, 'overview')"
    )
    assert (granted["event"], done["event"], done["outcome"]) == ("granted", "done", "cancelled")
    assert is_past_stopping(overview)


def test_a_withdrawal_is_answered_while_the_child_lives(crowded_server):
    _, done, overview = supervise(
        crowded_server, "say(lines, 'withdraw'); say(lines, 'overview'); end(child)"
    )
    assert done["event"] == "done"
    assert [job["phase"] for job in overview["jobs"]] == ["stopping"]


def test_a_run_that_asks_again_gets_the_gpu_of_the_grant_that_it_never_heard(crowded_server):
    first, second = supervise(crowded_server, "end(child); end(ask()[1])")
    assert second.get("event") == "granted", second
    assert second["job"] != first["job"]


def test_sigterm_has_been_sent_when_kill_returns(crowded_server, sandbox):
    script = (
        "import os, signal, time; signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM]);"
        "print(os.getpid(), file=open('pid', 'w'), flush=True); time.sleep(600)"
    )
    job = crowded_server.submit("--", PYTHON, "-c", script)
    pid = sandbox.read_pid("pid")
    crowded_server.output("kill", job)
    status = Path(f"/proc/{pid}/status").read_text()
    os.kill(pid, signal.SIGKILL)
    assert f"ShdPnd:\t{1 << (signal.SIGTERM - 1):016x}" in status


def test_a_run_gets_the_gpu_of_a_command_that_has_just_died(crowded_server, sandbox):
    run = crowded_server.launch("echo $$ > pid; exec sleep 600")
    pid = sandbox.read_pid("pid")
    run.kill()
    wait_until(lambda: not is_alive(pid))
    assert crowded_server.output("run", "echo", "mine") == "mine\n"


def test_a_job_that_died_while_the_daemon_was_away_is_past_stopping_at_once(
    crowded_server, sandbox
):
    run = crowded_server.launch("echo $$ > pid; exec sleep 600")
    pid = sandbox.read_pid("pid")
    crowded_server.crash()
    run.kill()
    run.wait()
    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: not is_alive(pid))
    crowded_server.start()
    assert is_past_stopping(crowded_server.status())


def submit_chain_after(server, first):
    """Returns the last of so many dependents that they are cancelled in slices."""
    sweep = server.submit("--after", first, "--array", "1-1000", "true")
    return server.submit("--after", sweep, "true")


def test_the_dependents_of_a_killed_job_are_shown_as_cancelled(plain_server):
    first = plain_server.submit("--hold", "true")
    last = submit_chain_after(plain_server, first)
    plain_server.output("kill", first)
    assert plain_server.show(last)["state"] == "cancelled"


def test_a_dependent_can_be_rerun_as_soon_as_its_dependency_has_failed(plain_server, sandbox):
    first = plain_server.submit_line(until_file("fail") + "; exit 3")
    last = submit_chain_after(plain_server, first)
    sandbox.touch("fail")
    assert plain_server.wait(first) == 3
    again = plain_server.output("rerun", "--quiet", last)
    assert plain_server.wait(int(again)) == 0
