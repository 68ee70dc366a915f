"""Judges a campaign by the jobs' own record, and by what their users were told."""

from campaign import outcome_checks, resource_checks


def find_violations(stays, workload, history, faults):
    states = {job: entry.state for job, entry in history.items()}
    return [
        *resource_checks.overlaps(stays),
        *resource_checks.starts_on_held_memory(stays, faults.late_memory),
        *resource_checks.overbooked_ram(stays, workload.requests, workload.host_ram_mib),
        *resource_checks.wrong_grants(stays, workload),
        *resource_checks.broken_bookings(stays, workload, history),
        *outcome_checks.repeats(stays, workload),
        *outcome_checks.unexplained_attempts(stays, workload, history),
        *outcome_checks.losses(stays, workload, states, faults.counts["supervisors killed"]),
        *outcome_checks.misreports(stays, workload, states, faults.killed),
        *outcome_checks.unfinished(stays, workload, history, faults.killed),
    ]
