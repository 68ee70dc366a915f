"""Counts how often each feature was really used, going by the jobs' own record."""


def tally(stays, workload):
    def asked(tag):
        return workload.requests[tag]

    ran = {tag for tag, _ in stays}
    # A job that ignores SIGTERM is killed, and so logs nothing after its start.
    resumed = [
        tag
        for (tag, attempt), stay in stays.items()
        if "ends" not in stay.events and (tag, attempt + 1) in stays
    ]
    return {
        "preemptions": sum(asked(tag).preemptible for tag in resumed),
        "requeues": sum(asked(tag).requeues > 0 for tag in resumed),
        "bookings that began": len({asked(tag).booking for tag in ran} - {0}),
        "jobs in bookings": sum(asked(tag).booking > 0 for tag in ran),
        "updated jobs": len(workload.updated & ran),
        "updated jobs that waited through a kill": len(workload.updated_before_a_kill & ran),
        "jobs with booked processors": len({tag for (tag, _), s in stays.items() if s.processors}),
        "jobs with booked memory": sum(asked(tag).ram_mib > 0 for tag in ran),
        "jobs with no GPU": len({tag for (tag, _), stay in stays.items() if not stay.uuids}),
    }
