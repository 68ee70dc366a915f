"""A stop or a warning reaches the job's program once, and its other processes afterwards."""

import json
import time

import pytest
from harness import PATIENCE, PYTHON, is_alive, process_state, until_file, wait_until

LONG_GRACE = '[jobs]\ngrace = "5m"\n'

# It saves only while its worker lives, and for as long as the test makes it.
TRAINER = """
import os, pathlib, signal, sys, time

heard = []
def hear(number, frame):
    heard.append(signal.Signals(number).name)
    with open("heard", "a") as file:
        print("worker" if worker == 0 else "trainer", heard[-1], file=file)
    if worker == 0:
        os._exit(1)

for number in (signal.SIGTERM, signal.SIGUSR1):
    signal.signal(number, hear)
if (worker := os.fork()) != 0:
    pathlib.Path("worker").write_text(f"{worker}\\n")
while os.path.exists("trainer.py") and not (heard and os.path.exists("save")):
    time.sleep(0.01)
assert os.waitpid(worker, os.WNOHANG) == (0, 0)
print("saved", flush=True)
"""
TRAIN = f"{PYTHON} trainer.py"
SCRIPTS = {
    "direct": f"exec {TRAIN}",
    "next command": f"{TRAIN} && touch went-on",
    "loop": f"for seed in 1 2; do {TRAIN}; touch went-on; done",
    "pipe": f"{TRAIN} | tee log",
    "passed on": f"trap 'kill $!; wait' TERM; {TRAIN} & wait",
    "exit trap": f"trap 'rm trainer.py' EXIT; {TRAIN}",
    "xargs": f"echo 1 2 | xargs -n 1 {TRAIN}",
    "detached": f"(setsid {TRAIN} &); {until_file('save')}; touch went-on",
    "timeout": f"timeout 600 {TRAIN}",
    "python": f'{PYTHON} -c \'import os; os.system("{TRAIN}"); open("went-on", "w")\'',
}


@pytest.fixture(autouse=True)
def trainer(sandbox):
    (sandbox.folder / "trainer.py").write_text(TRAINER)


@pytest.mark.parametrize("way", SCRIPTS)
def test_a_kill_reaches_the_program_once_and_the_rest_after_it(make_either, sandbox, way):
    server = make_either(config=LONG_GRACE)
    (sandbox.folder / "train.sh").write_text(f"#!/bin/bash\n{SCRIPTS[way]}\n")
    (sandbox.folder / "train.sh").chmod(0o755)
    job = server.submit("./train.sh")
    worker = sandbox.read_pid("worker")
    server.output("kill", job)
    assert sandbox.read("heard") == "trainer SIGTERM"
    sandbox.touch("save")
    assert server.wait(job) == 143
    assert (sandbox.folder / "heard").read_text().count("trainer") == 1
    assert server.logs(job) == "saved\n"
    assert not is_alive(worker) and not sandbox.has("went-on")


def test_run_waits_for_the_program_and_has_nothing_to_say_of_leftovers(make_either, sandbox):
    server = make_either(config=LONG_GRACE)
    job = server.launch(f"{TRAIN}; touch went-on")
    sandbox.read_pid("worker")
    server.output("kill", job.job)
    sandbox.read("heard")
    assert process_state(job.pid) != "T"
    sandbox.touch("save")
    output, errors = job.communicate(timeout=PATIENCE)
    assert (job.returncode, output) == (143, "saved\n")
    assert errors.count("\n") == 1 and "was stopped" in errors


def test_a_new_daemon_goes_on_with_a_stop_and_does_not_repeat_it(make_either, sandbox):
    server = make_either(config=LONG_GRACE)
    job = server.submit_line(f"{TRAIN}; touch went-on")
    worker = sandbox.read_pid("worker")
    server.output("kill", job)
    sandbox.read("heard")
    wait_until(lambda: server.query("SELECT owes_sigterm FROM jobs") == [[0]], "the stored stop")
    server.crash()
    server.start()
    server.status()
    sandbox.touch("save")
    assert server.wait(job) == 143
    assert sandbox.read("heard") == "trainer SIGTERM\nworker SIGTERM"
    assert not is_alive(worker) and not sandbox.has("went-on")


def test_a_warning_reaches_the_program_alone_and_its_script_goes_on(server, sandbox):
    line = f"trap 'kill -USR1 $!' USR1; {TRAIN} & wait; wait; touch went-on"
    job = server.submit_line(line, "--time", "1h5s", "--warn", "USR1@1h")
    assert sandbox.read("heard") == "trainer SIGUSR1"
    sandbox.touch("save")
    assert server.wait(job) == 124
    assert sandbox.read("heard") == "trainer SIGUSR1\nworker SIGTERM"
    assert sandbox.has("went-on")


def test_a_kill_during_a_preemption_sends_no_second_sigterm(make_server, sandbox):
    server = make_server(gpus=1, config=LONG_GRACE + '[policy]\npreempt_grace = "1h"\n')
    job = server.submit_line(TRAIN, "--preemptible")
    sandbox.read_pid("worker")
    waiter = server.submit("true")
    sandbox.read("heard")
    server.output("kill", job)
    server.status()
    sandbox.touch("save")
    assert (server.wait(job), server.wait(waiter)) == (143, 0)
    assert sandbox.read("heard") == "trainer SIGTERM\nworker SIGTERM"


def test_a_program_that_does_not_leave_is_killed_with_all_the_rest(server, sandbox):
    job = server.submit_line(f"{TRAIN}; touch went-on")
    worker = sandbox.read_pid("worker")
    server.output("kill", job)
    assert server.wait(job) == 143
    assert not is_alive(worker) and not sandbox.has("went-on")


def test_grace_outlasts_the_admins_default(plain_server, sandbox):
    patient = plain_server.submit_line(TRAIN, "--grace", "5m")
    sandbox.read_pid("worker")
    plain = plain_server.submit_line(f"trap '' TERM; echo > deaf; {until_file('never')}")
    sandbox.read("deaf")
    plain_server.output("kill", patient)
    sandbox.read("heard")
    plain_server.output("kill", plain)
    assert plain_server.wait(plain) == 143
    assert plain_server.show(patient)["phase"] == "stopping"
    sandbox.touch("save")
    assert (plain_server.wait(patient), plain_server.logs(patient)) == (143, "saved\n")
    assert "--grace 5m" in plain_server.output("show", patient)


def test_a_promise_counts_the_grace(make_server):
    server = make_server(gpus=1)
    server.submit("--time", 1, "--grace", "10m", "sleep", 600)
    waiter = json.loads(server.output("submit", "--json", "--time", 1, "true"))
    assert waiter["expected_start"] - time.time() == pytest.approx(70 * 60, abs=PATIENCE)


def test_the_admins_maximum_bounds_the_grace(make_server):
    server = make_server(config='[jobs]\nmax_grace = "2m"\n')
    for grace in ("121s", "30"):
        refused = server.call("run", "--grace", grace, "true")
        assert refused.returncode == 2 and "0s to 2m" in refused.stderr
    filler = server.call("submit", "--preemptible", "--grace", "2m", "true")
    assert filler.returncode == 0 and "when it is preempted it has 1m" in filler.stderr


@pytest.mark.parametrize("command", ["gpuq shell --time 8s", "gpu-lease run --time 8s sleep 600"])
def test_a_terminal_is_warned_of_the_limit(plain_server, open_terminal, command):
    terminal = open_terminal(plain_server)
    terminal.type(command + "\n")
    terminal.expect("its time limit ends in")
    terminal.expect("gpuq extend 1")
    wait_until(lambda: plain_server.show(1)["state"] == "timed_out")
