"""What the driver says decides which cards may be granted."""

import json
import shutil

from harness import PATIENCE, children_of, until_file, wait_until

QUICK_DEADLINES = '[gpus]\ndriver_timeout = "0.5s"\nprobe_restart = "0.5s"\n'


def granted(server, *flags):
    return server.output("run", *flags, "printenv", "GPU_LEASE_INDICES").strip()


def test_a_card_in_outside_use_is_not_granted_until_it_is_left(plain_server, sandbox):
    outsider = sandbox.spawn(["sleep", "600"])
    plain_server.machine.change(0, processes=[{"pid": outsider.pid, "memory_mib": 10}])
    assert granted(plain_server) == "1"
    assert plain_server.gpu_states() == ["outside", "free"]
    assert f"pid {outsider.pid} (sleep)" in plain_server.output("status")
    assert "outside use" in plain_server.call("run", "--ids", 0, "true").stderr

    waiter = plain_server.launch("true", "--count", 2, "--wait")
    assert granted(plain_server) == "1"
    plain_server.machine.change(0, processes=[])
    assert waiter.wait(PATIENCE) == 0


def test_a_long_process_list_is_read_whole(plain_server):
    processes = [{"pid": 4_000_000 + n, "memory_mib": 1} for n in range(300)]
    plain_server.machine.change(0, processes=processes)
    listed = plain_server.status()["gpus"][0]["processes"]
    assert [process["pid"] for process in listed] == [process["pid"] for process in processes]


def test_display_servers_and_utilisation_make_no_card_busy(plain_server, sandbox):
    shutil.copy("/bin/sleep", sandbox.folder / "Xorg")
    xorg = sandbox.spawn(["./Xorg", "600"])
    game = sandbox.spawn(["sleep", "600"])
    processes = [
        {"pid": xorg.pid, "memory_mib": 300},
        {"pid": game.pid, "memory_mib": 3000, "type": "graphics"},
    ]
    plain_server.machine.change(0, processes=processes, utilization=100)
    assert granted(plain_server, "--count", 2) == "0,1"
    assert plain_server.status()["gpus"][0]["utilization"] == 100


def test_memory_that_no_listed_process_explains_is_outside_use(plain_server):
    plain_server.machine.change(0, unlisted_memory_mib=30000)
    plain_server.machine.change(1, unlisted_memory_mib=900)
    assert plain_server.gpu_states() == ["outside", "free"]


def test_a_card_moves_on_only_when_the_driver_has_let_go(server, sandbox):
    job = server.launch(f"echo $$ > pid; {until_file('release')}", "--count", 2)
    server.machine.change(1, processes=[{"pid": sandbox.read_pid("pid"), "memory_mib": 70000}])
    waiter = server.launch("true", "--ids", 1, "--wait")
    sandbox.touch("release")
    assert job.wait(PATIENCE) == 0
    assert server.call("run", "--ids", 1, "true").returncode == 75
    assert server.show(job.job)["phase"] == "releasing"
    assert server.show(waiter.job)["state"] == "queued"
    server.machine.change(1, processes=[])
    assert waiter.wait(PATIENCE) == 0
    assert server.show(job.job)["state"] == "succeeded"


def test_with_the_driver_hung_commands_answer_and_nothing_is_granted(server):
    holder = server.hold()
    server.machine.set_hang(True)
    status = server.status()
    assert status["stale"] and [gpu["state"] for gpu in status["gpus"]] == ["leased", "unknown"]
    assert "readings are stale" in server.output("status")

    killed = server.call("kill", holder.job)
    assert killed.returncode == 0 and "readings are stale" in killed.stderr
    assert holder.wait(PATIENCE) == 143
    server.await_job(holder.job, state="cancelled")
    refused = server.call("run", "true")
    assert refused.returncode == 75 and "stale" in refused.stderr
    waiter = server.launch("true", "--wait")
    assert server.show(waiter.job)["state"] == "queued"

    server.machine.set_hang(False)
    assert waiter.wait(PATIENCE) == 0
    assert not server.status()["stale"]


def test_a_hung_probe_is_replaced_without_piling_up(make_server):
    server = make_server(config=QUICK_DEADLINES)
    seen = set(children_of(server.daemon.pid))
    server.machine.set_hang(True)
    server.status()
    wait_until(lambda: seen.update(children_of(server.daemon.pid)) or len(seen) >= 3)
    assert len(children_of(server.daemon.pid)) <= 2
    server.machine.set_hang(False)
    assert server.call("run", "--wait", "true").returncode == 0


def test_a_daemon_that_starts_with_the_driver_hung_still_answers(make_server, sandbox):
    server = make_server(config=QUICK_DEADLINES)
    holder = server.hold()
    server.crash()
    server.machine.set_hang(True)
    server.start()
    status = server.status()
    assert status["stale"] and [job["id"] for job in status["jobs"]] == [holder.job]
    assert server.call("run", "true").returncode == 75
    waiter = server.spawn("run", "--wait", "printenv", "GPU_LEASE_INDICES")
    assert "waiting" in waiter.stderr.readline()
    server.machine.set_hang(False)
    assert waiter.communicate(timeout=PATIENCE)[0] == "1\n"


def test_a_failed_reading_is_not_free(plain_server):
    plain_server.machine.path.write_text("{")
    assert plain_server.gpu_states() == ["unknown", "unknown"]
    assert plain_server.call("run", "true").returncode == 75
    plain_server.machine.write()
    assert plain_server.call("run", "--wait", "true").returncode == 0


def test_a_lost_card_is_not_granted_and_the_rest_go_by_uuid(plain_server):
    plain_server.machine.change(0, lost=True)
    assert plain_server.gpu_states() == ["failed", "free"]
    mask = plain_server.output("run", "printenv", "CUDA_VISIBLE_DEVICES")
    assert mask.strip() == plain_server.machine.gpus[1]["uuid"]


def test_a_lease_follows_its_uuid_when_indices_shift(make_server):
    server = make_server(gpus=3)
    holder = server.hold("--ids", 1)
    del server.machine.gpus[0]
    server.machine.write()
    assert server.gpu_states() == ["leased", "free"]
    assert server.show(holder.job)["gpus"] == [0]


def test_simulate_n_has_minors_that_differ_from_indices(sandbox):
    daemon = sandbox.spawn(["gpu-lease", "daemon", "n.sock", "--simulate", 8])
    wait_until(lambda: sandbox.has("n.sock"))
    status = json.loads(sandbox.call(["gpuq", "status", "--socket=n.sock", "--json"]).stdout)
    daemon.terminate()
    assert daemon.wait(PATIENCE) == 0
    assert status["simulated"] and len({gpu["uuid"] for gpu in status["gpus"]}) == 8
    assert all(
        gpu["minor"] != gpu["index"] and gpu["memory_mib"] == 81559 for gpu in status["gpus"]
    )
