"""Interactive jobs have a terminal that outlives the one they were submitted from."""

import pytest
from harness import PYTHON, wait_until
from terminal import PROMPT

ATTACHED = "Ctrl-] detaches"


def test_a_bare_shell_attaches_resizes_detaches_and_returns(server, open_terminal):
    terminal = open_terminal(server)
    terminal.type('gpuq submit --command "bash" --time 1\n')
    terminal.expect("Job 1 submitted to queue")
    terminal.expect(ATTACHED)
    terminal.type("kept=$((6*7)); echo job-$GPU_LEASE_JOB_ID; stty size\n")
    terminal.expect("job-1")
    terminal.expect("24 120")
    terminal.resize(30, 100)
    terminal.type('until [ "$(stty size)" = "30 100" ]; do sleep 0.01; done; echo resized-$kept\n')
    terminal.expect("resized-42")
    terminal.type("sh -c 'echo sleeping-$0; exec sleep 600' now\n")
    terminal.expect("sleeping-now")
    terminal.type("\x03\x1d")
    terminal.expect("detached from job 1")
    terminal.expect(PROMPT)
    assert server.show(1)["state"] == "running"

    terminal.type("gpuq attach 1; echo status-$?\n")
    terminal.expect("resized-42")
    terminal.type("exit $kept\n")
    terminal.expect("status-42")
    assert "job-1" in server.logs(1)


def test_a_repl_survives_a_dropped_connection_and_a_daemon_crash(server, open_terminal):
    job = server.submit_line(f"{PYTHON} -i")
    first = open_terminal(server, command=["gpuq", "attach", job])
    first.expect(">>> ")
    first.type("answer = 6 * 7; print('set', answer)\n")
    first.expect("set 42")
    first.hang_up()
    server.crash()
    server.start()
    second = open_terminal(server, command=["gpuq", "attach", job])
    second.expect("set 42")
    second.type("print('still', answer)\n")
    second.expect("still 42")
    second.type("exit()\n")
    assert server.wait(job) == 0


def test_shell_waits_its_turn_and_ctrl_c_gives_it_up(plain_server, sandbox, open_terminal):
    plain_server.hold("--count", 2)
    terminal = open_terminal(plain_server, env={"SHELL": "/bin/sh"})
    terminal.type("gpuq shell\n")
    terminal.expect("job 2 is waiting")
    terminal.type("\x03")
    assert plain_server.wait(2) == 143
    terminal.expect(PROMPT)
    terminal.type("gpuq shell --gpus 2\n")
    terminal.expect("job 3 is waiting")
    sandbox.touch("release")
    terminal.expect(ATTACHED)
    terminal.type("echo count-$GPU_LEASE_COUNT\n")
    terminal.expect("count-2")
    plain_server.output("kill", 3)
    terminal.expect("job 3 cancelled")


def test_leaving_a_shell_with_leftovers_detaches_and_says_so(plain_server, open_terminal):
    job = plain_server.submit("bash", "--norc")
    terminal = open_terminal(plain_server, command=["gpuq", "attach", job])
    terminal.expect(ATTACHED)
    terminal.type("sleep 600 &\nexit\n")
    terminal.expect("keeps its GPUs for 1 process")
    terminal.expect("runs on")
    assert plain_server.show(job)["phase"] == "leftovers"


def test_a_second_terminal_takes_over(plain_server, open_terminal):
    job = plain_server.submit("sh")
    first = open_terminal(plain_server, command=["gpuq", "attach", job])
    first.expect(ATTACHED)
    second = open_terminal(plain_server, command=["gpuq", "attach", job])
    first.expect("cut off from job 1")
    second.type("exit 0\n")
    assert plain_server.wait(job) == 0


@pytest.mark.parametrize("flags, answer", [(["--interactive"], "tty"), ([], "none")])
def test_only_an_interactive_job_has_a_terminal_and_nobody_need_watch(plain_server, flags, answer):
    line = "seq 200000; if [ -t 0 ] && : </dev/tty; then echo tty; else echo none; fi"
    assert plain_server.result_of(line, *flags).split()[-2:] == ["200000", answer]


def test_nobody_else_can_attach(make_server, sandbox, bob):
    server = make_server(root=True)
    job = server.submit("sh")
    path = wait_until(lambda: server.show(job)["port"] and server.show(job)["terminal"])
    assert "alone can attach" in server.call("attach", job, user=bob).stderr
    connect = (
        f"import socket; s = socket.socket(socket.AF_UNIX); s.connect('{path}'); print(s.recv(9))"
    )
    assert "PermissionError" in sandbox.call([PYTHON, "-c", connect], user=bob).stderr
    assert sandbox.call([PYTHON, "-c", connect]).stdout == "b''\n"
