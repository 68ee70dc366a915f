"""What releases have stored and been asked. tests/fixtures is added to, and never changed."""

import gzip
import json
from pathlib import Path

import pytest
from harness import IS_ROOT, Wire

FIXTURES = Path(__file__).parents[1] / "fixtures"
RELEASES = sorted(FIXTURES.iterdir())
ANY = "<any>"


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


def replay(server, path):
    with Wire(server.socket) as wire:
        for line in path.read_text().splitlines():
            exchange = json.loads(line)
            reply = wire.ask(exchange["request"])
            assert contains(reply, exchange["reply"]), (exchange, reply)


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
def test_a_releases_requests_get_its_replies(stopped, release):
    stopped.start()
    replay(stopped, release / "requests.jsonl")


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_a_releases_database_opens_whole_and_its_queue_goes_on(stopped, release):
    stopped.database.write_bytes(gzip.decompress((release / "state.db.gz").read_bytes()))
    stopped.start()
    replay(stopped, release / "stored.jsonl")
