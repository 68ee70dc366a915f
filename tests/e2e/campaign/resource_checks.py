"""Checks who had which GPUs, processors and memory, and when."""

from bisect import bisect_left
from collections import defaultdict


def spans_by_resource(stays):
    """For each GPU and booked processor: from when until when each attempt had it, in order."""
    spans = defaultdict(list)
    for name, stay in stays.items():
        for resource in stay.uuids + stay.processors:
            spans[resource].append((stay.times[0], stay.times[-1], name))
    return {resource: sorted(own) for resource, own in spans.items()}


def overlaps(stays):
    for name, stay in stays.items():
        if "clashes" in stay.events:
            yield f"overlap: {name} found one of {stay.uuids + stay.processors} in use"
        if "shut-out" in stay.events:
            yield f"shut out: {name} could not open its GPU"
        if "trespasses" in stay.events:
            yield f"unfenced: {name} could open another GPU"
    for resource, spans in spans_by_resource(stays).items():
        for (_, end, earlier), (start, _, later) in zip(spans, spans[1:]):
            if start < end:
                yield f"overlap: {earlier} and {later} on {resource}"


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


def overbooked_ram(stays, requests, host_ram_mib):
    booked = [
        (stay.times[0], stay.times[-1], requests[tag].ram_mib, tag)
        for (tag, _), stay in stays.items()
        if requests[tag].ram_mib
    ]
    running = []
    for one in sorted(booked):
        running = [other for other in running if other[1] > one[0]] + [one]
        if sum(mib for _, _, mib, _ in running) > host_ram_mib:
            yield f"overbooked: {[tag for *_, tag in running]} had more memory than the host"


def fits(stay, request):
    if (len(stay.uuids), len(stay.processors)) != (request.gpus, request.cpus):
        return False
    # The start may have stalled, and the limits that the workload uses are five minutes apart.
    limit = request.limit_ms / 1000
    return stay.seconds_left <= limit + 1 and (request.booking or stay.seconds_left > limit - 120)


def wrong_grants(stays, workload):
    """A job runs with what it asked for, or with what an acknowledged update changed that to."""
    for (tag, attempt), stay in stays.items():
        request = workload.requests[tag]
        if not fits(stay, request) and not fits(stay, workload.maybe_updated.get(tag, request)):
            what = "update lost" if tag in workload.updated else "wrong grant"
            yield f"{what}: attempt {attempt} of {tag} was {stay}, and not {request}"


def broken_bookings(stays, workload, history):
    """From its first job's start until its end, a booking's GPUs are for its own jobs alone."""
    spans = spans_by_resource(stays)
    inside = defaultdict(dict)
    for name, stay in stays.items():
        inside[workload.requests[name[0]].booking][name] = stay
    for job, booking in workload.bookings.items():
        if job not in history:
            yield f"lost: booking {job}"
            continue
        own, uuids = inside[job], history[job].uuids
        if not own:
            continue
        if len(uuids) != booking.gpus:
            yield f"wrong grant: booking {job} of {booking.gpus} GPUs had {uuids}"
        for name, stay in own.items():
            if not set(stay.uuids) <= set(uuids) or stay.times[0] < booking.begin:
                yield f"outside its booking: {name} was {stay}, in {job}, {booking} on {uuids}"
        begin = min(stay.times[0] for stay in own.values())
        end = max(booking.end, *(stay.times[-1] for stay in own.values()))
        for uuid in uuids:
            on_gpu = spans.get(uuid, [])
            first, last = bisect_left(on_gpu, (begin,)), bisect_left(on_gpu, (end,))
            for _, until, name in on_gpu[max(first - 1, 0) : last]:
                if until >= begin and name not in own:
                    yield f"intruder: {name} ran on {uuid} during booking {job}"
