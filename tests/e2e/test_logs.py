"""Where output goes, how much of it, and for how long."""

import shutil

from harness import PATIENCE, until_file, wait_until


def test_follow_prints_from_the_queue_to_the_end_across_a_restart(server, sandbox):
    server.hold("--count", 2)
    job = server.submit_line(f"echo one; echo oops >&2; {until_file('go')}; seq 100000")
    follower = server.spawn("logs", job, "-f")
    assert "is queued" in follower.stderr.readline()
    sandbox.touch("release")
    assert follower.stdout.readline() == "one\n"
    server.crash()
    server.start()
    sandbox.touch("go")
    assert follower.stdout.read().split() == [str(n) for n in range(1, 100001)]
    assert follower.wait(PATIENCE) == 0
    assert server.logs(job, "--stderr") == "oops\n"


def test_output_goes_to_the_named_file(server, sandbox):
    job = server.submit_line("echo out; echo err >&2", "--output", "run-%{job.id}.txt")
    assert server.call("logs", job, "-f").stdout == "out\nerr\n"
    assert sandbox.read(f"run-{job}.txt") == "out\nerr"


def test_a_log_keeps_its_start_and_end_under_the_cap(make_server):
    server = make_server(config='[logs]\nmax_size = "64KiB"\n')
    text = server.result_of("seq 500000")
    assert len(text) <= 65536
    assert text.startswith("1\n2\n") and text.endswith("499999\n500000\n") and "size cap" in text


def test_old_logs_and_history_expire_and_ids_are_not_reused(make_server):
    server = make_server(config='[logs]\nkeep = "1s"\n[history]\nkeep = "2s"\n')
    quiet = server.submit("sleep", "600")
    old = server.submit("true")
    wait_until(lambda: server.call("show", old).returncode == 1)
    logs = server.state / "logs"
    wait_until(lambda: not (logs / f"job_{old}_stdout.log").exists())
    assert (logs / f"job_{quiet}_stdout.log").exists()
    server.crash()
    server.start()
    assert server.submit("true") == old + 1


def test_a_full_disk_is_reported_and_harms_neither_job_nor_queue(make_server, sandbox):
    server = make_server(root=True, start=False)
    server.state.mkdir()
    assert (
        sandbox.call(["mount", "-t", "tmpfs", "-o", "size=2m", "none", server.state]).returncode
        == 0
    )
    try:
        server.start()
        chatty = server.submit_line(f"echo > up; {until_file('go')}; seq 100000", "--gpus", 2)
        queued = server.submit("--array", "0-4", "true")
        sandbox.read("up")
        filler = server.state / "filler"
        filler.write_bytes(bytes(shutil.disk_usage(server.state).free))
        refused = wait_until(lambda: server.call("submit", "--hold", "true").stderr)
        assert "cannot write its database" in refused
        sandbox.touch("go")
        assert server.wait(chatty) == 0
        assert "No space left" in server.show(chatty)["reason"]
        wait_until(lambda: "Starts are paused" in server.output("status"))
        filler.unlink()
        assert server.wait(queued) == 0
        server.close()
    finally:
        sandbox.call(["umount", "--lazy", server.state])


def test_the_machine_daemon_takes_the_logs_name_from_a_squatter(sandbox, alice):
    victim = sandbox.folder / "victim"
    victim.mkdir()
    (sandbox.folder / "config.toml").write_text("[cgroups]\nenabled = false\n")
    as_alice = f"setpriv --reuid={alice}"
    for squat in (
        f"ln -s {victim} /tmp/gpu_queue",
        f"mkdir /tmp/gpu_queue; ln -s {victim} /tmp/gpu_queue/logs",
    ):
        # The machine's socket and /tmp, but in a mount namespace of the test's own.
        script = f"""
            mount -t tmpfs none /run && mount -t tmpfs -o mode=1777 none /tmp || exit
            {as_alice} sh -c '{squat}'
            gpu-lease daemon --state-dir state --config config.toml --simulate 1 &
            trap "kill $!; wait" EXIT
            until [ -S /run/gpu-lease.sock ]; do sleep 0.01; done
            job=$({as_alice} gpuq submit -q echo hello) && gpuq wait $job >/dev/null
            {as_alice} cat /tmp/gpu_queue/logs/job_${{job}}_stdout.log
            stat -c '%U %a' /tmp/gpu_queue
        """
        assert (
            sandbox.call(["unshare", "--mount", "sh", "-c", script]).stdout == "hello\nroot 755\n"
        )
        assert list(victim.iterdir()) == []
