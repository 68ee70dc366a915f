"""The campaign's checker on made-up evidence, to show that its checks can fail."""

from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import pytest
from campaign.checker import find_violations
from campaign.evidence import Entry, Stay
from campaign.request import SHORT_LIMIT_MS, Request
from campaign.workload import Booking

BOOKING = 100


class Evidence:
    """What a small campaign leaves behind when nothing goes wrong."""

    def __init__(self):
        self.stays = {}
        self.history = {BOOKING: Entry("succeeded", ["GPU-c"])}
        self.faults = SimpleNamespace(late_memory=[], counts=Counter(), killed=set())
        self.workload = SimpleNamespace(
            host_ram_mib=1000,
            requests={},
            runs={},
            acknowledged={},
            bookings={BOOKING: Booking(gpus=1, begin=100, end=200)},
            excused=set(),
            updated={"updated"},
            maybe_updated={},
        )
        self.add_job("first", ["GPU-a"], [(0, 20)], ["cpu0"], ram_mib=400)
        self.add_job("second", ["GPU-b"], [(10, 40)], ["cpu1"], ram_mib=400)
        self.add_job("third", ["GPU-c"], [(30, 50)], ["cpu0"], ram_mib=400)
        self.add_job("updated", ["GPU-a", "GPU-b"], [(60, 70)])
        self.add_job("inside", ["GPU-c"], [(110, 120)], booking=BOOKING)
        self.add_job("later", ["GPU-c"], [(210, 220)])
        self.add_job("filler", ["GPU-d"], [(0, 10), (20, 30)], preemptible=True)
        self.entry("filler").earlier = ["cancelled"]
        self.add_job(
            "requeued", ["GPU-e"], [(0, 10), (20, 30)], requeues=1, limit_ms=SHORT_LIMIT_MS
        )
        self.entry("requeued").earlier = ["timed_out"]

    def add_job(self, tag, uuids, spans, processors=(), **asked):
        """Adds a job that had one attempt for each span of time, and succeeded in the last."""
        request = Request("succeeds", (0,), len(uuids), cpus=len(processors), **asked)
        job = len(self.workload.acknowledged) + 1
        self.workload.requests[tag] = request
        self.workload.acknowledged[tag] = job
        self.history[job] = Entry("succeeded", [])
        for attempt, span in enumerate(spans, 1):
            self.stays[tag, attempt] = Stay(
                job=job,
                supervisor=1000 + job,
                uuids=uuids,
                processors=list(processors),
                seconds_left=request.limit_ms // 1000,
                events=["begins", "ends"],
                times=list(span),
            )

    def entry(self, tag):
        return self.history[self.workload.acknowledged[tag]]

    def violations(self):
        return find_violations(self.stays, self.workload, self.history, self.faults)


@pytest.fixture
def evidence():
    return Evidence()


def assert_only_violation(evidence, beginning):
    found = evidence.violations()
    assert len(found) == 1 and found[0].startswith(beginning), found


def test_clean_evidence_has_no_violation(evidence):
    assert evidence.violations() == []


@pytest.mark.parametrize(
    "tag, change, violation",
    [
        ("second", {"processors": ["cpu2", "cpu3"]}, "wrong grant: attempt 1 of second"),
        ("second", {"processors": []}, "wrong grant: attempt 1 of second"),
        ("second", {"uuids": ["GPU-b", "GPU-f"]}, "wrong grant: attempt 1 of second"),
        ("second", {"seconds_left": 300}, "wrong grant: attempt 1 of second"),
        ("second", {"seconds_left": 1200}, "wrong grant: attempt 1 of second"),
        ("updated", {"uuids": ["GPU-a"]}, "update lost: attempt 1 of updated"),
        ("first", {"processors": ["cpu1"]}, "overlap: ('first', 1) and ('second', 1) on cpu1"),
        ("inside", {"uuids": ["GPU-f"]}, "outside its booking: ('inside', 1)"),
        ("inside", {"times": [90, 120]}, "outside its booking: ('inside', 1)"),
        ("later", {"times": [190, 220]}, "intruder: ('later', 1)"),
    ],
)
def test_a_job_that_had_the_wrong_resources_is_reported(evidence, tag, change, violation):
    evidence.stays[tag, 1] = replace(evidence.stays[tag, 1], **change)
    assert_only_violation(evidence, violation)


def test_memory_beyond_what_the_daemon_offers_is_reported(evidence):
    evidence.workload.host_ram_mib = 800
    assert evidence.violations() == []
    evidence.add_job("fourth", ["GPU-f"], [(15, 18)], ram_mib=1)
    assert_only_violation(evidence, "overbooked: ['first', 'second', 'fourth']")


def test_a_lost_booking_is_reported(evidence):
    del evidence.history[BOOKING]
    assert_only_violation(evidence, f"lost: booking {BOOKING}")


def test_a_booking_with_too_many_gpus_is_reported(evidence):
    evidence.history[BOOKING].uuids.append("GPU-f")
    assert_only_violation(evidence, f"wrong grant: booking {BOOKING}")


def test_an_attempt_that_the_history_lacks_is_reported(evidence):
    evidence.entry("filler").earlier = []
    assert_only_violation(evidence, "run twice: filler")


@pytest.mark.parametrize(
    "tag, end",
    [
        ("filler", "succeeded"),
        ("filler", "timed_out"),
        ("requeued", "cancelled"),
        ("requeued", "failed"),
    ],
)
def test_an_attempt_after_an_end_that_allows_none_is_reported(evidence, tag, end):
    evidence.entry(tag).earlier = [end]
    assert_only_violation(evidence, f"run twice: {tag}")


@pytest.mark.parametrize("tag", ["filler", "requeued"])
def test_a_job_that_was_not_resumed_is_reported(evidence, tag):
    del evidence.stays[tag, 2]
    entry = evidence.entry(tag)
    entry.state = entry.earlier.pop()
    assert_only_violation(evidence, f"not resumed: {tag}")


def test_a_success_whose_last_attempt_never_ended_is_reported(evidence):
    evidence.stays["filler", 2] = replace(
        evidence.stays["filler", 2], events=["begins"], times=[20]
    )
    assert_only_violation(evidence, "not resumed: filler")
