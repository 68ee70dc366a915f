"""The command behaves as if the shell had started it."""

import contextlib
import ctypes
import os
import signal
import subprocess
from pathlib import Path

import pytest
from harness import PATIENCE, PYTHON, children_of, process_state, until_file, wait_until
from terminal import PROMPT

# Takes signals one at a time, so that two in quick succession are not merged into one by Python.
COUNTER = """
import os, signal
watched = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGRTMIN}
signal.pthread_sigmask(signal.SIG_BLOCK, watched)
print(os.getppid(), file=open("parent", "w"), flush=True)
while (number := signal.sigwait(watched)) != signal.SIGRTMIN:
    print(signal.Signals(number).name, file=open("got", "a"), flush=True)
"""


@pytest.fixture
def counter(sandbox):
    (sandbox.folder / "counter.py").write_text(COUNTER)
    return f"{PYTHON} counter.py"


def await_counter(sandbox):
    """The pid of the counter's `run`, once that can tell signals to its group apart."""
    run = sandbox.read_pid("parent")
    wait_until(lambda: len(children_of(run)) == 2)
    return run


def signals_counted(sandbox, run):
    """Ends the counter with a signal that `run` relays after any that came before it."""
    sandbox.read("got")
    os.kill(run, signal.SIGRTMIN)
    wait_until(lambda: process_state(run) is None)
    return sandbox.read("got").split()


@contextlib.contextmanager
def detector_paused(run, command):
    """Keeps `run` waiting over its next signal. Unlike SIGSTOP, ptrace lasts through a SIGCONT."""
    seize, interrupt, detach = 0x4206, 0x4207, 17
    ptrace = ctypes.CDLL(None).ptrace
    (detector,) = set(children_of(run)) - {command}
    if ptrace(seize, detector, None, None) != 0:
        pytest.skip("ptrace is not allowed here")
    ptrace(interrupt, detector, None, None)
    wait_until(lambda: process_state(detector) == "t")
    try:
        yield
    finally:
        ptrace(detach, detector, None, None)


def await_signal_read(pid, number):
    def is_pending():
        mask = Path(f"/proc/{pid}/status").read_text().partition("ShdPnd:")[2].split()[0]
        return int(mask, 16) >> (number - 1) & 1

    wait_until(lambda: not is_pending())


def start_on_terminal(terminal, sandbox, setup=""):
    """The pids of `run` and of a command that sleeps, once `run` has its detector."""
    (sandbox.folder / "sleeper.py").write_text(
        f"import os, signal\n{setup}\n"
        "print(os.getpid(), file=open('command', 'w'), flush=True)\n"
        "while True: signal.pause()\n"
    )
    terminal.type(f"gpu-lease run {PYTHON} sleeper.py\n")
    command = sandbox.read_pid("command")
    (run,) = children_of(terminal.process.pid)
    wait_until(lambda: [process_state(child) for child in children_of(run)] == ["S", "S"])
    return run, command


def test_the_command_is_runs_child_with_its_streams(server):
    run = server.spawn("run", "sh", "-c", "echo $PPID; cat; echo err >&2", stdin=subprocess.PIPE)
    assert run.communicate("piped\n", timeout=PATIENCE) == (f"{run.pid}\npiped\n", "err\n")


def test_the_command_inherits_exactly_what_the_shell_would_give(plain_server):
    look = "sh -c 'ls /proc/self/fd; grep -E \"^(Sig(Blk|Ign)|Umask)\" /proc/self/status; pwd'"
    setup = "trap '' HUP; umask 027; exec 7</dev/null 0<&-"
    direct = plain_server.call_program("bash", "-c", f"{setup}; {look}")
    leased = plain_server.call_program("bash", "-c", f"{setup}; gpu-lease run {look}")
    assert "7" in direct.stdout.split()
    assert leased.stdout == direct.stdout


def test_closing_its_output_ends_the_pipe(plain_server):
    run = plain_server.launch(f"echo early; exec >&-; {until_file('release')}")
    assert run.stdout.read() == "early\n"
    assert run.poll() is None


def test_closing_another_descriptor_ends_its_pipe(plain_server):
    script = (
        f"gpu-lease run sh -c 'exec 3>&-; {until_file('eof')}' 3>&1 >/dev/null | (cat; touch eof)"
    )
    assert plain_server.call_program("sh", "-c", script).returncode == 0


def test_a_broken_pipe_ends_the_command_quietly(plain_server):
    script = "gpu-lease run yes | head -1; echo ${PIPESTATUS[0]}"
    result = plain_server.call_program("bash", "-c", script)
    assert (result.stdout, result.stderr) == ("y\n141\n", "")


@pytest.mark.parametrize("send", [os.kill, os.killpg], ids=["to run", "to its group"])
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP", "SIGUSR1"])
def test_a_signal_arrives_once(plain_server, sandbox, counter, send, name):
    plain_server.spawn("run", *counter.split(), start_new_session=True)
    run = await_counter(sandbox)
    # With `run` stopped, a relayed copy could not hide by merging with the first.
    os.kill(run, signal.SIGSTOP)
    wait_until(lambda: process_state(run) == "T")
    send(run, getattr(signal, name))
    if send is os.killpg:
        sandbox.read("got")
    os.kill(run, signal.SIGCONT)
    assert signals_counted(sandbox, run) == [name]


def test_ctrl_c_arrives_once(server, sandbox, counter, open_terminal):
    terminal = open_terminal(server)
    terminal.type(f"gpu-lease run {counter}\n")
    run = await_counter(sandbox)
    terminal.type("\x03")
    assert signals_counted(sandbox, run) == ["SIGINT"]


def test_ctrl_c_ends_a_shell_loop(plain_server, open_terminal):
    terminal = open_terminal(plain_server)
    job = "gpu-lease run sh -c 'echo round-$0; exec sleep 600' $i"
    terminal.type(f"for i in 1 2; do {job}; done\n")
    terminal.expect("round-1")
    terminal.type("\x03")
    assert "round-2" not in terminal.expect(PROMPT)
    terminal.type("echo status-$?\n")
    terminal.expect("status-130")


def test_ctrl_z_and_fg_with_a_command_that_reads_the_terminal(server, open_terminal):
    terminal = open_terminal(server)
    terminal.type("gpu-lease run sh -c 'test -t 0 && echo tty-$?; read word; echo got-$word'\n")
    terminal.expect("tty-0")
    for _ in range(2):
        terminal.type("\x1a")
        terminal.expect("Stopped")
        terminal.expect(PROMPT)
        assert server.gpu_states() == ["leased", "free"]
        terminal.type("fg\n")
        terminal.expect("got-$word")
        (run,) = children_of(terminal.process.pid)
        wait_until(lambda: all(process_state(pid) != "T" for pid in [run, *children_of(run)]))
    terminal.type("hello\n")
    terminal.expect("got-hello")
    server.await_job(1, state="succeeded")


def test_a_ctrl_z_just_after_fg_is_not_lost(plain_server, sandbox, open_terminal):
    terminal = open_terminal(plain_server)
    run, command = start_on_terminal(terminal, sandbox)
    terminal.type("\x1a")
    terminal.expect("Stopped")
    terminal.expect(PROMPT)
    with detector_paused(run, command):
        terminal.type("fg\n")
        wait_until(lambda: "T" not in (process_state(run), process_state(command)))
        await_signal_read(run, signal.SIGCONT)
        terminal.type("\x1a")
        wait_until(lambda: process_state(command) == "T")
    terminal.expect("Stopped")
    assert process_state(command) == "T"


def test_a_command_may_answer_ctrl_z_before_run_has_read_it(plain_server, sandbox, open_terminal):
    terminal = open_terminal(plain_server)
    handler = "signal.signal(signal.SIGTSTP, lambda *_: os.kill(os.getpid(), signal.SIGSTOP))"
    run, command = start_on_terminal(terminal, sandbox, handler)
    with detector_paused(run, command):
        os.kill(run, signal.SIGWINCH)
        await_signal_read(run, signal.SIGWINCH)
        terminal.type("\x1a")
        wait_until(lambda: process_state(command) == "T")
    terminal.expect("Stopped")


def test_stopping_the_command_alone_does_not_stop_run(plain_server, sandbox):
    run = plain_server.launch(f"echo $$ > command; {until_file('release')}")
    command = sandbox.read_pid("command")
    os.kill(command, signal.SIGSTOP)
    wait_until(lambda: process_state(command) == "T")
    plain_server.status()
    os.kill(command, signal.SIGCONT)
    sandbox.touch("release")
    assert run.wait(PATIENCE) == 0


def test_a_hang_up_is_left_to_the_command(plain_server, sandbox, counter, open_terminal):
    terminal = open_terminal(plain_server, command=["gpu-lease", "run", *counter.split()])
    run = await_counter(sandbox)
    terminal.hang_up()
    assert signals_counted(sandbox, run) == ["SIGHUP"]
    plain_server.await_job(1, state="succeeded")


def test_a_waiter_under_nohup_survives_a_hang_up(plain_server, sandbox):
    plain_server.hold("--count", 2)
    waiter = plain_server.spawn_program("nohup", "gpuq", "run", "--wait", "--name=w", "echo", "ran")
    plain_server.job_named("w")
    waiter.send_signal(signal.SIGHUP)
    sandbox.touch("release")
    assert waiter.communicate(timeout=PATIENCE)[0] == "ran\n"


def test_a_waiter_on_a_terminal_has_one_live_line(plain_server, sandbox, open_terminal):
    plain_server.hold("--count", 2)
    ahead = plain_server.hold("--count", 2, "--wait")
    terminal = open_terminal(plain_server)
    terminal.type("gpu-lease run --wait echo job-%{job.id}\n")
    terminal.expect("#2 in line")
    shown = terminal.expect("holds GPU 0,1")
    ahead.terminate()
    shown += terminal.expect("#1 in line")
    sandbox.touch("release")
    shown += terminal.expect("job-3")
    assert "\n" not in shown
    assert shown.endswith("\r\x1b[Kjob-3")


def test_ctrl_z_on_a_waiter_lets_others_pass(plain_server, sandbox, open_terminal):
    holder = plain_server.hold("--count", 2)
    terminal = open_terminal(plain_server)
    terminal.type("gpu-lease run --count 2 --wait echo job-%{job.id}\n")
    terminal.expect("#1 in line")
    terminal.type("\x1a")
    terminal.expect("Stopped")
    sandbox.touch("release")
    holder.wait(PATIENCE)
    assert plain_server.output("run", "echo", "passed") == "passed\n"
    terminal.type("fg\n")
    terminal.expect("job-2")
