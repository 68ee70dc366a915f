"""The wire protocol, the Go tool's requests included, and clients that misbehave."""

import array
import contextlib
import os
import socket

import pytest
from harness import Wire, wait_until


def leases(server):
    with Wire(server.socket) as wire:
        return wire.ask({"action": "status"})


def test_a_lease_lasts_as_long_as_its_connection(server):
    assert leases(server) == {"ok": True, "leases": {}}
    with Wire(server.socket) as wire:
        reply = wire.ask({"action": "lease", "count": 2, "wait": True})
        assert reply == {"ok": True, "lease": "lease-1", "ids": [0, 1]}
        assert leases(server) == {"ok": True, "leases": {"0": "lease-1", "1": "lease-1"}}
        assert server.output("status", "--leases") == "0 lease-1\n1 lease-1\n"
        assert server.call("run", "true").returncode == 75
    server.await_job(1, state="succeeded", fenced=False)
    assert leases(server)["leases"] == {}


def test_leases_and_runs_share_one_queue(plain_server, sandbox):
    plain_server.hold("--ids", 1)
    with Wire(plain_server.socket) as quitter, Wire(plain_server.socket) as wire:
        refused = wire.ask({"action": "lease", "ids": [1, 0], "count": 0, "wait": False})
        assert not refused["ok"] and "holds GPU 1" in refused["error"]
        quitter.send({"action": "lease", "count": 2, "wait": True})
        wait_until(lambda: len(plain_server.status()["jobs"]) == 2)
        wire.send({"action": "lease", "ids": [1, 0], "wait": True})
        quitter.close()
        sandbox.touch("release")
        assert wire.receive()["ids"] == [1, 0]


def test_a_lease_outlives_a_half_closed_connection(plain_server):
    with Wire(plain_server.socket) as wire:
        wire.send({"action": "lease", "ids": [1]})
        wire.socket.shutdown(socket.SHUT_WR)
        assert wire.receive()["ok"]
        assert plain_server.gpu_states() == ["free", "leased"]
    wait_until(lambda: plain_server.gpu_states() == ["free", "free"])


def test_a_holders_processes_become_outside_use_only_after_its_lease(plain_server):
    with Wire(plain_server.socket) as wire:
        wire.ask({"action": "lease", "ids": [0]})
        plain_server.machine.change(0, processes=[{"pid": os.getpid(), "memory_mib": 10}])
        assert plain_server.gpu_states() == ["leased", "free"]
    wait_until(lambda: plain_server.gpu_states() == ["outside", "free"])


def test_killing_a_lease_closes_its_connection(make_server):
    server = make_server(root=os.geteuid() == 0)
    with Wire(server.socket) as wire:
        wire.ask({"action": "lease", "count": 1})
        server.output("kill", 1, user=None)
        assert wire.receive() is None
    server.await_job(1, state="cancelled")


def test_requests_are_answered_in_order_and_unknown_fields_are_ignored(plain_server):
    with Wire(plain_server.socket) as wire:
        wire.socket.sendall(
            b'{"action":"status","new":[1]}\r\n\n{"action":"show","job":9}\n{"action":"machine"}'
        )
        wire.socket.shutdown(socket.SHUT_WR)
        assert wire.receive()["leases"] == {}
        assert wire.receive()["code"] == "not_found"
        assert wire.receive()["version"] == 1
        assert wire.receive() is None


BAD_REQUESTS = [
    b"hello",
    b"[]",
    b"{}",
    b"\xff\xfe\x00",
    b"[" * 30000 + b"]" * 30000,
    b'{"action":7}',
    b'{"action":"dance"}',
    b'{"action":"status","version":2}',
    b'{"action":"lease"}',
    b'{"action":"lease","count":-1}',
    b'{"action":"lease","count":3,"wait":true}',
    b'{"action":"lease","count":"two"}',
    b'{"action":"lease","count":4294967297}',
    b'{"action":"lease","count":1e999}',
    b'{"action":"lease","ids":[0,0]}',
    b'{"action":"lease","ids":[-1]}',
    b'{"action":"lease","ids":[0],"count":2}',
    b'{"action":"finish","job":1}',
]


def test_malformed_requests_get_a_sentence(plain_server):
    with Wire(plain_server.socket) as wire:
        for request in BAD_REQUESTS:
            reply = wire.ask(request)
            assert reply["ok"] is False and " " in reply["error"], request
        assert wire.ask({"action": "status"}) == {"ok": True, "leases": {}}


def test_an_oversized_request_costs_only_its_connection(plain_server):
    holder = plain_server.hold()
    with Wire(plain_server.socket) as wire:
        with contextlib.suppress(ConnectionError):
            wire.socket.sendall(b"x" * 10_000_000)
        assert "longer than" in wire.receive()["error"]
    assert plain_server.show(holder.job)["state"] == "running"


def test_clients_that_never_read_or_finish_delay_nobody(plain_server):
    with Wire(plain_server.socket) as deaf, Wire(plain_server.socket) as mute:
        mute.socket.sendall(b'{"action":')
        deaf.socket.settimeout(0.5)
        # The daemon stops taking its requests, rather than piling up answers.
        with pytest.raises(TimeoutError):
            for _ in range(1000):
                deaf.socket.sendall(b'{"action":"machine"}\n' * 1000)
        assert plain_server.output("run", "echo", "ran") == "ran\n"


def test_descriptors_sent_to_the_daemon_are_dropped(plain_server):
    reader, writer = os.pipe()
    with Wire(plain_server.socket) as wire, open(reader, "rb") as pipe:
        rights = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", [writer]))]
        wire.socket.sendmsg([b'{"action":"status"}\n'], rights)
        os.close(writer)
        assert wire.receive()["ok"]
        assert pipe.read() == b""
