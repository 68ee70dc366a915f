"""Records this release's fixtures. As root, once for each release: scripts/test THIS_FILE"""

import gzip
import json

from test_formats import ANY, FIXTURES, TOMORROW, exchanges, ordinary_user, stopped  # noqa: F401

YEAR_2200 = 7258118400
# What depends on the machine or the moment, and sentences, which may be reworded.
OF_THE_MACHINE = {"path", "stdout_path", "stderr_path", "release", "simulation", "files"}
OF_THE_MACHINE |= {"cores", "host"}
OF_THE_MOMENT = {"submitted_at", "started_at", "ended_at", "expected_start", "port", "mark"}
OF_THE_MOMENT |= {"begin_at", "now", "from", "to", "until", "for_a_day", "lanes", "deadline"}
MEASURED = {"idle_s", "peak_memory_mib", "mean_utilization", "expected_start_is", "driver_slow"}
SENTENCES = {
    "error",
    "reason",
    "remarks",
    "warnings",
    "findings",
    "stale_reason",
    "trouble",
    "notes",
}
# A job has these only if it happened to be running when the host was read.
BY_CHANCE = {"cpu_time_s", "cpus_used", "peak_cpus_used", "ram_used_mib", "peak_ram_mib"}
LOOSE = OF_THE_MACHINE | OF_THE_MOMENT | MEASURED | SENTENCES


def loosened(value, names):
    if isinstance(value, dict):
        loose = names - {"error"} if value.get("error") is None else names
        # What was measured is exact only when it is read back from the stored database.
        dropped = BY_CHANCE if MEASURED <= names else set()
        kept = {key: one for key, one in value.items() if key not in dropped}
        return {key: ANY if key in loose else loosened(one, names) for key, one in kept.items()}
    return [loosened(one, names) for one in value] if isinstance(value, list) else value


def submit(line, **fields):
    surroundings = {"directory": "/", "environment": ["PATH=/usr/bin:/bin", "KEPT=yes"]}
    return {"action": "submit", "arguments": ["sh", "-c", line], **surroundings, **fields}


def about(action, *jobs, **fields):
    return {"action": action, "jobs": list(jobs), **fields}


def wait(job, **fields):
    return {"action": "wait", "job": job, **fields}


BATCH_SCRIPT = {"batch": True, "batch_script": "#!/bin/sh\ntrue\n", "output": "/dev/null"}
REQUESTS = [
    {"action": "machine", "version": 1},
    {"action": "overview"},
    submit("true", name="plain", count=2, agent="claude", key="once", time_limit_s=3600),
    wait(1),
    submit("true", key="once"),
    submit("exit 3", name='naïve "name"', retries=1, memory_bytes=2**30),
    wait(2),
    submit("true", after=[2]),
    wait(3),
    submit("sleep 600", time_limit_s=1),
    wait(4),
    submit("test %{task.index} -lt 2", array="0-1", max_parallel=1),
    wait(5),
    submit('test "$KEPT" = yes', held=True, key="held", after=[1], after_any=[2], umask=0o077),
    submit("true", begin_at=YEAR_2200, share=True, memory_bytes=2**33, time_limit_s=60),
    about("extend", 9, by_s=60),
    about("priority", 9, priority=5),
    about("promote", 9),
    {"action": "show", "job": 9},
    {"action": "reserve", "count": 1, "time_limit_s": 600},
    wait(10, until_started=True),
    about("kill", 10),
    wait(10),
    {"action": "rerun", "job": 1},
    wait(11),
    submit("true", count=0, cpus=1, ram_bytes=2**26, grace_s=5),
    wait(12),
    submit("sleep 600", time_limit_s=1, requeue=1),
    wait(13),
    submit("true", preemptible=True, held=True),
    about("update", 14, count=2, time_limit_s=120, name="filler"),
    {"action": "show", "job": 14, "full": True},
    submit("true", after_failure=[2]),
    wait(15),
    submit(
        "",
        arguments=["lines"],
        shell=True,
        commands=["true", "exit 4"],
        file="lines",
        max_parallel=1,
    ),
    wait(16),
    {"action": "rerun_failed", "job": 16, "environment": ["PATH=/usr/bin:/bin"]},
    wait(16),
    submit("", arguments=["job.sh"], **BATCH_SCRIPT),
    wait(19),
    {"action": "reserve", "count": 1, "time_limit_s": 600, "begin_at": TOMORROW},
    submit("true", reservation="20", time_limit_s=60),
    {"action": "calendar"},
    about("kill", 20),
    wait(21),
    {"action": "search", "text": "filler"},
    {"action": "history", "text": "exit 4", "folded": True},
    {"action": "gpu_use", "job": 3},
    about("requeue", 14),
    about("signal", 14, signal=10, target="all"),
    {"action": "history", "states": ["failed", "timed_out"], "limit": 10},
    {"action": "drain", "gpus": ["1"], "reason": "a new fan"},
    {"action": "reload"},
    {"action": "plan"},
    {"action": "past"},
    {"action": "doctor"},
    {"action": "show", "job": 999},
    {"action": "no such action"},
    {"action": "status", "version": 1_000_000},
    {"action": "lease", "count": 3},
    {"action": "lease", "count": 1, "wait": True},
    {"action": "status"},
    {"action": "lease", "ids": [1]},
]
# A supervisor outlives an upgrade, so it says these to a later daemon.
SUPERVISOR = [
    {"action": "run", "count": 2, "command": "train", "time_limit_s": 600, "leftovers": "stop"},
    "the daemon is replaced",
    {"action": "resume", "job": 1, "started": False},
    "the command ends",
    {"action": "finish", "job": 1, "exit_code": 3, "tree_empty": True},
    wait(1),
    {"action": "reserve", "count": 2, "time_limit_s": 600},
    wait(2, until_started=True),
    {"action": "run", "count": 1, "command": "next", "wait": True},
    {"action": "withdraw", "reason": "interrupted"},
    "the command ends",
    wait(3),
    {"action": "events"},
]
ENDED = [
    {"action": "history", "limit": 100},
    *({"action": "show", "job": job, "full": True} for job in (12, 13, 18, 19)),
    *({"action": "usage", "since": 0, "by": by} for by in ("user", "agent", "gpu")),
]
QUEUED = [
    {"action": "overview"},
    submit("false", key="once"),
    submit("false", key="held"),
]


def record(server, requests, loose, path):
    with path.open("a") as lines:
        for reply, request in zip(exchanges(server, requests), requests):
            exchange = {"request": request, "reply": loosened(reply, loose)}
            print(json.dumps(exchange, ensure_ascii=False), file=lines)


def folder_for(server):
    folder = FIXTURES / server.output("--version").split()[-1]
    folder.mkdir(exist_ok=True)
    return folder


def test_record_a_supervisor(stopped):  # noqa: F811
    path = folder_for(stopped) / "supervisor.jsonl"
    path.touch(exist_ok=False)
    stopped.start()
    record(stopped, SUPERVISOR, LOOSE | {"waits"}, path)


def test_record_requests_and_their_database(stopped):  # noqa: F811
    folder = folder_for(stopped)
    (folder / "requests.jsonl").touch(exist_ok=False)
    stopped.start()
    record(stopped, REQUESTS, LOOSE | {"waits"}, folder / "requests.jsonl")
    assert stopped.wait(22) == 0
    assert stopped.stop() == 0
    stopped.forget_boot()
    (folder / "state.db.gz").write_bytes(gzip.compress(stopped.database.read_bytes(), mtime=0))
    stopped.start()
    stored = folder / "stored.jsonl"
    record(stopped, ENDED, OF_THE_MACHINE, stored)
    record(stopped, QUEUED, LOOSE, stored)
    record(stopped, [about("hold", 8, release=True)], LOOSE | {"state"}, stored)
    record(stopped, [wait(8)], LOOSE, stored)
