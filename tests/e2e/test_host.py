"""Processors and host memory, and jobs with no GPU. tests/vm/resources has the kernel's part."""

import json
import os
import subprocess
import time

import pytest
from harness import PATIENCE, PYTHON, open_result, until_file, wait_until

CORES = sorted(os.sched_getaffinity(0))
AFFINITY = [PYTHON, "-c", "import os; print(*sorted(os.sched_getaffinity(0)))"]
THREADS = "echo ${OMP_NUM_THREADS-unset} ${GPU_LEASE_CPUS-unset}"

# Its forks share its memory, which must count once.
HOG = """
import os, sys, time
held = b"x" * (int(sys.argv[1]) << 20)
for _ in range(3):
    if os.fork() == 0:
        break
else:
    while os.path.exists("hog.py") and not os.path.exists("release"):
        pass
while os.path.exists("hog.py") and not os.path.exists("release"):
    time.sleep(0.02)
"""

pytestmark = pytest.mark.skipif(len(CORES) < 2, reason="needs two processors")


@pytest.fixture
def hog(sandbox):
    (sandbox.folder / "hog.py").write_text(HOG)
    return [PYTHON, "hog.py"]


def test_a_job_runs_on_as_many_processors_as_it_booked_near_its_gpu(make_either):
    server = make_either(start=False)
    server.machine.change(0, cpus=str(CORES[-1]))
    server.machine.change(1, cpus=str(CORES[0]))
    server.start()
    try:
        for gpu, core in ((0, CORES[-1]), (1, CORES[0])):
            assert server.output("run", "--ids", gpu, "--cpus", 1, *AFFINITY) == f"{core}\n"
        job = server.submit("--ids", 0, "--cpus", 1, *AFFINITY)
        assert (server.wait(job), server.logs(job)) == (0, f"{CORES[-1]}\n")
        assert server.output("run", *AFFINITY).split() == [str(core) for core in CORES]
    finally:
        server.close()


def test_processors_are_queued_for_and_why_says_so(make_server, sandbox):
    server = make_server(gpus=4)
    holder = server.hold("--cpus", len(CORES) - 1, "--time", 2)
    wide = server.submit("--cpus", len(CORES), "true")
    lasting = server.submit("--cpus", 1, "true")
    assert server.wait(server.submit("--cpus", 1, "--time", 1, "true"), server.submit("true")) == 0
    server.crash()
    server.start()
    why = server.output("why", wide)
    assert f"needs {len(CORES)} processors, with 1 processor free; job {holder.job} (" in why
    assert server.show(wide)["expected_start"] == pytest.approx(time.time() + 7200, abs=60)
    assert f"the free processors are kept for job {wide}" in server.output("why", lasting)
    refused = server.call("run", "--cpus", 1, "true")
    assert refused.returncode == 75 and "cannot start now" in refused.stderr
    sandbox.touch("release")
    assert server.wait(wide, lasting) == 0
    assert server.show(wide)["started_at"] < server.show(lasting)["started_at"]


def test_host_memory_is_queued_for(plain_server, sandbox):
    most = f"{plain_server.status()['host']['ram_mib'] * 2 // 3}M"
    plain_server.hold("--ram", most)
    job = plain_server.submit("--ram", most, "true")
    assert "of host memory, with" in plain_server.output("why", job)
    assert "GB wanted" in plain_server.output("show", job)
    assert plain_server.status()["host"]["ram_booked_mib"] == int(most[:-1])
    sandbox.touch("release")
    assert plain_server.wait(job) == 0


@pytest.mark.parametrize(
    "flags, cause",
    [
        ("--cpus 100000", "can never be met"),
        ("--cpus 0", "1 or more"),
        ("--cpus 1.5", "whole number"),
        ("--ram 900TB", "can never be met"),
        ("--ram 0", "leaves no memory"),
        ("--ram 1K", "16M or more"),
        ("--ram lots", "is not a size"),
        ("--gpus 0 --memory 8", "use --ram"),
        ("--gpus 0 --ids 1", "disagree"),
    ],
)
def test_what_cannot_be_had_is_refused_at_once(plain_server, flags, cause):
    for command in ("run", "submit"):
        refused = plain_server.call(command, *flags.split(), "true")
        assert refused.returncode == 2 and cause in refused.stderr


def test_a_job_over_its_ram_is_killed_and_says_why(server, hog):
    job = server.submit("--ram", "100M", *hog, 300)
    assert server.wait(job) == 137
    assert server.show(job)["state"] == "failed"
    assert "ran out of host memory" in server.output("show", job)
    assert "--ram of 105 MB" in server.logs(job, "--stderr")
    result = server.call("run", "--ram", "100M", *hog, 300)
    assert result.returncode == 137 and "ran out of host memory" in result.stderr


def test_use_and_peaks_are_shown_and_forks_count_once(server, sandbox, hog):
    job = server.submit("--cpus", 1, "--ram", "200M", *hog, 100)
    wait_until(lambda: server.show(job).get("cpus_used", 0) > 0)
    view = wait_until(lambda: (view := server.show(job))["ram_used_mib"] >= 100 and view)
    assert view["ram_used_mib"] < 150 and (view["cpus"], view["ram_mib"]) == (1, 200)
    status = server.output("status", "--detailed")
    assert "in use, peak" in status and "1 booked" in status and "210 MB booked" in status
    sandbox.touch("release")
    assert server.wait(job) == 0
    server.stop()
    server.start()
    ended = server.show(job)
    assert 100 <= ended["peak_ram_mib"] < 150 and "ram_used_mib" not in ended
    assert ended["cpu_time_s"] > 0 and ended["peak_cpus_used"] > 0
    assert "--cpus 1 --ram 200MiB" in server.output("show", job)


def test_each_rank_gets_its_part_of_the_threads_unless_the_user_has_chosen(plain_server):
    def told(*flags, **env):
        return plain_server.output("run", *flags, "sh", "-c", THREADS, env=env).split()

    assert told() == ["unset", "unset"]
    assert told("--cpus", 2) == ["2", "2"]
    assert told("--cpus", 2, "--gpus", 2) == ["1", "2"]
    assert told("--cpus", 2, OMP_NUM_THREADS="7") == ["7", "2"]
    assert told("--cpus", 2, "gpu-lease", "run", "--cpus", 1) == ["1", "1"]
    job = plain_server.output("run", "--cpus", 1, "gpuq", "submit", "-q", "-c", THREADS).strip()
    assert (plain_server.wait(job), plain_server.logs(job)) == (0, "unset unset\n")


def test_a_job_inside_another_takes_from_what_that_has_booked(plain_server):
    everything = ["run", "--cpus", len(CORES), "--ram", "1G", "gpu-lease", "run"]
    assert len(plain_server.output(*everything, "--cpus", 1, *AFFINITY).split()) == 1
    refused = plain_server.call(*everything, "--ram", "2G", "true")
    assert refused.returncode == 2 and "the enclosing job" in refused.stderr


def test_the_admins_defaults_and_reserve_apply(make_server):
    kept = len(CORES) - 1
    config = f'[host]\ncpus_per_gpu = 1\nram_per_gpu = "1GiB"\nkeep_cpus = {kept}\n'
    server = make_server(config=config)
    job = server.submit("--gpus", 2, *AFFINITY)
    assert server.wait(job) == 0
    assert (server.show(job)["cpus"], server.show(job)["ram_mib"]) == (1, 2048)
    assert server.call("run", "--cpus", 2, "true").returncode == 2
    assert "not all GPUs can be in use at once" in server.call("doctor").stdout
    server.reconfigure("cpus_per_gpu = 1", 'cpus_per_gpu = "none"')
    assert server.output("run", *AFFINITY) == server.logs(job)


def test_doctor_names_the_controllers_that_are_missing(plain_server):
    findings = json.loads(plain_server.call("doctor", "--json").stdout)["findings"]
    text = " ".join(one["text"] for one in findings if one["check"] == "host")
    assert all(f"no {name} controller" in text for name in ("cpu", "cpuset", "memory"))


def test_jobs_do_not_inherit_the_daemons_protection(make_server):
    probe = subprocess.run(["sh", "-c", "echo -1 > /proc/self/oom_score_adj"], capture_output=True)
    if probe.returncode != 0:
        pytest.skip("needs root with CAP_SYS_RESOURCE")
    server = make_server(root=True)
    with open(f"/proc/{server.daemon.pid}/oom_score_adj") as own:
        assert int(own.read()) < -900
    assert server.result_of("cat /proc/self/oom_score_adj") == "0\n"


def test_a_job_with_no_gpu_is_fenced_off_all_and_passes_those_that_wait(make_server):
    server = make_server(root=True)
    server.hold("--gpus", 2)
    waiter = server.submit("--gpus", 2, "--cpus", len(CORES), "true")
    files = " ".join(gpu["node"] for gpu in server.machine.gpus)
    line = 'echo "[$CUDA_VISIBLE_DEVICES] %{gpu.count} [$(gpuq ids --as uuid)]"'
    line += f"; cat {files} 2>&1; true"
    for output in (
        server.result_of(line, "--gpus", 0),
        server.output("run", "--gpus", 0, "bash", "-c", line),
    ):
        assert output.startswith("[] 0 []\n") and open_result(output) == ["fenced"] * 2
    assert server.show(waiter)["state"] == "queued"


def test_a_thousand_jobs_with_no_gpu_start_one_for_each_processor(plain_server):
    plain_server.submit_line(until_file("release"), "--gpus", 0, "--array", "1-1000")

    def running():
        return [job for job in plain_server.status()["jobs"] if job["state"] == "running"]

    jobs = wait_until(lambda: len(jobs := running()) >= len(CORES) and jobs)
    assert sorted(int(job["cores"]) for job in jobs) == CORES
    assert plain_server.call("run", "--gpus", 2, "true").returncode == 0
    assert plain_server.gpu_states() == ["free", "free"]
    assert "needs 1 processor, with none free" in plain_server.output("status")


@pytest.mark.parametrize("inside", [False, True])
def test_a_sweep_with_no_gpu_does_not_keep_gpus_idle(plain_server, inside):
    flags = ["--in", plain_server.output("reserve", "--quiet").strip()] if inside else []
    plain_server.machine.set(latency_ms={"processes": 4.5, "other": 0.05})
    sweep = plain_server.submit_line("sleep 0.1$RANDOM", "--gpus", 0, "--array", "1-10000")
    plain_server.await_job(sweep, state="running")
    assert plain_server.wait(plain_server.submit(*flags, "--cpus", len(CORES), "true")) == 0
    assert plain_server.show(sweep)["state"] == "running"


def test_a_job_in_a_reservation_preempts_the_filler_that_has_its_processors(plain_server):
    filler = plain_server.submit("--gpus", 0, "--cpus", len(CORES), "--preemptible", "sleep", 600)
    plain_server.await_job(filler, state="running")
    reservation = plain_server.output("reserve", "--quiet").strip()
    assert plain_server.wait(plain_server.submit("--in", reservation, "--cpus", 1, "true")) == 0
    plain_server.await_job(filler, state="running", attempt=2)


def test_a_child_that_has_yet_to_execute_does_not_double_its_parents_memory(server, sandbox):
    # posix_spawn's child stays in its parent's memory for as long as it waits to open the pipe.
    os.mkfifo(sandbox.folder / "gate")
    (sandbox.folder / "gate").chmod(0o666)
    spawn = "os.posix_spawn('/bin/true', ['true'], {}, file_actions=[(0, 3, 'gate', 0, 0)])"
    job = server.submit("--ram", "150M", PYTHON, "-c", f"import os; x = b'x' * 10**8; {spawn}")
    wait_until(lambda: (view := server.show(job)).get("cpus_used") == 0 or view["ended_at"])
    assert server.show(job)["state"] == "running"
    (sandbox.folder / "gate").write_text("")
    assert server.wait(job) == 0


def test_a_job_with_no_gpu_starts_while_the_driver_hangs_but_not_on_a_drained_machine(make_server):
    server = make_server(config='[gpus]\ndriver_timeout = "1s"\n')
    server.output("admin", "drain")
    job = server.submit("--gpus", 0, "true")
    assert "drained the whole machine" in server.output("why", job)
    server.output("admin", "resume")
    assert server.wait(job) == 0
    server.machine.set_hang(True)
    assert server.spawn("run", "--gpus", 0, "true").wait(PATIENCE) == 0


def test_a_reservation_needs_a_gpu(plain_server):
    refused = plain_server.call("reserve", "--gpus", 0)
    assert refused.returncode == 2 and "1 or more" in refused.stderr
