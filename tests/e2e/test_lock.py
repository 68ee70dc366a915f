"""[enforce] mode = "lock", with real users and device nodes."""

import os
import subprocess

import pytest
from conftest import SHORT_GRACE
from harness import PATIENCE, Wire, inside, open_result, wait_until

LOCK = SHORT_GRACE + '[enforce]\nmode = "lock"\n'


@pytest.fixture
def locked(make_server):
    return make_server(root=True, config=LOCK, minors=[1, 0])


def nodes(server):
    return [gpu["node"] for gpu in server.machine.gpus]


def opens(server, user):
    return open_result(server.sandbox.call(["cat", *nodes(server)], user=user).stderr)


def acls(server):
    return subprocess.check_output(["getfacl", "-pn", *nodes(server)], text=True)


def test_a_card_is_open_to_its_holder_alone_and_only_meanwhile(locked, sandbox, alice, bob):
    assert opens(locked, alice) == ["locked", "locked"]
    job = locked.hold("--ids", 1)
    assert opens(locked, alice) == ["locked", "open"]
    assert opens(locked, bob) == ["locked", "locked"]
    assert sandbox.call(["chmod", "666", nodes(locked)[1]], user=alice).returncode != 0
    waiter = locked.launch("echo $CUDA_VISIBLE_DEVICES", "--ids", 1, "--wait", user=bob)
    sandbox.touch("release")
    assert job.wait(PATIENCE) == 0
    assert opens(locked, alice) == ["locked", "locked"]
    assert waiter.communicate(timeout=PATIENCE)[0] == "0\n"
    inside = locked.result_of(f"cat {' '.join(nodes(locked))} 2>&1; true", "--ids", 0)
    assert open_result(inside) == ["open", "locked"]


def test_sharers_come_and_go_one_by_one(locked, sandbox, alice, bob):
    share = ["--share", "--memory", 10, "--ids", 0]
    first, _ = locked.hold(*share), locked.hold(*share, gate="never", user=bob)
    assert opens(locked, alice)[0] == opens(locked, bob)[0] == "open"
    sandbox.touch("release")
    assert first.wait(PATIENCE) == 0
    assert (opens(locked, alice)[0], opens(locked, bob)[0]) == ("locked", "open")


def test_a_card_is_closed_after_a_crash(locked, alice):
    lasting, ending = locked.hold("--ids", 0, gate="never"), locked.hold("--ids", 1)
    locked.crash()
    ending.kill()
    locked.sandbox.touch("release")
    locked.start()
    wait_until(lambda: opens(locked, alice) == ["open", "locked"])
    assert lasting.poll() is None


@pytest.mark.parametrize("how", ["modprobe", "desktop", "new node"])
def test_what_opens_a_card_up_is_undone(locked, bob, how):
    node = nodes(locked)[0]
    if how == "modprobe":
        os.chmod(node, 0o666)
    elif how == "desktop":
        subprocess.run(["setfacl", "-m", f"u:{bob}:rw", node], check=True)
    else:
        subprocess.run(["mknod", "-m", "666", f"{node}.new", "c", "60", "1"], check=True)
        os.rename(f"{node}.new", node)
    wait_until(lambda: opens(locked, bob) == ["locked", "locked"])
    assert "NVreg_ModifyDeviceFiles=0" in locked.output("doctor")


@pytest.mark.parametrize("how", ["reload", "restart", "unlock"])
def test_leaving_the_mode_restores_the_files(make_server, bob, how):
    server = make_server(root=True, config=LOCK.replace('"lock"', '"fence"'))
    subprocess.run(["setfacl", "-m", f"u:{bob}:rw,o::-", nodes(server)[0]], check=True)
    os.chown(nodes(server)[0], 0, 44)
    before = acls(server)
    server.reconfigure('"fence"', '"lock"')
    assert opens(server, bob) == ["locked", "locked"]
    server.crash()
    server.start()
    if how == "reload":
        server.reconfigure('"lock"', '"fence"')
    elif how == "restart":
        server.stop()
        server.config.write_text(server.config.read_text().replace('"lock"', '"fence"'))
        server.start()
    else:
        assert (
            "already running" in server.sandbox.call([*server.daemon_command(), "--unlock"]).stderr
        )
        server.stop()
        assert server.sandbox.call([*server.daemon_command(), "--unlock"]).returncode == 0
    assert acls(server) == before


def test_with_no_fence_the_mask_has_uuids_and_bare_leases_are_refused(locked, test_cgroup, alice):
    (test_cgroup / "slurm").mkdir()
    in_slurm = [*inside(test_cgroup / "slurm"), "setpriv", f"--reuid={alice}", "gpu-lease"]
    mask = locked.call_program(
        *in_slurm, "run", "printenv", "CUDA_VISIBLE_DEVICES", user=None
    ).stdout
    assert mask.strip() == locked.machine.gpus[0]["uuid"]
    with Wire(locked.socket) as wire:
        assert "locks its GPUs" in wire.ask({"action": "lease", "count": 1})["error"]
