"""Who gets the GPUs, and when."""

import signal

from harness import PATIENCE, PYTHON, process_state, until_file, wait_until

# The jobs themselves claim each UUID, so the check does not rest on the daemon's word.
CLAIM = """
for uuid in $(echo $GPU_LEASE_UUIDS | tr , ' '); do mkdir $uuid || exit 99; done
echo $GPU_LEASE_JOB_ID $GPU_LEASE_COUNT >> started
sleep 0.02
for uuid in $(echo $GPU_LEASE_UUIDS | tr , ' '); do rmdir $uuid; done
"""


def test_busy_gpus_give_75_and_name_the_holder(server):
    holder = server.hold("--count", 2)
    result = server.call("run", "--", "touch", "ran")
    assert result.returncode == 75
    assert f"job {holder.job} ({server.show(holder.job)['user']}) holds GPU 0,1" in result.stderr
    assert "--wait" in result.stderr
    assert not server.sandbox.has("ran")


def test_runs_one_after_another_never_find_the_gpus_busy(server):
    script = "for i in $(seq 100); do gpu-lease run --count 2 true || exit; done"
    result = server.call_program("sh", "-c", script)
    assert (result.returncode, result.stderr) == (0, "")


def test_waiters_are_served_in_order_and_say_one_plain_line(server, sandbox):
    server.hold("--count", 2)
    waiters = [server.launch(f"echo {n} >> order", "--count", 2, "--wait") for n in range(5)]
    sandbox.touch("release")
    for place, waiter in enumerate(waiters, 1):
        stderr = waiter.communicate(timeout=PATIENCE)[1]
        assert waiter.returncode == 0
        assert stderr.count("\n") == 1 and "\r" not in stderr
        assert f"#{place} in line" in stderr
    assert sandbox.read("order").split() == ["0", "1", "2", "3", "4"]


def test_a_run_that_does_not_wait_cannot_pass_a_waiter(plain_server):
    plain_server.hold()
    wide = plain_server.hold("--count", 2, "--wait")
    result = plain_server.call("run", "true")
    assert result.returncode == 75
    assert f"kept for job {wide.job}" in result.stderr


def test_a_waiter_for_one_card_does_not_hold_up_the_others(plain_server):
    plain_server.hold("--ids", 0)
    plain_server.hold("--ids", 0, "--wait")
    assert plain_server.output("run", "printenv", "GPU_LEASE_INDICES") == "1\n"


def test_a_wait_that_times_out_gives_75_and_leaves_the_queue(server):
    assert server.output("run", "--wait-timeout", "0", "echo", "free") == "free\n"
    holder = server.hold("--count", 2)
    result = server.call("run", "--wait-timeout", "0.2s", "true")
    assert result.returncode == 75
    assert "after waiting 200ms" in result.stderr
    assert [job["id"] for job in server.status()["jobs"]] == [holder.job]


def test_a_waiter_that_is_signalled_or_killed_leaves_the_queue(server, sandbox):
    server.hold("--count", 2)
    for how, status in [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGKILL, -9)]:
        waiter = server.launch("touch ran", "--wait")
        waiter.send_signal(how)
        waiter.communicate(timeout=PATIENCE)
        assert waiter.returncode == status
        server.await_job(waiter.job, state="cancelled")
    assert not sandbox.has("ran")


def test_a_suspended_waiter_is_skipped_and_keeps_its_place(server, sandbox):
    server.hold("--count", 2)
    first = server.launch("echo first >> order", "--count", 2, "--wait")
    second = server.launch(f"echo second >> order; {until_file('next')}", "--count", 2, "--wait")
    third = server.launch("echo third >> order", "--count", 2, "--wait")
    first.send_signal(signal.SIGSTOP)
    wait_until(lambda: process_state(first.pid) == "T")
    sandbox.touch("release")
    server.await_job(second.job, state="running")
    assert "suspended" in server.show(first.job)["reason"]

    first.send_signal(signal.SIGCONT)
    wait_until(lambda: "suspended" not in server.show(first.job)["reason"])
    sandbox.touch("next")
    assert [job.wait(PATIENCE) for job in (first, second, third)] == [0, 0, 0]
    assert sandbox.read("order").split() == ["second", "first", "third"]


def test_200_clients_never_overlap_on_8_gpus(make_either, sandbox):
    server = make_either(gpus=8)
    counts = [4 if n % 25 == 10 else 1 + n % 2 for n in range(200)]
    clients = [server.spawn("run", "--wait", "--count", n, "sh", "-c", CLAIM) for n in counts]
    assert [client.wait(120) for client in clients] == [0] * 200
    started = [line.split() for line in sandbox.read("started").splitlines()]
    assert len({job for job, _ in started}) == 200
    assert sorted(int(count) for _, count in started) == sorted(counts)


def test_a_wide_waiter_is_not_starved_by_an_endless_stream(make_either, sandbox):
    server = make_either(gpus=8)
    stream = 'while [ ! -e enough ]; do gpu-lease run --wait sh -c "$0" || exit; done'
    streams = [server.spawn_program("sh", "-c", stream, CLAIM, stderr=None) for _ in range(16)]
    wait_until(lambda: any(job["state"] == "queued" for job in server.status()["jobs"]))
    assert server.call("run", "--count", 4, "--wait", "sh", "-c", CLAIM).returncode == 0
    sandbox.touch("enough")
    assert [one.wait(PATIENCE) for one in streams] == [0] * 16


def test_a_healthy_multiprocessing_job_says_nothing_of_leftovers(server, sandbox):
    (sandbox.folder / "pool.py").write_text(
        "import multiprocessing as mp, sys\n"
        "if __name__ == '__main__':\n"
        "    with mp.get_context(sys.argv[1]).Pool(2) as pool:\n"
        "        print(sum(pool.map(abs, [-1, -2])))\n"
    )
    for method in ("fork", "spawn", "forkserver"):
        assert server.output("run", "--count", 2, PYTHON, "pool.py", method) == "3\n"
