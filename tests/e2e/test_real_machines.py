"""Machines that people have: desktops, WSL, dead cards, HGX, Grace Hopper and containers."""

import json
import shutil

import pytest
from conftest import SHORT_GRACE
from harness import until_file, wait_until

HOST_PID = 4_000_000  # Of no process that the daemon can see.


def granted(server, *flags):
    return server.output("run", *flags, "printenv", "GPU_LEASE_INDICES").strip()


def program(sandbox, name, user=None):
    shutil.copy("/bin/sleep", sandbox.folder / name)
    return sandbox.spawn([f"./{name}", "600"], user=user)


@pytest.fixture
def start_on(make_server, request):
    """Starts a daemon on a machine whose GPUs have these keys from the beginning."""

    def start(*gpus, config=SHORT_GRACE, root=False, **extras):
        server = make_server(gpus=len(gpus), config=config, root=root, start=False)
        for index, keys in enumerate(gpus):
            server.machine.change(index, **keys)
        server.machine.set(**extras)
        server.start()
        request.addfinalizer(server.close)
        return server

    return start


@pytest.mark.parametrize(
    "name, kind", [("nautilus", "both"), ("nvidia-cuda-mps-server", "compute")]
)
def test_a_desktop_program_or_mps_server_blocks_no_gpu(start_on, sandbox, name, kind):
    bystander = program(sandbox, name)
    listed = {"pid": bystander.pid, "memory_mib": 54, "type": kind}
    server = start_on({"processes": [listed]}, config='[outside]\naction = "stop"\n')
    assert granted(server) == granted(server, "--share", "--memory", 10) == "0"
    gpu = server.status()["gpus"][0]
    assert (gpu["state"], gpu["reason"]) == ("free", "")
    assert [(one["pid"], one["outside_since"]) for one in gpu["processes"]] == [
        (bystander.pid, None)
    ]

    server.machine.change(0, processes=[listed | {"memory_mib": 9000}])
    assert server.call("run", "true").returncode == 75


@pytest.mark.parametrize("sharing", [[], ["--share"]])
def test_their_memory_counts_against_a_request_and_in_the_choice(start_on, sandbox, sharing):
    game = [{"pid": program(sandbox, "game").pid, "memory_mib": 9000, "type": "graphics"}]
    server = start_on({"memory_mib": 24564, "processes": game}, {"memory_mib": 24564})
    assert granted(server) == granted(server, *sharing, "--memory", 4) == "1"
    server.hold("--ids", 1)
    assert granted(server, *sharing, "--memory", 16) == "0"
    refused = server.call("run", *sharing, "--memory", 17, "true")
    assert refused.returncode == 75 and "other programs hold 9,000 MiB" in refused.stderr
    waiter = server.submit(*sharing, "--memory", 17, "true")
    assert server.show(waiter)["state"] == "queued"
    server.machine.change(0, processes=[])
    assert server.wait(waiter) == 0


def test_a_program_that_begins_to_draw_later_stops_blocking(start_on, sandbox):
    listed = {"pid": program(sandbox, "nautilus").pid, "memory_mib": 54}
    server = start_on({"processes": [listed]})
    assert [server.gpu_states() for _ in range(3)] == [["outside"]] * 3
    server.machine.change(0, processes=[listed | {"type": "both"}])
    wait_until(lambda: server.gpu_states() == ["free"])


def test_one_unknown_error_alarms_nobody(plain_server):
    plain_server.machine.change(0, errors={"processes": 999})
    assert plain_server.call("run", "--ids", 0, "true").returncode == 75
    plain_server.machine.change(0, errors={})
    assert granted(plain_server, "--ids", 0) == "0"
    assert "has failed" not in plain_server.log.read_text()


def test_a_jobs_own_drawing_costs_no_waiter_its_promise(start_on, sandbox):
    server = start_on({})
    server.launch(f"echo $$ > pid; {until_file('release')}", "--time", "1h")
    renderer = {"pid": sandbox.read_pid("pid"), "memory_mib": 30000, "type": "graphics"}
    server.machine.change(0, processes=[renderer], unlisted_memory_mib=1500)
    waiter = server.submit("--memory", 84, "true")
    assert "promise" in server.output("why", waiter)


DGX_STATION = [{"name": "NVIDIA A100-SXM4-40GB", "memory_mib": 40960}] * 4
DGX_STATION.insert(3, {"name": "NVIDIA DGX Display", "memory_mib": 4096})


def test_a_display_card_goes_only_to_a_job_that_asks_for_it(start_on):
    server = start_on(*DGX_STATION)
    assert granted(server) == granted(server, "--memory", 2) == "0"
    assert granted(server, "--count", 4) == "0,1,2,4"
    assert granted(server, "--count", 5) == "0,1,2,3,4"
    assert server.output("run", "--ids", 3, "gpu-lease", "run", "true") == ""
    server.hold("--count", 4)
    assert server.call("run", "true").returncode == 75
    assert granted(server, "--memory", 2) == granted(server, "--model", "display") == "3"
    assert "GPU 3 is much smaller than the others" in server.output("doctor")


@pytest.mark.parametrize("name", ["1", '"GPU-000000a1"', '"0000:18:00.0"'])
def test_an_admin_leaves_a_gpu_out_of_the_pool(start_on, sandbox, name):
    outsider = [{"pid": program(sandbox, "python").pid, "memory_mib": 4000}]
    server = start_on({}, {"processes": outsider}, {}, config=f"[gpus]\nexclude = [{name}]\n")
    assert server.output("run", "--count", 2, "printenv", "CUDA_VISIBLE_DEVICES") == "0,2\n"
    for flags in (["--count", 3], ["--ids", 1]):
        assert server.call("run", "--wait", *flags, "true").returncode == 2
    gpu = server.status()["gpus"][1]
    assert (gpu["state"], gpu["reason"]) == ("drained", "an admin has left it out of the pool")
    assert gpu["processes"][0]["outside_since"] is None
    server.reconfigure(name, "7")
    assert server.gpu_states() == ["free", "outside", "free"]
    assert "gpus.exclude has '7', which names no GPU" in server.output("doctor")


@pytest.mark.parametrize("unsupported", [["minor"], ["minor", "pci", "processes"]])
def test_wsl_has_no_minors_and_may_have_no_lists(start_on, sandbox, unsupported):
    server = start_on({"errors": dict.fromkeys(unsupported, 3), "name": "NVIDIA GeForce RTX 4090"})
    told = server.output("run", "printenv", "CUDA_VISIBLE_DEVICES", "GPU_LEASE_MINORS")
    assert told == "0\nunknown\n"
    assert server.machine.gpus[0]["uuid"] in server.output("run", "gpu-lease", "ids")
    job = server.submit_line(until_file("release"))
    server.await_job(job, state="running")
    server.crash()
    server.start()
    gpu = server.status()["gpus"][0]
    assert (gpu["state"], gpu["minor"], gpu["path"]) == ("leased", None, None)
    sandbox.touch("release")
    assert server.wait(job) == 0
    assert "reboot" not in server.output("doctor")


def test_a_gpu_that_is_dead_from_the_start(start_on, web):
    dead = {"errors": {"handle": 999}}
    server = start_on(dead, dead, {}, config=web.config("webhook"))
    assert server.gpu_states() == ["failed", "failed", "free"]
    for index in (0, 1):
        web.await_text("alert", f"GPU {index} (unnamed {index}) has failed: Unknown Error")
    mask = server.output("run", "printenv", "CUDA_VISIBLE_DEVICES")
    assert mask.strip() == server.machine.gpus[2]["uuid"]
    assert server.call("run", "--ids", 1, "true").returncode == 75
    assert "cannot name it" in server.call("admin", "drain", 1, user=server.daemon_user).stderr
    server.machine.change(0, errors={})
    assert granted(server, "--count", 2) == "0,2"


@pytest.mark.parametrize("call", ["handle", "minor", "memory", "processes"])
def test_a_job_is_told_when_its_gpu_begins_to_answer_999(plain_server, call):
    job = plain_server.hold()
    plain_server.machine.change(0, errors={call: 999})
    assert "has failed: Unknown Error" in job.stderr.readline()
    assert plain_server.gpu_states() == ["failed", "free"]


def test_a_gpu_in_mig_mode_with_no_slices_shifts_no_mask(start_on):
    server = start_on({}, {"mig": []}, {}, {})
    seen = server.output("run", "--ids", 2, "printenv", "CUDA_VISIBLE_DEVICES")
    assert seen.strip() == server.machine.gpus[2]["uuid"]
    report = server.call("doctor", "--hardware").stdout
    assert "nvidia-smi -i 1 -mig 0" in report and "reboot" not in report
    assert report.count("shows its job exactly") == 3


def test_no_job_starts_before_fabric_manager_is_ready(start_on):
    server = start_on({}, {}, fabric="starting")
    assert "Fabric Manager is not ready" in server.call("run", "true").stderr
    job = server.submit("true")
    assert "nvidia-fabricmanager" in server.call("doctor").stdout
    assert server.show(job)["state"] == "queued"
    server.machine.set(fabric="ready")
    assert server.wait(job) == 0


def test_an_admin_can_have_the_fabric_ignored(start_on):
    server = start_on({}, fabric="starting", config="[gpus]\nwait_for_fabric = false\n")
    assert granted(server) == "0"


def test_grace_hoppers_page_cache_is_no_use(start_on):
    server = start_on({"name": "NVIDIA GH200 144G HBM3e", "unlisted_memory_mib": 67000})
    assert granted(server, "--memory", 80) == granted(server, "--share", "--memory", 80) == "0"
    assert server.status()["jobs"] == []
    server.machine.change(0, processes=[{"pid": HOST_PID, "memory_mib": 4000}])
    assert server.gpu_states() == ["outside"]


@pytest.mark.parametrize("shown", ["under the host's pid", "not at all"])
def test_sharing_works_where_a_jobs_own_process_cannot_be_recognised(start_on, shown):
    def use(mib):
        if shown == "not at all":
            return server.machine.change(0, unlisted_memory_mib=mib)
        server.machine.change(0, processes=[{"pid": HOST_PID, "memory_mib": mib}])

    server = start_on({})
    first = server.hold("--share", "--memory", 30)
    use(25000)
    assert granted(server, "--share", "--memory", 50) == "0"
    assert [job["id"] for job in server.status()["jobs"]] == [first.job]
    use(60000)
    assert server.call("run", "--share", "--memory", 10, "true").returncode == 75


@pytest.mark.parametrize(
    "xid, verdict, state",
    [(xid, None, "failed") for xid in (110, 136, 155, 156, 158, 144, 150, 154, 109)]
    + [(94, None, "leased"), (94, True, "failed"), (48, False, "failed")]
    + [(xid, False, "leased") for xid in (109, 149, 154)],
)
def test_no_grave_xid_is_put_down_to_the_program(plain_server, xid, verdict, state):
    job = plain_server.hold()
    plain_server.machine.change(0, xids=[xid], needs_reset=verdict)
    assert plain_server.gpu_states()[0] == state
    warning = job.stderr.readline()
    assert f"Xid {xid}" in warning and "fault in a program" not in warning


def test_a_kernel_without_pidfds_is_named_in_one_line(make_server, sandbox, request):
    server = make_server(start=False)
    no_pidfds = ["strace", "-qq", "-o/dev/null", "-einject=pidfd_open:error=ENOSYS", "-D"]
    command = server.daemon_command()
    server.daemon_command = lambda: no_pidfds + command
    server.start()
    request.addfinalizer(server.close)
    for refused in (server.call("run", "true"), server.call("submit", "true")):
        assert refused.returncode == 125 and refused.stderr.count("\n") == 1
        assert "pidfd_open is missing" in refused.stderr and "gVisor" in refused.stderr
    doctor = server.call("doctor")
    assert doctor.returncode == 1 and "gVisor" in doctor.stdout


def test_a_capture_replays_as_the_same_machine(start_on, make_server, sandbox, request):
    slice_ = {"uuid": "MIG-1", "profile": "1g.10gb", "gpu_instance": 9, "memory_mib": 9984}
    desktop = {"pid": program(sandbox, "nautilus").pid, "memory_mib": 54, "type": "both"}
    server = start_on(
        {"errors": {"handle": 999}},
        {"name": "NVIDIA GH200", "unlisted_memory_mib": 9000, "nvlink": [4], "numa_node": 7},
        {"name": "NVIDIA A100", "mig": [slice_ | {"processes": [{"pid": HOST_PID}]}]},
        {"mig": []},
        {"processes": [desktop], "utilization": 35, "numa_node": 7},
        {"errors": {"minor": 3, "pci": 3, "processes": 3}},
        latency_ms={"processes": 4.5, "other": 0.5},
    )
    assert "--simulate machine.json replays" in server.output("doctor", "--capture", "machine.json")
    captured = json.loads((sandbox.folder / "machine.json").read_text())
    assert captured["latency_ms"]["processes"] >= 4.5 and captured["latency_ms"]["other"] >= 0.5
    assert captured["gpus"][1]["nvlink"] == [4]
    assert captured["gpus"][4]["processes"] == [desktop | {"name": "nautilus"}]

    replay = make_server(start=False)
    replay.machine.path.write_text(json.dumps(captured))
    replay.start()
    request.addfinalizer(replay.close)
    wait_until(lambda: replay.status()["gpus"])
    assert replay.status()["gpus"] == server.status()["gpus"]


def test_a_capture_says_why_it_failed(plain_server, sandbox):
    unwritable = plain_server.call("doctor", "--capture", "no/such/folder.json")
    assert unwritable.returncode == 1 and "cannot write no/such/folder.json" in unwritable.stdout
    plain_server.machine.set(driver="absent")
    absent = plain_server.call("doctor", "--capture", "machine.json")
    assert absent.returncode == 1 and "Driver Not Loaded" in absent.stdout
    assert not sandbox.has("machine.json")
