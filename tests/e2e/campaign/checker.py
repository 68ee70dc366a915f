"""Judges a campaign by the jobs' own record, and by what their users were told."""

from collections import defaultdict
from dataclasses import dataclass, field


@dataclass
class Stay:
    job: int
    uuids: list
    events: list = field(default_factory=list)
    times: list = field(default_factory=list)


def read_record(path):
    """Each attempt's stay, by tag and attempt."""
    stays = {}
    for line in path.read_text().splitlines():
        event, tag, attempt, job, uuids, moment = line.split()
        stay = stays.setdefault((tag, int(attempt)), Stay(int(job), uuids.split(",")))
        stay.events.append(event)
        stay.times.append(int(moment))
    return stays


def overlaps(stays):
    by_card = defaultdict(list)
    for name, stay in stays.items():
        if "clashes" in stay.events:
            yield f"overlap: {name} found its card in use"
        if "shut-out" in stay.events:
            yield f"shut out: {name} could not open its card"
        for uuid in stay.uuids:
            by_card[uuid].append((stay.times[0], stay.times[-1], name))
    for uuid, spans in by_card.items():
        spans.sort()
        for (_, end, earlier), (start, _, later) in zip(spans, spans[1:]):
            if start < end:
                yield f"overlap: {earlier} and {later} on {uuid}"


def repeats(stays, acknowledged):
    tags = {job: tag for tag, (job, _) in acknowledged.items()}
    if len(tags) < len(acknowledged):
        yield "id reused: by two acknowledged jobs"
    for (tag, attempt), stay in stays.items():
        job, attempts = acknowledged.get(tag, (stay.job, 1))
        if stay.events.count("begins") > 1 or attempt > attempts or stay.job != job:
            yield f"run twice: {tag}, as job {stay.job}"
        if tags.setdefault(stay.job, tag) != tag:
            yield f"id reused: {stay.job}, by {tag} and {tags[stay.job]}"


def losses(stays, workload, states, supervisors_killed):
    ran = {tag for tag, _ in stays}
    ended = {tag for (tag, _), stay in stays.items() if "ends" in stay.events}
    for tag, status in workload.runs.items():
        if status == 0 and tag not in ran:
            yield f"lost: {tag} exited with 0 and never ran"
    for tag, (job, _) in workload.acknowledged.items():
        state = states.get(job)
        # A job whose supervisor is killed may not get to run, and is then reported as lost.
        if state is None or (tag not in ran and tag not in workload.excused and state != "lost"):
            yield f"lost: {tag}, job {job}, which is {state}"
        elif state == "succeeded" and tag not in ended:
            yield f"lost: {tag}, job {job}, is said to have succeeded and never ended"
    reported = [job for job, _ in workload.acknowledged.values() if states.get(job) == "lost"]
    if len(reported) > supervisors_killed:
        yield f"lost: {len(reported)} jobs, though {supervisors_killed} supervisors were killed"


def find_violations(stays, workload, states, supervisors_killed):
    return [
        *overlaps(stays),
        *repeats(stays, workload.acknowledged),
        *losses(stays, workload, states, supervisors_killed),
    ]
