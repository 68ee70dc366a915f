"""The dashboard's answer to "where is my job?"."""

import re

from browser import MARKUP
from harness import Wire, until_file, wait_until

WORK = until_file("release")


def row(job):
    return f".job[data-key='{job}']"


def await_rows(browser, *jobs, within="#jobs > ul"):
    def listed():
        return browser.each(f"{within} > .job", "Number(one.dataset.key)")

    wait_until(lambda: listed() == list(jobs), f"the rows {jobs}")


def search(browser, text):
    browser.press("/")
    browser.value("document.activeElement.select()")
    browser.press(text)


def test_a_job_behind_a_sweep_has_its_place_reason_and_start(plain_server, browser):
    rates = ",".join(f"{rate}e-6" for rate in range(1, 301))
    line = WORK + " # --lr %{param.lr}"
    sweep = plain_server.submit_line(line, "--param", f"lr={rates}", "--time", "1")
    mine = plain_server.submit_line("true", "--time", "1", "--name", "mine")
    browser.open(plain_server)
    await_rows(browser, sweep, mine)
    browser.see(
        "Place 299 in the queue, starts in about 6d 6h",
        "Behind 298 tasks of sweep 1",
        within=row(mine),
    )
    browser.see(
        "300 tasks: 2 running, 298 queued", "Next task: place 1 in the queue", within=row(sweep)
    )
    plain_server.output("kill", 4)
    browser.click(f"{row(sweep)} button")
    await_rows(browser, 2, 3, *range(5, 15), 4, within=".tasks")
    browser.see("--lr 4e-6", "lr=4e-6", "Place 1 in the queue", within=row(5))
    browser.click(".tasks .pager button:nth-child(3)")
    browser.refresh()
    await_rows(browser, 2, 3, *range(295, 302), 4, within=".tasks")


def test_search_finds_active_and_ended_jobs_and_is_kept_in_the_address(plain_server, browser):
    names = ("--name", "Grid-%{param.size}")
    plain_server.wait(plain_server.submit(*names, "--param", "size=small,large", "true"))
    plain_server.wait(plain_server.submit("--name", "Über", "false"))
    plain_server.submit(*names, "--param", "size=small,huge", "--hold", "true")
    plain_server.submit("--hold", "--agent", "helper", "echo", "100%", "a&b=c")
    browser.open(plain_server)
    await_rows(browser, 5, 8, 4, 1)
    for text, jobs in {
        "grid": (5, 1),
        " grid-SMALL  ": (6, 2),
        "size=large": (3,),
        "Über failed": (4,),
        "#7": (7,),
        "job 3": (3,),
        "held": (5, 8),
        "Sweep 1": (1,),
        "helper 100% a&b": (8,),
    }.items():
        search(browser, text)
        await_rows(browser, *jobs)
    browser.refresh()
    await_rows(browser, 8)
    assert browser.value("document.getElementById('search').value") == "helper 100% a&b"
    plain_server.output("release", 8)
    browser.see("Succeeded", within=row(8))
    search(browser, "nothing")
    browser.see("No job matches")
    browser.open(plain_server, "?q=" + "x" * 2000)
    browser.see("A search may have 1000 bytes")


def test_the_filter_by_user_is_kept_in_the_address(make_server, browser, alice, bob):
    server = make_server(root=True)
    for user in (alice, bob):
        server.wait(server.submit("true", user=user))
        server.submit("--hold", "true", user=user)
    browser.open(server)
    await_rows(browser, 2, 4, 3, 1)
    browser.click(f"#user option[value='{bob}']")
    await_rows(browser, 4, 3)
    assert browser.current_url.endswith(f"/?user={bob}")
    browser.refresh()
    await_rows(browser, 4, 3)
    assert browser.value("document.getElementById('user').value") == bob
    browser.open(server, f"?q={alice}")
    await_rows(browser, 2, 1)


def test_a_row_shows_what_status_shows(plain_server, browser):
    leftover = plain_server.submit_line(f"sh -c '({WORK}) &'; true")
    filler = plain_server.submit_line(
        WORK, "--preemptible", "--name", "named", "--cpus=1", "--ram=1GiB"
    )
    odd = plain_server.submit("--hold", "--name", "a\u202eb", "echo", MARKUP)
    browser.open(plain_server)
    browser.see("leftover processes keep the lease", within=row(leftover))
    browser.see(f"#{leftover}", "leftover processes", within=".holder")
    host = re.compile(r"Processors: .* in use, .*1 booked\. Host memory: .* in use, .*1 GiB booked")
    browser.see("named", "preemptible", WORK, host, within=row(filler))
    browser.see("a\\u202eb", "<img src=x", "Held", within=row(odd))
    browser.click(f"{row(odd)} a")
    browser.see("<img src=x", within="#details")
    assert (browser.count("img"), browser.title) == (0, "gpu-lease")


def test_a_job_opens_to_its_use_over_time_which_outlasts_it_and_a_restart(plain_server, browser):
    def use():
        with Wire(plain_server.socket) as wire:
            return wire.ask({"action": "gpu_use", "job": job})["gpus"]

    plain_server.machine.change(0, utilization=30)
    job = plain_server.submit_line(WORK, "--gpus", "2", "--name", "trainer")
    browser.open(plain_server)
    browser.click(f"{row(job)} a")
    browser.see("trainer", "GPU 0: last 30%", "GPU 1: last 0%", within="#details")
    plain_server.stop()
    process = {"pid": 1, "memory_mib": 20480}
    plain_server.machine.change(0, utilization=90, processes=[process])
    plain_server.start()
    browser.see("GPU 0: last 90%", "GPU 0: last 20 GiB", within="#details")
    plain_server.machine.change(0, processes=[])
    plain_server.sandbox.touch("release")
    plain_server.wait(job)
    plain_server.stop()
    plain_server.start()
    first = use()[0]
    assert (first["utilization"][0], first["utilization"][-1]) == (30, 90)
    assert 20480 in first["memory_mib"]
    browser.refresh()
    browser.see("Succeeded", "GPU 0: last 90%", within="#details")
    assert browser.texts("#details .scale") == ["0% 50% 100%", "0 GiB 10 GiB 20 GiB"]
    browser.back()
    wait_until(lambda: browser.count("dialog[open]") == 0)
    browser.open(plain_server, "?job=999")
    browser.see("no job 999", within="#details")


def test_it_works_by_keyboard(plain_server, browser):
    def focused():
        return browser.value("document.activeElement.id || document.activeElement.innerText")

    def tab_to(text):
        wait_until(lambda: browser.press("TAB") or focused() == text, f"the focus on {text}")

    sweep = plain_server.submit_line(WORK, "--array", "1-30", "--time", "1", "--name", "grid")
    browser.open(plain_server)
    wait_until(lambda: browser.count(".block.planned") == 2)
    tab_to("timeline")
    browser.press("ARROW_RIGHT")
    browser.see("GPU 0: #", "has run since", within="#caption")
    browser.press("ARROW_DOWN", "ARROW_RIGHT")
    browser.see("GPU 1: 14 tasks of sweep 1", within="#caption")
    browser.press("ENTER")
    browser.see("Sweep 1", "30 tasks", within="dialog")
    browser.press("ESCAPE")
    wait_until(lambda: focused() == "timeline" and "job" not in browser.current_url)
    browser.press("/", "grid", "ENTER")
    assert browser.current_url.endswith("?q=grid")
    tab_to("Show its tasks")
    browser.press("SPACE")
    browser.see("1 to 10 of 28", within=row(sweep))
    tab_to("Next")
    browser.press("ENTER")
    browser.see("11 to 20 of 28", within=row(sweep))
    assert focused() == "Next"
    tab_to("#14")
    browser.press("ENTER")
    browser.see("Job 14", "Place 11 in the queue", within="dialog")
    browser.press("ENTER")
    wait_until(lambda: focused() == "#14")


def test_the_focus_stays_near_when_the_job_that_was_opened_has_gone(plain_server, browser):
    plain_server.submit_line(WORK)
    browser.open(plain_server)
    browser.click(".holder a")
    plain_server.sandbox.touch("release")
    browser.see("Succeeded", within="#details")
    wait_until(lambda: browser.count(".holder") == 0)
    browser.press("ESCAPE")
    wait_until(lambda: browser.value("document.activeElement.id") == "cards")


def test_any_of_100000_queued_jobs_can_be_found(make_server, browser):
    server = make_server(config="[limits]\nmax_queued = 200000\n")
    server.submit_line(WORK, "--gpus", "2", "--time", "1")
    sweeps = [
        server.submit("--array", "1-10000", "--time", "1", "echo", f"part{part}-%{{task.index}}.")
        for part in range(10)
    ]
    last = server.submit("--name", "needle", "--time", "1", "true")
    browser.open(server)
    browser.see("1 running, 100,001 queued")
    await_rows(browser, 1, *sweeps, last)
    browser.see("Place 100,001 in the queue, starts in about", "Behind", within=row(last))
    browser.see("The whole queue is expected to last until")
    assert 2 <= browser.count(".block.planned.cut-end") <= browser.count(".block") < 20
    search(browser, "part7-4321.")
    await_rows(browser, sweeps[7] + 4321)
    browser.see("Place 74,321 in the queue", within=".job")
    browser.click(".job a")
    browser.see("Place 74,321 in the queue", "echo part7-4321.", within="#details")
    assert browser.count("*") < 1000
    server.output("kill", "--mine")
