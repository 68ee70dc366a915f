"""How a background job ends when its command leaves processes behind."""

import pytest
from harness import PYTHON, is_alive, until_file

MONITOR = f"({until_file('never')}) & echo $! > monitor; exit 0"
BRIEF = '[jobs]\ngrace = "1s"\nleftover_time = "1s"\n'


def outlast_the_leftover_time(server):
    for _ in range(2):
        assert server.wait(server.submit_line(MONITOR.replace("monitor", "other"))) == 0


def test_a_monitoring_loop_is_stopped_and_its_job_has_succeeded(make_either, sandbox):
    server = make_either(config=BRIEF)
    job = server.submit_line(MONITOR)
    dependant = server.submit("--after", job, "true")
    assert server.wait(job, dependant) == 0
    assert not is_alive(sandbox.read_pid("monitor"))
    assert "they used no GPU for 1s" in server.show(job)["reason"]
    log = server.logs(job, "--stderr")
    assert "(bash" in log and "left running" in log and "--leftovers keep" in log
    assert "are being stopped" in log


def test_idle_leftovers_do_not_turn_a_success_into_a_timeout(plain_server):
    job = plain_server.submit_line(MONITOR, "--time", "2s", "--leftovers", "keep", "--requeue", 1)
    assert plain_server.wait(job) == 0
    assert plain_server.show(job)["attempt"] == 1


def test_filler_is_run_again_as_its_leftovers_may_be_on_their_way_to_the_gpu(make_server):
    server = make_server(gpus=1)
    job = server.submit_line(MONITOR, "--preemptible")
    server.await_job(job, phase="leftovers")
    assert server.call("run", "true").returncode == 0
    server.await_job(job, attempt=2)


def test_with_no_gpu_leftovers_stay_for_as_long_as_they_are_busy(make_server, sandbox):
    server = make_server(config=BRIEF)
    busy = "import os\nwhile os.path.exists('busy.py'): pass\nimport time; time.sleep(600)"
    (sandbox.folder / "busy.py").write_text(busy)
    job = server.submit_line(f"{PYTHON} busy.py & exit 0", "--gpus", 0)
    outlast_the_leftover_time(server)
    assert server.show(job)["phase"] == "leftovers"
    (sandbox.folder / "busy.py").unlink()
    assert server.wait(job) == 0
    assert "they were idle for 1s" in server.show(job)["reason"]


def test_leftovers_stay_with_keep_and_under_run(make_server, sandbox):
    server = make_server(gpus=3, config=BRIEF)
    kept = server.submit_line(MONITOR, "--leftovers", "keep")
    server.call("run", "sh", "-c", f"({until_file('never')}) >/dev/null 2>&1 &")
    outlast_the_leftover_time(server)
    assert [server.show(job)["phase"] for job in (kept, kept + 1)] == ["leftovers"] * 2


def test_a_leftover_that_has_used_the_gpu_stays_until_it_ends(make_either, sandbox):
    server = make_either(config=BRIEF)
    trainer = f"({until_file('trained')}) & echo $! > trainer; {until_file('listed')}"
    job = server.submit_line(f"{trainer}; {MONITOR}", "--ids", 0)
    server.machine.change(0, processes=[{"pid": sandbox.read_pid("trainer"), "memory_mib": 900}])
    server.status()
    sandbox.touch("listed")
    server.await_job(job, phase="leftovers")
    server.machine.change(0, processes=[])
    outlast_the_leftover_time(server)
    assert server.show(job)["phase"] == "leftovers"
    sandbox.touch("trained")
    assert server.wait(job) == 0
    assert not is_alive(sandbox.read_pid("monitor"))


def test_a_leftover_that_the_limit_takes_off_the_gpu_has_timed_out(plain_server, sandbox):
    job = plain_server.submit_line(MONITOR, "--ids", 0, "--time", "4s")
    plain_server.machine.change(0, processes=[{"pid": sandbox.read_pid("monitor")}])
    plain_server.await_job(job, phase="releasing")
    plain_server.machine.change(0, processes=[])
    assert plain_server.wait(job) == 124


@pytest.mark.parametrize(
    "line",
    [
        "sh train.sh > log 2>&1 &",
        "nohup sh train.sh &> log & \r\n",
        "cd . && sh train.sh >& log & disown  # as always",
        "sh train.sh > log 2>&1 & echo $! > pid; disown -h",
        "setsid sh train.sh > log 2>&1 &",
    ],
)
def test_a_line_that_ends_in_an_ampersand_ends_as_its_command_does(plain_server, sandbox, line):
    (sandbox.folder / "train.sh").write_text("echo training; exit 3")
    job = plain_server.submit_line(line)
    assert (plain_server.wait(job), plain_server.show(job)["state"]) == (3, "failed")
    assert sandbox.read("log") == "training"


@pytest.mark.parametrize(
    "line", ["echo a \\&", "echo 'a &'", "echo a '&' # b &", "cat <<E\na &\nE"]
)
def test_an_ampersand_that_is_text_stays(plain_server, line):
    assert plain_server.result_of(line) == "a &\n"
