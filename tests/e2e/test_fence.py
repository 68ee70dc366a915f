"""As root, the kernel keeps a job off other GPUs."""

import json
import os
import shutil
import stat

import pytest
from harness import PATIENCE, PYTHON, UNUSED_MAJOR, inside, is_alive, job_cgroups, tmpfs
from harness import until_file, wait_until

# ENXIO means that the kernel let the open through to a driver, of which there is none.
TRY_NODES = """
import errno, glob, json, os, sys
opened = {}
for path in glob.glob(sys.argv[1] + "/nvidia*"):
    try:
        os.open(path, os.O_RDWR)
    except OSError as error:
        opened[path] = errno.errorcode[error.errno]
print(json.dumps({"opened": opened, "arguments": sys.argv[2:], "variables": dict(os.environ)}))
"""


@pytest.fixture
def server(make_server, sandbox):
    (sandbox.folder / "try.py").write_text(TRY_NODES)
    return make_server(minors=[1, 3, 2, 0], root=True)


def try_nodes(server):
    return [PYTHON, "try.py", str(server.machine.path.parent)]


def reachable(server, report):
    assert set(report["opened"].values()) <= {"ENXIO", "EPERM"}
    nodes = [gpu["node"] for gpu in server.machine.gpus]
    return [index for index, node in enumerate(nodes) if report["opened"][node] == "ENXIO"]


@pytest.mark.parametrize(
    "ids, mask", [([0], "0"), ([1], "0"), ([2], "0"), ([3, 1], "1,0"), ([2, 0, 3], "1,0,2")]
)
def test_the_fence_the_variables_and_the_placeholders_name_one_card(server, ids, mask):
    kinds = ["index", "uuid", "minor", "pci", "path"]
    placeholders = [f"%{{gpu.{kind}}}" for kind in kinds]
    flags = ["--ids", ",".join(map(str, ids))]
    report = json.loads(server.output("run", *flags, *try_nodes(server), *placeholders))

    cards = [
        server.machine.gpus[i] | {"index": i, "path": server.machine.gpus[i]["node"]} for i in ids
    ]
    expected = [",".join(str(card[kind]) for card in cards) for kind in kinds]
    assert reachable(server, report) == sorted(ids)
    assert report["arguments"] == expected
    told = report["variables"]
    assert [told[f"GPU_LEASE_{name}"] for name in ("INDICES", "UUIDS", "MINORS")] == expected[:3]
    assert told["CUDA_VISIBLE_DEVICES"] == mask
    assert server.show(1)["fenced"]


def test_a_waiter_is_fenced_by_the_cards_it_finally_gets(server, sandbox):
    server.hold("--ids", "0,1,3", gate="never")
    server.hold("--ids", "2")
    waiter = server.launch(" ".join(try_nodes(server)), "--wait")
    server.crash()
    server.start()
    sandbox.touch("release")
    assert reachable(server, json.loads(waiter.communicate(timeout=PATIENCE)[0])) == [2]


def test_the_fence_stands_while_the_daemon_is_away(server, sandbox):
    script = f"echo up > up; {until_file('go')}; {' '.join(try_nodes(server))} > report"
    server.launch(script, "--ids", 1)
    sandbox.read("up")
    server.crash()
    sandbox.touch("go")
    assert reachable(server, json.loads(sandbox.read("report"))) == [1]


def test_a_nested_job_is_fenced_within_its_parent(server):
    inner = ["gpu-lease", "run", "--within-visible", "--ids", "3"]
    report = json.loads(server.output("run", "--ids", "1,3", *inner, *try_nodes(server)))
    assert reachable(server, report) == [3]
    assert report["variables"]["CUDA_VISIBLE_DEVICES"] == "0"


def test_a_job_cannot_leave_its_cgroup(server, test_cgroup):
    result = server.call("run", "sh", "-c", f"echo $$ > {test_cgroup}/cgroup.procs")
    assert "Permission denied" in result.stderr


def test_a_caller_with_its_own_pids_is_fenced(server):
    own_pids = ["unshare", "--pid", "--fork", "--mount-proc"]
    result = server.call_program(
        *own_pids, "gpuq", "run", "--ids", 2, *try_nodes(server), user=None
    )
    assert reachable(server, json.loads(result.stdout)) == [2]


def test_a_caller_in_another_schedulers_job_is_not_moved(server, sandbox, test_cgroup, alice):
    slurm = test_cgroup / "slurmstepd.scope" / "job_7"
    slurm.mkdir(parents=True)
    look = [
        "gpu-lease",
        "run",
        "--ids",
        2,
        "sh",
        "-c",
        "echo $CUDA_VISIBLE_DEVICES; cat /proc/self/cgroup",
    ]
    by_cgroup = server.call_program(*inside(slurm), *look, user=None).stdout
    assert by_cgroup.startswith("2\n") and "slurmstepd.scope/job_7\n" in by_cgroup

    shutil.copy("/bin/sh", sandbox.folder / "sge_shepherd")
    shepherd = ["./sge_shepherd", "-c", '"$@"; true', "sh"]
    spool = {"SGE_JOB_SPOOL_DIR": "/spool"}
    as_alice = ["setpriv", f"--reuid={alice}"]
    by_ancestry = server.call_program(*shepherd, *as_alice, *look, env=spool, user=None).stdout
    assert by_ancestry.startswith("2\n") and "/job-" not in by_ancestry
    for pretence in (look, [*shepherd, *look]):
        fenced = server.call_program(*pretence, env=spool).stdout
        assert fenced.startswith("0\n") and "/job-" in fenced


@pytest.mark.parametrize("absence", ["dead", "unlisted"])
@pytest.mark.parametrize("command", ["run", "submit"])
def test_a_gpu_that_comes_back_is_closed_to_running_jobs(make_server, sandbox, absence, command):
    (sandbox.folder / "try.py").write_text(TRY_NODES)
    server = make_server(minors=[1, 3, 2, 0], root=True, start=False)
    machine = server.machine
    shared = machine.path.parent / "nvidiactl"
    os.mknod(shared, stat.S_IFCHR, os.makedev(UNUSED_MAJOR, 255))
    shared.chmod(0o666)
    absent = machine.gpus.pop()
    if absence == "dead":
        machine.gpus.append(absent | {"errors": {"handle": 999}})
    machine.write()
    server.start()
    script = f"echo up > up; {until_file('go')}; {' '.join(try_nodes(server))} > report"
    server.spawn(command, "--ids", 1, "sh", "-c", script)
    sandbox.read("up")
    machine.gpus[3:] = [absent]
    machine.write()
    assert server.gpu_states() == ["free", "leased", "free", "free"]
    sandbox.touch("go")
    report = json.loads(sandbox.read("report"))
    assert (reachable(server, report), report["opened"][str(shared)]) == ([1], "ENXIO")
    server.close()


@pytest.mark.parametrize("command", ["run", "submit"])
def test_a_helper_that_outlives_its_job_can_open_no_gpu(server, sandbox, command):
    shutil.copy("/bin/sh", sandbox.folder / "sccache")
    later = f"echo $$ > helper; {until_file('go')}; {' '.join(try_nodes(server))} > report; true"
    script = f"./sccache -c '{later}' >/dev/null 2>&1 & {until_file('helper')}"
    server.output(command, "sh", "-c", script)
    sandbox.read_pid("helper")
    assert server.wait(1) == 0
    sandbox.touch("go")
    assert reachable(server, json.loads(sandbox.read("report"))) == []


def test_the_jobs_from_one_service_share_a_cgroup_for_its_limits(server, test_cgroup):
    service = test_cgroup / "system.slice" / "notebook-ann.service"
    service.mkdir(parents=True)
    look = ["gpu-lease", "run", "cat", "/proc/self/cgroup"]
    seen = server.call_program(*inside(service), *look, user=None).stdout
    assert "/user-0/from-notebook-ann.service/job-1\n" in seen
    wait_until(lambda: not any("from-" in path for path, _, _ in os.walk(test_cgroup)))


def test_within_visible_reads_ordinals_behind_another_fence(server, make_server):
    """The outer daemon plays a scheduler that fences its job and numbers its cards from 0."""
    inner = make_server(minors=[1, 3, 2, 0], root=True)
    for index, gpu in enumerate(server.machine.gpus):
        inner.machine.change(index, node=gpu["node"])
    inner.status()
    inner.hold("--ids", 1)
    run = ["gpu-lease", "run", "--socket", inner.socket]
    outer = ["run", "--ids", "1,3", *run]
    report = json.loads(server.output(*outer, "--within-visible", *try_nodes(server)))
    told = report["variables"]
    assert (told["GPU_LEASE_INDICES"], told["CUDA_VISIBLE_DEVICES"]) == ("3", "1")

    unreachable = server.call(*outer, "--ids", 0, "true")
    assert unreachable.returncode == 125
    assert "--within-visible" in unreachable.stderr


@pytest.mark.parametrize("busy", [False, True])
def test_a_sandbox_that_hides_the_device_files_is_told_at_once(server, sandbox, busy):
    if busy:
        server.hold("--count", 4)
    link = sandbox.folder / "link.sock"
    os.link(server.socket, link)
    script = (
        f"mount -t tmpfs none {server.machine.path.parent} && gpuq run --socket {link} --wait true"
    )
    result = server.call_program("unshare", "--mount", "sh", "-c", script, user=None)
    assert result.returncode == 125
    assert "no GPU device file can be opened" in result.stderr
    assert len(server.status()["jobs"]) == int(busy)


def test_no_cgroup_or_descriptor_is_left_behind(server, test_cgroup):
    def descriptors():
        return len(os.listdir(f"/proc/{server.daemon.pid}/fd"))

    def exercise():
        server.output("run", "--ids", 0, "gpu-lease", "run", "true")
        server.call("run", "--ids", 0, "sh", "-c", "sleep 600 & exit 1")
        server.call("run", "--ids", 0, "sh", "-c", "kill -9 $PPID")
        wait_until(lambda: not server.status()["jobs"] and not job_cgroups(test_cgroup))

    exercise()
    before = descriptors()
    exercise()
    wait_until(lambda: descriptors() <= before)
    server.stop()
    assert [path for path in test_cgroup.iterdir() if path.is_dir()] == []


def test_a_full_state_disk_refuses_new_jobs_and_recovers(make_server, sandbox):
    server = make_server(root=True, start=False)
    with tmpfs(server.state, "size=1m"):
        server.start()
        holder = server.hold()
        filler = server.state / "filler"
        filler.write_bytes(bytes(shutil.disk_usage(server.state).free))
        refused = wait_until(lambda: server.call("run", "true").stderr)
        assert "cannot write its database" in refused
        sandbox.touch("release")
        assert holder.wait(PATIENCE) == 0
        filler.unlink()
        assert server.output("run", "--count", 2, "echo", "ran") == "ran\n"
        assert server.show(holder.job)["state"] == "succeeded"
        server.close()


def test_a_process_that_is_moved_out_or_changes_user_stays_in_its_job(server, sandbox, test_cgroup):
    elsewhere = test_cgroup / "elsewhere"
    elsewhere.mkdir()
    leave = f"echo $$ > {elsewhere}/cgroup.procs; echo $$ > worker"
    leave += "; exec setpriv --reuid=65534 sleep 600"
    server.call("run", "sh", "-c", f"sh -c '{leave}' >/dev/null 2>&1 &", user=None)
    worker = sandbox.read_pid("worker")
    server.crash()
    server.start()
    assert server.show(1)["phase"] == "leftovers"
    server.output("kill", 1, user=None)
    server.await_job(1, state="cancelled")
    assert not is_alive(worker)


def test_a_daemon_restarts_on_a_full_disk_with_a_long_database_log(make_server):
    server = make_server(root=True, start=False)
    with tmpfs(server.state, "size=16m"):
        server.start()
        first = server.submit("--hold", "true")
        server.crash()
        # As a slow disk leaves it.
        with open(server.state / "private/state.db-wal", "ab") as log:
            log.write(bytes(8 << 20))
        server.start()
        filler = server.state / "filler"
        filler.write_bytes(bytes(shutil.disk_usage(server.state).free))
        for number in range(60):
            server.call("submit", "--hold", "true", env={"LARGE": f"{number:x>100000}"})
        server.crash()
        server.start()
        assert server.show(first)["held"]
        filler.unlink()
        server.close()
