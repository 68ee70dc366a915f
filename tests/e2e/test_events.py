import json
import signal

from harness import Wire


def follow(server, *flags):
    reader = server.spawn("events", *flags)
    if flags:
        assert json.loads(reader.stdout.readline())["event"] == "gpus"
    return reader


def read_until(reader, wanted):
    events = []
    while not events or not wanted(events[-1]):
        events.append(json.loads(reader.stdout.readline()))
    return events


def has_ended(job):
    return (
        lambda event: event["event"] == "job"
        and event["job"]["id"] == job
        and (event["job"]["ended_at"])
    )


def test_each_change_of_a_job_is_told_once_and_in_order(server):
    reader = follow(server, "--json")
    job = server.submit_line("exit 3")
    events = read_until(reader, has_ended(job))
    jobs = [event["job"] for event in events if event["event"] == "job"]
    assert [job["state"] for job in jobs] == ["queued", "running", "failed"]
    assert jobs[-1]["exit_code"] == 3
    assert {one["user"] for one in jobs} == {server.show(job)["user"]}


def test_a_change_of_the_cards_is_told(plain_server):
    reader = follow(plain_server, "--json")
    plain_server.machine.change(1, utilization=73)
    events = read_until(reader, lambda event: event["gpus"][1]["utilization"] == 73)
    assert events[-1]["gpus"][1]["state"] == "free"


def test_the_stream_goes_on_after_a_restart_and_says_that_it_missed_some(plain_server):
    reader = follow(plain_server, "--json")
    plain_server.crash()
    plain_server.start()
    read_until(reader, lambda event: event["event"] == "missed")
    job = plain_server.submit_line("true")
    assert read_until(reader, has_ended(job))[-1]["job"]["state"] == "succeeded"


def test_a_stopped_reader_holds_up_nobody_and_is_told_what_it_missed(plain_server):
    reader = follow(plain_server, "--json")
    reader.send_signal(signal.SIGSTOP)
    sweep = plain_server.submit("--array", "1-400", "--", "true", "x" * 500)
    assert plain_server.wait(sweep) == 0
    reader.send_signal(signal.SIGCONT)
    assert len(read_until(reader, lambda event: event["event"] == "missed")) < 800


def test_one_user_may_follow_only_so_many_streams(plain_server):
    wires = [Wire(plain_server.socket) for _ in range(65)]
    answers = [wire.ask({"action": "events"}) for wire in wires]
    assert [answer["ok"] for answer in answers] == [True] * 64 + [False]
    assert answers[-1]["code"] == "limit"
    for wire in wires:
        wire.close()
