import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from harness import PYTHON, job_cgroups, until_file, wait_until


def overwrite(table):
    """The first page of the table, or with None of the file."""

    def damage(database):
        other = shutil.copy(database, database.with_name("other"))
        with closing(sqlite3.connect(other)) as connection:
            pages = dict(connection.execute("SELECT name, rootpage FROM sqlite_master"))
        with open(database, "r+b") as file:
            file.seek((pages[table] - 1) * 1024 if table else 0)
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


def empty_beside_its_log(database):
    execute("UPDATE jobs SET priority = 1")(database)
    os.truncate(database, 0)


def contents(database):
    log = Path(f"{database}-wal")
    return database.read_bytes(), log.read_bytes() if log.exists() else b""


@pytest.mark.parametrize(
    "damage, words",
    [
        (overwrite(None), "not a database"),
        (overwrite("attempts"), "damaged|malformed"),
        (lambda database: os.truncate(database, 8192), "damaged|malformed"),
        (execute("PRAGMA user_version = 99"), "newer gpu-lease"),
        (execute("PRAGMA application_id = 1"), "another program"),
        (execute("UPDATE jobs SET leftovers = 'what'"), "damaged leftovers"),
        (empty_beside_its_log, "empty or missing"),
    ],
)
@pytest.mark.parametrize("rebooted", [False, True])
def test_a_damaged_or_newer_database_is_refused_and_left_untouched(
    make_server, damage, words, rebooted
):
    server = make_server(start=False)
    server.start()
    server.submit("--hold", "--array", "1-50", "true")
    server.stop()
    if rebooted:
        server.forget_boot()
    database = server.state / "private/state.db"
    for leftover in ("-wal", "-shm"):
        Path(f"{database}{leftover}").unlink(missing_ok=True)
    damage(database)
    for file in database.parent.iterdir():
        os.chown(file, database.stat().st_uid, -1)
    before = contents(database)
    result = server.sandbox.call(server.daemon_command(), user=server.daemon_user)
    assert result.returncode == 125 and str(server.state) in result.stderr
    assert any(word in result.stderr for word in words.split("|"))
    after = contents(database)
    # The log is padded with zeros, which SQLite does not read as changes.
    assert (after[0], after[1].rstrip(b"\0")) == (before[0], before[1].rstrip(b"\0"))


def test_a_new_database_waits_for_the_jobs_of_the_old_one(make_server, sandbox, test_cgroup):
    server = make_server(root=True)
    server.submit_line(f"echo $$ > pid; echo $PPID > supervisor; {until_file('release')}")
    sandbox.read_pid("pid")
    sandbox.read_pid("supervisor")
    server.stop()
    server.state.rename(server.state.with_name("aside"))
    for _ in range(2):
        result = sandbox.call(server.daemon_command())
        assert result.returncode == 125 and "jobs still run" in result.stderr
    assert job_cgroups(test_cgroup) == ["job-1"]
    sandbox.call(["sh", "-c", result.stderr.split("'")[-2]])
    wait_until(lambda: "populated 0" in (test_cgroup / "cgroup.events").read_text())
    server.start()
    assert server.gpu_states() == ["free", "free"]


def test_a_backup_of_a_running_daemon_restores(plain_server, sandbox):
    database = plain_server.state / "private/state.db"
    kept = plain_server.submit("--hold", "true")
    backup = "import sqlite3, sys; sqlite3.connect(sys.argv[1]).backup(sqlite3.connect('backup'))"
    assert sandbox.call([PYTHON, "-c", backup, database]).returncode == 0
    plain_server.submit("--hold", "true")
    plain_server.crash()
    for leftover in ("-wal", "-shm"):
        Path(f"{database}{leftover}").unlink()
    shutil.copyfile(sandbox.folder / "backup", database)
    plain_server.start()
    assert [job["id"] for job in plain_server.status()["jobs"]] == [kept]
