"""The documented limits that no other test reaches, and a flood on the socket."""

import pytest
from harness import PYTHON, Wire

FLOOD = """
import contextlib, os, socket, sys, threading

def connect():
    link = socket.socket(socket.AF_UNIX)
    link.connect(os.environ["GPU_LEASE_SOCKET"])
    return link

def knock():
    while True:
        connect().close()

links = [connect() for _ in range(900)]
for link in links:
    link.sendall((sys.argv[1] + "\\n").encode() * 100)
    link.setblocking(False)
threading.Thread(target=knock, daemon=True).start()
print("flooding", flush=True)
while True:
    for link in links:
        with contextlib.suppress(OSError):
            link.recv(1 << 20)
"""


@pytest.mark.parametrize(
    "message",
    [
        '{"action":"overview"}',
        '{"action":"history","limit":100000}',
        '{"action":"show","job":10001}',
        '{"action":"lease","ids":[0]}',
        "[[[[",
    ],
)
def test_a_user_who_floods_the_socket_keeps_nobody_from_a_lease(make_server, bob, message):
    server = make_server(root=True)
    server.submit("--ids", "0", "--", "sleep", "600")
    server.submit("--ids", "0", "--array", "1-10000", "--", "true")
    server.output("kill", server.submit("--hold", "--array", "1-5000", "--", "true"))
    flood = server.spawn_program(PYTHON, "-c", FLOOD, message, user=bob)
    assert flood.stdout.readline() == "flooding\n"
    for _ in range(3):
        assert server.output("run", "--ids", "1", "--wait", "echo", "ran") == "ran\n"
    assert flood.poll() is None
    flood.kill()


@pytest.mark.parametrize("opening", [b"[", b'{"a":'])
def test_a_request_that_is_nested_without_end_is_refused(plain_server, opening):
    with Wire(plain_server.socket) as wire:
        assert wire.ask(opening * 400_000)["code"] == "bad_request"
        assert wire.ask({"action": "status"})["ok"]


def test_a_request_names_only_so_many_jobs(plain_server):
    with Wire(plain_server.socket) as wire:
        reply = wire.ask({"action": "kill", "jobs": [1] * 100_001})
    assert (reply["code"], "100000" in reply["error"]) == ("usage", True)


@pytest.mark.parametrize(
    "arguments, words",
    [
        (["--array", "1-10000", "--", "true", "x" * 30_000], "fewer tasks"),
        (["--array", "1-5001", "--", "true"], "your limit is 5000"),
        (["--", "true", *["\t" * 100_000] * 11], "2097152 bytes"),
    ],
    ids=["bytes", "jobs", "request"],
)
def test_what_can_never_fit_is_not_told_to_try_again(make_server, arguments, words):
    result = make_server(config="[limits]\nmax_queued = 5000\n").call("submit", *arguments)
    assert (result.returncode, words in result.stderr) == (2, True), result.stderr
