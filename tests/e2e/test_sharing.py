import pytest
from conftest import SHORT_GRACE
from harness import PATIENCE, is_alive, until_file, wait_until

SHARE = ["--share", "--memory", 20]


def sharer(server, name, *flags):
    job = server.launch(f"echo $$ > {name}; {until_file('release')}", "--share", *flags)
    job.on_card = server.sandbox.read_pid(name)
    return job


def use(server, *pairs):
    listed = [{"pid": job.on_card, "memory_mib": size} for job, size in pairs]
    server.machine.change(0, processes=listed)


def test_memory_is_booked_at_the_grant_and_sharers_are_packed(server, sandbox):
    jobs = [server.submit_line(until_file("release"), *SHARE) for _ in range(4)]
    assert [server.await_job(job, state="running")["gpus"] for job in jobs] == [[0]] * 4
    assert server.output("run", "gpuq", "ids", "--as=index") == "1\n"
    jobs += [server.submit_line(until_file("release"), *SHARE) for _ in range(6)]
    server.await_job(jobs[7], state="running")
    server.crash()
    server.start()
    assert [gpu["jobs"] for gpu in server.status()["gpus"]] == [jobs[:4], jobs[4:8]]
    assert "book 80 GB of GPU 1" in server.output("why", jobs[9])
    assert server.call("run", "true").returncode == 75
    sandbox.touch("release")
    assert server.wait(*jobs) == 0


@pytest.mark.parametrize(
    "own, expected",
    [
        ({}, "0.233 false true"),
        ({"XLA_CLIENT_MEM_FRACTION": "0.1", "TF_FORCE_GPU_ALLOW_GROWTH": "false"}, "false false"),
    ],
)
def test_frameworks_are_told_their_share(plain_server, own, expected):
    names = "$XLA_PYTHON_CLIENT_MEM_FRACTION $XLA_PYTHON_CLIENT_PREALLOCATE"
    line = f"echo {names} $TF_FORCE_GPU_ALLOW_GROWTH"
    assert plain_server.output("run", *SHARE, "sh", "-c", line, env=own) == expected + "\n"
    assert plain_server.result_of(line, *SHARE, env=own) == expected + "\n"
    assert plain_server.output("run", "sh", "-c", line) == "\n"


@pytest.mark.parametrize(
    "setting, expected",
    [
        ("", "0.233 -"),
        ("export XLA_CLIENT_MEM_FRACTION=0.1", "- 0.1"),
        ("export XLA_CLIENT_MEM_FRACTION=${XLA_CLIENT_MEM_FRACTION-0.9}", "- 0.233"),
        ("export XLA_PYTHON_CLIENT_MEM_FRACTION=0.1", "0.1 -"),
        ("export XLA_CLIENT_MEM_FRACTION=0.1 # Not XLA_PYTHON_CLIENT_MEM_FRACTION.", "- 0.1"),
    ],
)
def test_jax_never_finds_both_names_of_its_fraction(plain_server, sandbox, setting, expected):
    names = "${XLA_PYTHON_CLIENT_MEM_FRACTION--} ${XLA_CLIENT_MEM_FRACTION--}"
    (sandbox.folder / "show").write_text(f"echo {names}\n")
    line = f"{setting}\nsh show"
    (sandbox.folder / "train.sh").write_text(line)
    for command in (["sh", "-c", line], ["sh", "train.sh"]):
        assert plain_server.output("run", *SHARE, *command) == expected + "\n"
    assert plain_server.result_of("true && sh train.sh", *SHARE) == expected + "\n"


def test_an_enclosing_jobs_share_does_not_pass_for_the_users_own(plain_server):
    show = ["sh", "-c", "echo $XLA_PYTHON_CLIENT_MEM_FRACTION"]
    outer = ["run", "--share", "--memory", 60, "gpuq"]
    assert plain_server.output(*outer, "run", *SHARE, *show) == "0.233\n"
    assert plain_server.output(*outer, "run", *show) == "0.701\n"
    job = int(plain_server.output(*outer, "submit", "-q", *show))
    assert (plain_server.wait(job), plain_server.logs(job)) == (0, "\n")


def test_a_share_needs_a_size_within_any_enclosing_share(plain_server):
    refused = plain_server.call("run", "--share", "true")
    assert refused.returncode == 2 and "add --memory" in refused.stderr
    inner = plain_server.call("run", *SHARE, "gpuq", "run", "--share", "--memory", 30, "true")
    assert inner.returncode == 2 and "has booked 19,074 MiB" in inner.stderr


def test_a_job_past_its_booking_is_stopped_only_for_squeezing(make_either):
    server = make_either(gpus=1, config=SHORT_GRACE + '[share]\ngrace = "1s"\n')
    greedy, neighbour = sharer(server, "a", "--memory", 20), sharer(server, "b", "--memory", 40)
    use(server, (greedy, 30000), (neighbour, 1000))
    assert "uses 30,000 MiB of GPU 0, and booked 19,074 MiB" in greedy.stderr.readline()
    assert server.call("run", *SHARE, "true").returncode == 75
    assert server.output("run", "--share", "--memory", 10, "true") == ""
    assert server.show(greedy.job)["phase"] == "command"

    use(server, (greedy, 50000), (neighbour, 1000))
    assert "squeezes another job" in greedy.stderr.readline()
    wait_until(lambda: not is_alive(greedy.on_card))
    use(server, (neighbour, 1000))
    assert greedy.wait(PATIENCE) == 143
    assert "went on squeezing" in server.await_job(greedy.job, state="cancelled")["reason"]
    view = server.show(neighbour.job)
    assert (view["phase"], view["reason"], view["peak_memory_mib"]) == ("command", "", 1000)


def test_a_shared_card_with_an_intruder_takes_no_more_jobs(make_either, sandbox):
    server = make_either(gpus=1)
    tenant = sharer(server, "a", "--memory", 20)
    intruder = sandbox.spawn(["sleep", "600"])
    intruder.on_card = intruder.pid
    use(server, (tenant, 1000), (intruder, 10))
    assert "nobody booked" in server.call("run", *SHARE, "true").stderr
    use(server, (tenant, 1000))
    assert server.output("run", *SHARE, "true") == ""


def test_an_overrun_leaves_a_jobs_other_warnings_standing(make_server):
    config = SHORT_GRACE + '[idle]\nlimit = "1s"\ngrace = "1h"\n'
    server = make_server(gpus=1, config=config)
    job = sharer(server, "a", "--memory", 20)
    server.submit_line("true")
    server.machine.change(0, xids=[31])

    def warnings():
        reason = server.show(job.job)["reason"]
        return [words for words in ("Xid 31", "idle", "booked") if words in reason]

    wait_until(lambda: warnings() == ["Xid 31", "idle"])
    use(server, (job, 30000))
    wait_until(lambda: "booked" in warnings())
    assert warnings() == ["Xid 31", "idle", "booked"]
    use(server, (job, 1000))
    wait_until(lambda: "booked" not in warnings())
    assert warnings() == ["Xid 31", "idle"]
