"""What releases have stored and been asked. tests/fixtures is added to, and never changed."""

import gzip
import json
import time
from pathlib import Path

import pytest
from harness import IS_ROOT, Wire

FIXTURES = Path(__file__).parents[1] / "fixtures"
RELEASES = sorted(FIXTURES.iterdir())
ANY = "<any>"
TOMORROW = "<tomorrow>"  # A booking cannot begin at a fixed time in every year.


def contains(found, wanted):
    """Later releases may add members to an object, and change nothing else."""
    if wanted == ANY:
        return True
    if isinstance(wanted, dict):
        return isinstance(found, dict) and all(
            key in found and contains(found[key], value) for key, value in wanted.items()
        )
    if isinstance(wanted, list):
        return isinstance(found, list) and (
            len(found) == len(wanted) and all(map(contains, found, wanted))
        )
    return found == wanted


def exchanges(server, requests):
    """Yields each reply. This process plays the supervisor. A string is what happens meanwhile."""
    wire, command = Wire(server.socket), None
    for request in requests:
        if request == "the daemon is replaced":
            wire.close()
            server.crash()
            server.start()
            wire = Wire(server.socket)
        elif request == "the command ends":
            command.kill()
            command.wait()
        elif request["action"] == "run":
            script = ["sh", "-c", 'echo "$0"; exec sleep 600 >&-', json.dumps(request)]
            command = server.sandbox.spawn(script, stdout=wire.socket)
        elif request.get("begin_at") == TOMORROW:
            wire.send(request | {"begin_at": time.time() + 24 * 3600})
        else:
            wire.send(request)
        yield None if isinstance(request, str) else wire.receive()
    wire.close()


def replay(server, path):
    recorded = [json.loads(line) for line in path.read_text().splitlines()]
    for reply, one in zip(exchanges(server, (one["request"] for one in recorded)), recorded):
        assert contains(reply, one["reply"]), (one, reply)


@pytest.fixture
def ordinary_user():
    """The fixtures' jobs are root's."""
    if not IS_ROOT:
        pytest.skip("needs root, which owns the recorded jobs")


@pytest.fixture
def stopped(make_server):
    server = make_server(root=True, config='[history]\nkeep = "none"\n', start=False)
    server.database = server.state / "private/state.db"
    server.database.parent.mkdir(parents=True)
    yield server
    if server.daemon:
        server.close()


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
@pytest.mark.parametrize("name", ["requests", "supervisor"])
def test_a_releases_requests_get_its_replies(stopped, release, name):
    stopped.start()
    replay(stopped, release / f"{name}.jsonl")


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_a_releases_database_opens_whole_and_its_queue_goes_on(stopped, release):
    stopped.database.write_bytes(gzip.decompress((release / "state.db.gz").read_bytes()))
    stopped.start()
    replay(stopped, release / "stored.jsonl")
