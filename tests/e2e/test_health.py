"""Cards and drivers that fail, draining, and doctor."""

import grp
import json
import os
import pwd
import shutil
import socket

from conftest import SHORT_GRACE
from harness import PATIENCE, children_of, wait_until


def admin(server, *arguments):
    return server.output("admin", *arguments, user=server.daemon_user)


def findings(server, *flags, **options):
    report = json.loads(server.call("doctor", "--json", *flags, **options).stdout)["findings"]
    assert all(finding["fix"] for finding in report if finding["level"] != "ok")
    return [(finding["check"], finding["level"]) for finding in report]


def test_an_xid_tells_a_broken_card_from_a_programs_fault(make_server, web):
    server = make_server(config=SHORT_GRACE + web.config("webhook"))
    job = server.hold("--ids", 1)
    server.machine.change(1, xids=[45, 31])
    assert "Xid 31, which points to a fault in a program" in job.stderr.readline()
    assert server.gpu_states() == ["free", "leased"]

    server.machine.change(1, xids=[45, 31, 48])
    assert "GPU 1 has failed with Xid 48" in job.stderr.readline()
    web.await_text("alert", "out of service after Xid 48")
    web.await_text("warning", "has a warning")
    server.crash()
    server.start()
    server.sandbox.touch("release")
    assert job.wait(PATIENCE) == 0
    assert server.gpu_states() == ["free", "failed"]
    assert "Xid 48" in server.call("run", "--ids", 1, "true").stderr
    admin(server, "drain", 1)
    admin(server, "resume")
    assert ("driver", "failure") in findings(server)
    assert admin(server, "resume", 1) == "GPU 1 is free\n"


def test_the_admin_chooses_the_xids(make_server):
    server = make_server(config="[health]\nbroken_xids = [31]\n")
    server.machine.change(0, xids=[31])
    server.machine.change(1, xids=[48])
    assert server.gpu_states() == ["failed", "free"]


def test_a_lost_card_is_reported_to_the_admin_and_the_owner(make_server, web):
    server = make_server(gpus=3, config=SHORT_GRACE + web.config("webhook"))
    jobs = [server.hold("--ids", index) for index in (0, 2)]
    server.machine.change(2, lost=True)
    assert "has failed: GPU is lost" in jobs[1].stderr.readline()
    uuid = server.machine.gpus.pop(0)["uuid"]
    server.machine.write()
    assert "no longer listed" in jobs[0].stderr.readline()
    web.await_text("alert", uuid)
    web.await_text("alert", "GPU is lost")
    assert server.gpu_states() == ["free", "failed"]


def test_a_driver_that_loads_late_is_picked_up(make_server, request):
    server = make_server(start=False)
    server.machine.extras["driver"] = "absent"
    server.machine.write()
    server.start()
    request.addfinalizer(server.close)
    assert "Driver Not Loaded" in server.output("status")
    waiter = server.spawn("run", "--wait", "true")
    server.machine.extras.clear()
    server.machine.write()
    assert waiter.wait(PATIENCE) == 0


def test_a_driver_upgrade_pauses_starts_and_burns_no_job(make_server, sandbox, web):
    own = shutil.copytree(sandbox.programs, sandbox.folder / "bin", symlinks=True)
    sandbox.environment["PATH"] = f"{own}:/usr/bin:/bin"
    server = make_server(gpus=1, config='[gpus]\nprobe_restart = "1s"\n' + web.config("webhook"))
    running = server.hold()
    queued = server.submit_line("true", "--array", "1-5")
    server.machine.extras["driver"] = "mismatch"
    server.machine.write()
    assert not server.status()["stale"]
    shutil.copy(own / "libgpu-lease-sim.so", own / "upgrade")
    os.rename(own / "upgrade", own / "libgpu-lease-sim.so")
    sandbox.touch("release")
    assert running.wait(PATIENCE) == 0
    web.await_text("alert", "every new job would fail")
    assert "driver has been upgraded" in server.output("why", queued)
    assert [job["state"] for job in server.status()["jobs"]] == ["queued"] * 5
    server.machine.extras.clear()
    server.machine.write()
    assert server.wait(queued) == 0


def test_a_drain_persists_and_follows_its_card(make_server):
    server = make_server(gpus=3)
    assert (
        admin(server, "drain", 1, "--reason", "fan")
        == "GPU 1 is drained (an admin drained it: fan)\n"
    )
    del server.machine.gpus[0]
    server.machine.write()
    server.crash()
    server.start()
    assert server.gpu_states() == ["drained", "free"]
    waiter = server.submit_line("true", "--gpus", 2)
    assert "GPU 0 is out of service: an admin drained it: fan" in server.output("why", waiter)
    assert server.output("run", "true") == ""
    assert (
        server.call("admin", "drain", "").returncode
        == server.call("admin", "drain", 7).returncode
        == 2
    )
    admin(server, "resume")
    assert server.wait(waiter) == 0


def test_a_drained_machine_lets_go_of_the_driver(plain_server, sandbox):
    server = plain_server
    job = server.hold("--ids", 0)
    assert "when the last job has ended" in admin(server, "drain")
    assert server.gpu_states() == ["leased", "drained"]
    sandbox.touch("release")
    assert job.wait(PATIENCE) == 0
    wait_until(lambda: not children_of(server.daemon.pid))
    queued = server.submit_line("true")
    assert "drained" in server.call("run", "true").stderr
    server.crash()
    server.start()
    wait_until(lambda: not children_of(server.daemon.pid))
    assert server.gpu_states() == ["drained", "drained"] and not server.status()["stale"]
    server.machine.change(1, processes=[{"pid": sandbox.spawn(["sleep", "600"]).pid}])
    admin(server, "resume", 1)
    wait_until(lambda: server.gpu_states() == ["drained", "outside"])
    assert server.show(queued)["state"] == "queued"
    admin(server, "resume", 0)
    assert server.wait(queued) == 0


def test_admins_are_root_and_the_configured_group(make_server, alice, bob):
    group = grp.getgrgid(pwd.getpwnam(bob).pw_gid).gr_name
    server = make_server(root=True, config=f'{SHORT_GRACE}[admin]\ngroup = "{group}"\n')
    for command in (["drain"], ["resume"], ["reload"], ["promote", 1], ["notify-test"]):
        refused = server.call("admin", *command, user=alice)
        assert refused.returncode == 1 and f"in the group {group}" in refused.stderr
    job = server.hold()
    server.output("admin", "drain", 1, user=bob)
    server.output("kill", "--any-user", job.job, user=bob)
    assert job.wait(PATIENCE) == 143


def test_doctor_says_what_is_in_force(make_server):
    weak = findings(make_server())
    assert {("cgroups", "warning"), ("fence", "warning"), ("lock", "note")} <= set(weak)
    assert ("lock", "failure") in findings(make_server(config='[enforce]\nmode = "lock"\n'))
    strong = make_server(root=True, config='[enforce]\nmode = "lock"\n', minors=[1, 3, 2, 0])
    expected = {(check, "ok") for check in ("socket", "driver", "cgroups", "fence", "lock")}
    assert expected <= set(findings(strong))
    strong.hold("--ids", 2)
    text = strong.output("doctor", "--hardware")
    assert "GPU 2 is not free" in text
    for index in (0, 1, 3):
        assert f"exactly {strong.machine.gpus[index]['uuid']}, even without" in text


def test_doctor_fails_when_a_job_sees_the_wrong_card(make_server):
    server = make_server(root=True)
    assert findings(server, "--hardware")[-2:] == [("hardware", "ok")] * 2
    server.machine.change(1, node=server.machine.gpus[0]["node"])
    assert ("hardware", "failure") in findings(server, "--hardware")


def test_doctor_explains_a_missing_daemon(plain_server):
    result = plain_server.call("doctor", "--socket", "none.sock")
    assert result.returncode == 1 and "fix: start one with" in result.stdout


def test_systemd_hears_when_the_daemon_is_ready(make_server, sandbox, request):
    server = make_server(start=False)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(sandbox.folder / "notify"))
        os.chmod(sandbox.folder / "notify", 0o666)
        systemd.settimeout(PATIENCE)
        server.start(env={"NOTIFY_SOCKET": str(sandbox.folder / "notify")})
        request.addfinalizer(server.close)
        assert systemd.recv(100) == b"READY=1"
