import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest


def overwrite(offset):
    def damage(database):
        with open(database, "r+b") as file:
            file.seek(offset, os.SEEK_END if offset < 0 else os.SEEK_SET)
            file.write(b"\xa5" * 1024)

    return damage


def execute(sql):
    """Leaves the change in the write-ahead log, as a crash does."""

    def damage(database):
        other = shutil.copy(database, database.with_name("other"))
        with closing(sqlite3.connect(other, isolation_level=None)) as connection:
            connection.execute(sql)
            shutil.copy(f"{other}-wal", f"{database}-wal")

    return damage


@pytest.mark.parametrize(
    "damage, words",
    [
        (overwrite(0), "not a database"),
        (overwrite(-1024), "damaged|malformed"),
        (lambda database: os.truncate(database, 8192), "damaged|malformed"),
        (execute("PRAGMA user_version = 99"), "newer gpu-lease"),
        (execute("PRAGMA application_id = 1"), "another program"),
        (execute("UPDATE jobs SET leftovers = 'what'"), "damaged leftovers"),
    ],
)
def test_a_damaged_or_newer_database_is_refused_and_left_untouched(make_server, damage, words):
    server = make_server(start=False)
    server.start()
    server.submit("--hold", "--array", "1-50", "true")
    server.stop()
    database = server.state / "private/state.db"
    for leftover in ("-wal", "-shm"):
        Path(f"{database}{leftover}").unlink(missing_ok=True)
    damage(database)
    for file in database.parent.iterdir():
        os.chown(file, database.stat().st_uid, -1)
    before = database.read_bytes()
    result = server.sandbox.call(server.daemon_command(), user=server.daemon_user)
    assert result.returncode == 125 and str(server.state) in result.stderr
    assert any(word in result.stderr for word in words.split("|"))
    assert database.read_bytes() == before
