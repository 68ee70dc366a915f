"""Reads what a campaign leaves behind: the jobs' own record, and the daemon's history."""

import re
from dataclasses import dataclass, field


@dataclass
class Stay:
    """One attempt of a job, as the job itself logged it."""

    job: int
    supervisor: int
    uuids: list
    processors: list  # Those that it has booked.
    seconds_left: int  # Of its time limit, when it began.
    events: list = field(default_factory=list)
    times: list = field(default_factory=list)


@dataclass
class Entry:
    """One job, as the daemon's history has it."""

    state: str
    uuids: list  # Only of a booking.
    earlier: list = field(default_factory=list)  # The states of the attempts before its last.

    @property
    def attempts(self):
        return len(self.earlier) + 1


def names_in(text):
    return [] if text == "-" else text.split(",")


def read_record(path):
    """Each attempt's stay, by tag and attempt."""
    stays = {}
    for line in path.read_text().splitlines():
        event, tag, supervisor, attempt, job, uuids, processors, left, moment = line.split()
        stay = stays.setdefault(
            (tag, int(attempt)),
            Stay(int(job), int(supervisor), names_in(uuids), names_in(processors), int(left)),
        )
        stay.events.append(event)
        stay.times.append(int(moment))
    return stays


def read_history(server):
    """Each job's entry, by id."""
    jobs = "SELECT id, state, CASE kind WHEN 'reservation' THEN gpus ELSE '' END FROM jobs"
    history = {
        job: Entry(state, re.findall(r"GPU-[-0-9a-f]+", gpus))
        for job, state, gpus in server.query(jobs)
    }
    for job, state in server.query("SELECT job, state FROM attempts ORDER BY job, number"):
        history[job].earlier.append(state)
    return history
