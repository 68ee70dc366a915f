"""Agents that share one account."""

import json


def test_an_agent_kills_its_own_jobs_alone_and_that_is_on_record(server):
    one, two = ({"GPU_LEASE_AGENT": name} for name in ("one", "two"))
    first = server.submit("sleep", 600, env=one)
    sweep = server.submit("--hold", "--array", "1-2", "true", env=one)
    theirs = server.submit("--hold", "true", env=two)
    persons = server.submit("--hold", "true")

    refused = server.call("kill", "--agent", "one", theirs, persons)
    assert refused.returncode == 1 and refused.stderr.count("leave it alone") == 2
    assert server.call("kill", "--agent", "").returncode == 2
    server.output("kill", "--agent", "one", env=one)
    assert server.wait(first, sweep) == 143
    assert [job["id"] for job in server.status()["jobs"]] == [theirs, persons]
    assert "no active jobs" in server.output("kill", "--mine", "--agent", "one")

    server.output("kill", theirs, env=one)
    reason = "its owner killed it through the agent 'one'"
    for agent, jobs in (("one", {first, sweep + 1, sweep + 2}), ("two", {theirs})):
        ended = json.loads(server.output("history", "--agent", agent, "--json"))["jobs"]
        assert {job["id"]: job["reason"] for job in ended} == dict.fromkeys(jobs, reason)
    assert f"kills job {theirs} through the agent 'one'" in server.log.read_text()
    assert server.show(server.output("rerun", "-q", theirs, env=one))["agent"] == "one"
