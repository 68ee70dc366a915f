"""What a client says of itself, and what it writes, harms nobody else."""

import json
import os
import shutil
import signal
import time
from pathlib import Path

import pytest
from conftest import SHORT_GRACE, need_root
from harness import PATIENCE, Wire, tmpfs, until_file, wait_until

IN_CONTAINER = ["unshare", "--mount", "gpu-lease"]


def test_root_in_a_container_is_no_admin(make_server, sandbox):
    server = make_server(root=True)
    job = server.hold()
    roots = sandbox.spawn(["sleep", "600"])
    server.machine.change(1, processes=[{"pid": roots.pid}])
    for command in (["admin", "drain"], ["admin", "reload"], ["adopt", roots.pid]):
        refused = server.call_program(*IN_CONTAINER, *command, user=None)
        assert refused.returncode == 1 and "container or sandbox" in refused.stderr
    killed = server.call_program(*IN_CONTAINER, "kill", "--any-user", job.job, user=None)
    assert killed.returncode == 1 and server.gpu_states() == ["leased", "outside"]

    server.reconfigure(SHORT_GRACE, SHORT_GRACE + "[submit]\nallow_confined = true\n")
    assert server.call_program(*IN_CONTAINER, "admin", "drain", 1, user=None).returncode == 0


def test_adopt_takes_no_mark_that_other_processes_have(make_server, sandbox):
    server = make_server(root=True)
    server.launch(f"ulimit -w > mark; {until_file('release')}", "--ids", 0)
    own = sandbox.spawn(["sleep", "600"])
    server.machine.change(1, processes=[{"pid": own.pid}])
    strays = 2**51 + 7
    sandbox.spawn(["prlimit", f"--locks={strays}:", "sh", "-c", "echo > up; exec sleep 600"])
    sandbox.read("up")
    with Wire(server.socket) as wire:
        for mark in (2**64 - 1, int(sandbox.read("mark")), strays):
            reply = wire.ask({"action": "adopt", "pid": own.pid, "mark": mark})
            assert reply.get("code") == "bad_request", reply
    assert server.gpu_states() == ["leased", "outside"]


@pytest.mark.parametrize("name", ["docker", "docker-1234.scope", "libpod-1234.scope"])
def test_a_users_own_cgroup_is_no_container(make_server, sandbox, test_cgroup, alice, bob, name):
    server = make_server(root=True)
    server.hold("--ids", 0, user=alice)
    processes = {}
    for owner in (alice, bob):
        cgroup = test_cgroup / f"{owner}.service" / name
        cgroup.mkdir(parents=True)
        for folder in (cgroup, cgroup.parent):
            shutil.chown(folder, owner)
        processes[owner] = sandbox.spawn(["sleep", "600"], user=bob).pid
        (cgroup / "cgroup.procs").write_text(str(processes[owner]))
    server.machine.change(0, processes=[{"pid": pid} for pid in processes.values()])
    listed = server.status()["gpus"][0]["processes"]
    # Alice's rootless container runs under another uid, and is still her own.
    assert [one["outside_since"] is not None for one in listed] == [name == "docker", True]


def test_a_long_list_of_visible_gpus_is_not_kept(plain_server):
    server = plain_server
    uuid = server.machine.gpus[1]["uuid"]
    with Wire(server.socket) as wire:
        within = [uuid] + [f"GPU-{n}" for n in range(100_000)]
        reply = wire.ask({"action": "reserve", "within": within})
    assert server.await_job(reply["id"], state="running")["gpus"] == [1]
    assert len(json.dumps(server.query("SELECT * FROM jobs"))) < 2000


@pytest.mark.parametrize("link", ["shared/logs", "own/folder", "own/file"])
def test_the_logs_link_displaces_nothing(make_server, sandbox, link):
    need_root("a root daemon")
    for folder, mode in (("shared", 0o775), ("own", 0o755), ("own/folder", 0o755)):
        (sandbox.folder / folder).mkdir()
        (sandbox.folder / folder).chmod(mode)
    (sandbox.folder / "own/file").write_text("data")
    server = make_server(root=True, config=f'[logs]\nlink = "{sandbox.folder / link}"\n')
    wait_until(lambda: "logs.link is not made" in server.log.read_text())
    assert not [path for path in sandbox.folder.rglob("*") if "moved" in path.name]
    assert (sandbox.folder / "own/file").read_text() == "data"


def test_a_begin_centuries_away_spins_nothing(plain_server):
    server = plain_server
    job = server.submit("--begin", "3027-01-31T22:00", "true")

    def processor_ticks():
        fields = Path(f"/proc/{server.daemon.pid}/stat").read_text().split()
        return int(fields[13]) + int(fields[14])

    before, began = processor_ticks(), time.monotonic()
    assert server.call("wait", "--timeout", "1s", job).returncode == 75
    assert (processor_ticks() - before) / os.sysconf("SC_CLK_TCK") < (time.monotonic() - began) / 5


def test_a_history_of_minutes_is_remarked_on(plain_server):
    plain_server.config.write_text('[history]\nkeep = "6m"\n')
    told = plain_server.call("admin", "reload", user=plain_server.daemon_user)
    assert "history.keep keeps only 6 minutes" in told.stdout + told.stderr


@pytest.mark.parametrize("route", ["", "> /proc/self/fd/9"], ids=["output", "the file itself"])
def test_one_users_logs_do_not_stop_everyone(make_server, alice, bob, route):
    server = make_server(root=True, start=False)
    with tmpfs(server.state, "size=64m,mode=755"):
        server.start()
        kept = server.submit_line("seq 100000", user=bob)
        assert server.wait(kept) == 0
        opening = f"exec 9>> {server.state}/logs/job_%{{job.id}}_stdout.log; " if route else ""
        flood = server.submit_line(f"{opening}head -c 100M /dev/zero {route}; true", user=alice)
        assert server.wait(flood) == 0
        if not route:
            assert "could not be written" in server.show(flood)["reason"]
            assert "cannot write the database" not in server.log.read_text()
        wait_until(lambda: "earlier output was deleted" in server.logs(flood)[:100])
        job = wait_until(
            lambda: server.call("submit", "-q", "seq", 100000, user=bob).stdout
        ).strip()
        assert server.wait(job) == 0
        for own in (kept, job):
            assert server.output("logs", own, user=bob).split() == list(map(str, range(1, 100001)))
        server.close()


def test_json_carries_no_control_that_a_terminal_obeys(plain_server):
    server = plain_server
    name = "a\x7f\x9b2J\u202eb\u2066\u200f\u00e9"
    events = server.spawn("events", "--json")
    events.stdout.readline()
    job = server.submit("--name", name, "--hold", "true")
    outputs = [events.stdout.readline(), server.output("status", "--json")]
    server.output("kill", job)
    outputs += [server.output(*words, "--json") for words in (["show", job], ["history"])]
    server.submit("--name", name, "--hold", "--array", "1-200", "true")
    outputs.append(server.output("status", "--json"))
    for text in outputs:
        assert json.dumps(name) in json.dumps(json.loads(text))
        assert {character for character in text if character > "~"} == {"\u00e9"}
    events.send_signal(signal.SIGTERM)
    events.wait(PATIENCE)
