"""Judges a campaign by the jobs' own record, and by what their users were told."""

from collections import defaultdict
from dataclasses import dataclass, field

from campaign.workload import AWAY_OR_BUSY

EXIT_STATUS = {"succeeds": 0, "detaches": 0, "fails": 3, "orphans": 3}


@dataclass
class Stay:
    job: int
    supervisor: int
    uuids: list
    events: list = field(default_factory=list)
    times: list = field(default_factory=list)


def read_record(path):
    """Each attempt's stay, by tag and attempt."""
    stays = {}
    for line in path.read_text().splitlines():
        event, tag, supervisor, attempt, job, uuids, moment = line.split()
        stay = stays.setdefault(
            (tag, int(attempt)), Stay(int(job), int(supervisor), uuids.split(","))
        )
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
        if "trespasses" in stay.events:
            yield f"unfenced: {name} could open another card"
        for uuid in stay.uuids:
            by_card[uuid].append((stay.times[0], stay.times[-1], name))
    for uuid, spans in by_card.items():
        spans.sort()
        for (_, end, earlier), (start, _, later) in zip(spans, spans[1:]):
            if start < end:
                yield f"overlap: {earlier} and {later} on {uuid}"


def starts_on_held_memory(stays, late_memory):
    """A job whose predecessor ended while the GPU's memory was held must have waited for it."""
    for uuid, began, ended in late_memory:
        inside = [
            name
            for name, one in stays.items()
            if began < one.times[0] < ended and uuid in one.uuids
        ]
        # One of them may have been granted before the memory appeared.
        if len(inside) > 1:
            yield f"overlap: {inside} started on {uuid} while its memory was held"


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


def misreports(stays, workload, states, killed):
    """A job that nothing disturbed must be said to have ended as it did."""
    disturbed = workload.excused | {
        tag for (tag, _), stay in stays.items() if stay.supervisor in killed
    }
    for tag, status in workload.runs.items():
        if tag in disturbed:
            continue
        stay = stays.get((tag, 1))
        if status not in ([EXIT_STATUS[workload.manners[tag]]] if stay else AWAY_OR_BUSY):
            yield f"misreported: {tag} exited with {status}, after {stay}"
        if status == 0 and stay and "ends" not in stay.events:
            yield f"cut short: {tag}"
    for tag, (job, attempts) in workload.acknowledged.items():
        if tag in disturbed or (tag, 1) not in stays:
            continue
        succeeds = EXIT_STATUS[workload.manners[tag]] == 0
        if succeeds and (tag, 2) in stays:
            yield f"run twice: {tag}, job {job}, after it had succeeded"
        if not succeeds and (tag, attempts) not in stays and states.get(job) == "lost":
            continue  # The supervisor of its last attempt was killed first, which losses() counts.
        if not succeeds and (tag, attempts) not in stays:
            yield f"lost: the retry of {tag}, job {job}"
        if states.get(job) != ("succeeded" if succeeds else "failed"):
            yield f"misreported: {tag}, job {job}, is {states.get(job)} after {stays[tag, 1]}"


def find_violations(stays, workload, states, faults):
    return [
        *overlaps(stays),
        *starts_on_held_memory(stays, faults.late_memory),
        *repeats(stays, workload.acknowledged),
        *losses(stays, workload, states, faults.counts["supervisors killed"]),
        *misreports(stays, workload, states, faults.killed),
    ]
