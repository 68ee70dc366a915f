import re

import pytest
from harness import PATIENCE, until_file, wait_until


class Tmux:
    """`top` in a tmux server of the test's own."""

    def __init__(self, server):
        self.server = server
        self.prefix = ["tmux", "-f", "/dev/null", "-S", server.sandbox.folder / "tmux.sock"]
        self.process = server.spawn_program(*self.prefix, "-D", env={"SHELL": "/bin/sh"})
        wait_until(lambda: server.sandbox.has("tmux.sock"), "tmux")
        self.do("new-session", "-d", "-x", "80", "-y", "24", "gpuq top; echo left with $?; cat")

    def do(self, *words):
        result = self.server.call_program(*self.prefix, *words)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def press(self, *keys):
        self.do("send-keys", *keys)

    def see(self, *texts):
        screens = []

        def shown():
            screens.append(self.do("capture-pane", "-p"))
            return all(text in screens[-1] for text in texts)

        try:
            wait_until(shown)
        except AssertionError:
            pytest.fail(f"expected {texts}, and saw\n{screens[-1]}")
        return screens[-1]


@pytest.fixture
def open_top():
    opened = []
    yield lambda server: opened.append(Tmux(server)) or opened[-1]
    for tmux in opened:
        tmux.do("kill-server")
        tmux.process.wait(PATIENCE)


def test_cards_holders_and_the_queue_fit_80_by_24(make_server, open_top):
    server = make_server(gpus=8)
    top = open_top(server)
    top.see("8 simulated GPUs, 0 running", "No jobs.")
    holder = server.hold("--count", "8", "--time", "2h")
    server.machine.change(0, utilization=50)
    server.submit("--name", "next-one", "--", "true")
    screen = top.see("1 running, 1 queued", "next-one", "[|||||     ]  50% leased", "STARTS IN")
    assert screen.count(f"leased  {holder.job} ") == 8
    assert "2h" in next(line for line in screen.splitlines() if "next-one" in line)
    top.press("q")
    top.see("left with 0")


def test_it_follows_the_window_however_small(plain_server, open_top):
    plain_server.hold()
    top = open_top(plain_server)
    top.see("[" + " " * 10 + "]")
    top.do("resize-window", "-x", "10", "-y", "3")
    top.see("gpu-lea")
    top.do("resize-window", "-x", "140", "-y", "40")
    assert "q quit" in top.see("[" + " " * 20 + "]").splitlines()[39]


def test_a_log_is_shown_as_text_and_ones_own_job_can_be_killed(plain_server, open_top):
    line = r"printf 'stale\r\033[32mloss\t0.25\n\033]2;taken\007\n%090dend\n' 0; echo oops >&2; "
    line += until_file("release")
    job = plain_server.submit_line(line, "--name", "\033[2Jjob")
    top = open_top(plain_server)
    top.see("1 running")
    top.press("l")
    assert "stale" not in top.see("\nloss    0.25\n", "taken", "0end")
    assert "taken" not in top.do("display-message", "-p", "#{pane_title}")
    top.press("e")
    top.see("oops")
    top.press("Escape")
    top.see("MEMORY")
    top.press("x")
    top.see(f"Kill job {job}?")
    top.press("y")
    plain_server.await_job(job, state="cancelled")
    top.see("No jobs.")


def test_a_kill_that_could_not_be_stored_says_so(make_server, open_top):
    server = make_server(root=True)
    job = server.submit_line("true", "--begin", "+1h")
    top = open_top(server)
    top.see("1 queued")
    server.fill_disk()
    top.press("x")
    top.see(f"Kill job {job}?")
    top.press("y")
    top.see("a restart could undo it")


def test_another_users_job_is_not_offered_for_killing(make_server, open_top, bob):
    server = make_server(root=True)
    job = server.hold(user=bob)
    top = open_top(server)
    top.see("1 running")
    top.press("x")
    top.see(f"Job {job.job} is not yours")


def test_it_rides_through_a_restart(plain_server, open_top):
    top = open_top(plain_server)
    top.see("No jobs.")
    plain_server.crash()
    top.see("The daemon is away")
    plain_server.start()
    plain_server.hold()
    assert "away" not in top.see("1 running")


def test_without_a_terminal_it_names_what_to_use(plain_server):
    result = plain_server.call("top")
    assert result.returncode == 2
    assert "gpu-lease status" in result.stderr


def test_it_shows_what_a_job_uses_of_the_host(plain_server, open_top):
    plain_server.hold("--gpus", 0)
    top = open_top(plain_server)
    assert "CPUS" not in top.see("processors (peak", "of host memory (peak")
    top.do("resize-window", "-x", "100")
    assert re.search(r"running +none +\d\.\d +\d+ MB", top.see("CPUS", "processors (peak"))
