"""Checks that each job ran as often as it should, and is said to have ended as it did."""

from collections import Counter

from campaign.client import AWAY_OR_BUSY

EXIT_STATUS = {"succeeds": 0, "detaches": 0, "fails": 3, "orphans": 3}


def repeats(stays, workload):
    tags = {job: tag for tag, job in workload.acknowledged.items()}
    if len(tags) < len(workload.acknowledged) or tags.keys() & workload.bookings.keys():
        yield "id reused: by two acknowledged jobs"
    for (tag, attempt), stay in stays.items():
        request = workload.requests[tag]
        too_many = not request.preemptible and attempt > 1 + request.retries + request.requeues
        job = workload.acknowledged.get(tag, stay.job)
        if stay.events.count("begins") > 1 or too_many or stay.job != job:
            yield f"run twice: {tag}, as job {stay.job}"
        if tags.setdefault(stay.job, tag) != tag:
            yield f"id reused: {stay.job}, by {tag} and {tags[stay.job]}"


def unexplained_attempts(stays, workload, history):
    """Only a preemption, or a requeue or retry that the job had left, brings another attempt."""
    for (tag, attempt), stay in stays.items():
        if stay.job in history and attempt > history[stay.job].attempts:
            yield f"run twice: {tag}, job {stay.job}, whose attempt {attempt} is not in the history"
    for tag, job in workload.acknowledged.items():
        if job not in history or not history[job].earlier:
            continue
        request, ends = workload.requests[tag], Counter(history[job].earlier)
        if (
            ends["succeeded"]
            or (ends["cancelled"] and not request.preemptible)
            or ends["timed_out"] > request.requeues
            or ends["failed"] + ends["lost"] > request.retries
        ):
            yield f"run twice: {tag}, job {job}, after {history[job].earlier}, with {request}"


def losses(stays, workload, states, supervisors_killed):
    ran = {tag for tag, _ in stays}
    ended = {tag for (tag, _), stay in stays.items() if "ends" in stay.events}
    for tag, status in workload.runs.items():
        if status == 0 and tag not in ran:
            yield f"lost: {tag} exited with 0 and never ran"
    for tag, job in workload.acknowledged.items():
        state = states.get(job)
        # A job whose supervisor is killed may not get to run, and is then reported as lost.
        # On a busy machine, a short limit may come before a job's first line in every attempt.
        cut_off = state == "lost" or (state == "timed_out" and workload.requests[tag].requeues)
        if state is None or (tag not in ran and tag not in workload.excused and not cut_off):
            yield f"lost: {tag}, job {job}, which is {state}"
        elif state == "succeeded" and tag not in ended:
            yield f"lost: {tag}, job {job}, is said to have succeeded and never ended"
    reported = [job for job in workload.acknowledged.values() if states.get(job) == "lost"]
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
        if status not in ([EXIT_STATUS[workload.requests[tag].manner]] if stay else AWAY_OR_BUSY):
            yield f"misreported: {tag} exited with {status}, after {stay}"
        if status == 0 and stay and "ends" not in stay.events:
            yield f"cut short: {tag}"
    for tag, job in workload.acknowledged.items():
        request = workload.requests[tag]
        if tag in disturbed or (tag, 1) not in stays or request.resumes:
            continue
        succeeds, attempts = EXIT_STATUS[request.manner] == 0, request.retries + 1
        if succeeds and (tag, 2) in stays:
            yield f"run twice: {tag}, job {job}, after it had succeeded"
        if not succeeds and (tag, attempts) not in stays and states.get(job) == "lost":
            continue  # The supervisor of its last attempt was killed first, which losses() counts.
        if not succeeds and (tag, attempts) not in stays:
            yield f"lost: the retry of {tag}, job {job}"
        if states.get(job) != ("succeeded" if succeeds else "failed"):
            yield f"misreported: {tag}, job {job}, is {states.get(job)} after {stays[tag, 1]}"


def unfinished(stays, workload, history, killed):
    """A job that resumes is run again until it ends by itself, or has used up its requeues."""
    for tag, job in workload.acknowledged.items():
        request, entry = workload.requests[tag], history.get(job)
        if not request.resumes or entry is None or tag in workload.excused:
            continue
        last = stays.get((tag, entry.attempts))
        if entry.state == "succeeded":
            is_due = last and "ends" in last.events
        elif entry.state == "timed_out":
            is_due = request.requeues and entry.attempts == request.requeues + 1
        else:
            # losses() counts these against the supervisors that were killed.
            is_due = entry.state == "lost" and (last is None or last.supervisor in killed)
        if not is_due:
            yield f"not resumed: {tag}, job {job}, is {entry} after {last}, with {request}"
