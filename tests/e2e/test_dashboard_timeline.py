"""The dashboard's timeline and charts."""

import itertools
import os
import re
import time

from harness import Wire, until_file, wait_until

WORK = until_file("release")


def lane(gpu, rest):
    return f".lane[data-key='{gpu}'] {rest}"


def read_bar(browser, selector):
    """The caption that pointing at it gives."""
    wait_until(lambda: browser.count(selector), selector)
    browser.each(selector, "one.dispatchEvent(new Event('pointerover', {bubbles: true}))")
    return browser.texts("#caption")[0]


def test_ticks_have_days_and_a_cut_bar_has_a_mark(plain_server, browser):
    plain_server.result_of("true", "--ids", "0")
    plain_server.query("UPDATE jobs SET started_at_ms = started_at_ms - 30 * 3600000")
    plain_server.submit_line(WORK, "--ids", "1", "--time", "12")
    browser.execute_cdp_cmd("Emulation.setTimezoneOverride", {"timezoneId": "Asia/Kolkata"})
    browser.open(plain_server, "?span=6h")
    wait_until(lambda: browser.count(lane(0, ".ended.cut-start")) == 1)
    assert browser.each(".cut-end", "one.className") == ["block allowed cut-end"]
    mark = "getComputedStyle(one, '::after').borderLeftWidth"
    assert browser.each(".cut-end", mark) == ["6px"]
    ticks = [tick for tick in browser.texts("#timeline .axis span") if tick]
    assert len(ticks) > 5
    assert all(re.fullmatch(r"\d+:00 [AP]M [A-Z]\w\w \d+", tick) for tick in ticks), ticks
    browser.click("#span option[value='past-week']")
    wait_until(lambda: browser.count(".cut-start") == 0)
    assert len({tick.split()[-1] for tick in browser.texts("#timeline .axis span") if tick}) >= 7
    assert browser.current_url.endswith("?span=past-week")


def test_no_two_jobs_are_planned_on_one_gpu_at_once(make_server, browser):
    server = make_server(gpus=4)
    first = server.submit_line(WORK, "--time", "3")
    server.hold()
    server.submit_line(WORK, "--time", "9", "--preemptible", "--share", "--memory", "9")
    server.call("reserve", "--gpus", "1", "--begin", "7h", "--time", "2")
    for count, hours in ((4, 1), (2, 2), (1, 5), (3, 1), (1, 2)):
        server.submit_line(WORK, "--gpus", count, "--time", hours)
    server.submit_line("true", "--array", "1-9", "--time", "1")
    server.submit_line("true", "--after", first, "--gpus", "2", "--time", "1")
    server.submit_line("true", "--begin", "1h", "--time", "4")
    browser.open(server, "?span=24h")
    browser.see("leave out 2 queued jobs")
    assert browser.count(".planned") >= 10 and browser.count(".block.booking") == 1
    for gpu in range(4):
        edges = "[one.style.left, one.style.width].map(parseFloat)"
        bars = sorted(browser.each(lane(gpu, ".block"), edges))
        for (left, width), (next_left, _) in itertools.pairwise(bars):
            assert left + width <= next_left + 0.01, (gpu, bars)


def test_drained_and_failed_time_is_marked_and_remembered(plain_server, browser):
    plain_server.output("admin", "drain", "0", "--reason", "new fan")
    plain_server.machine.change(1, lost=True)
    browser.open(plain_server)
    assert re.search(
        r"Drained from .* on, .*: new fan", read_bar(browser, lane(0, ".drained.cut-end"))
    )
    assert "Failed from" in read_bar(browser, lane(1, ".failed.cut-end"))
    plain_server.output("admin", "resume", "0")
    wait_until(lambda: browser.count(lane(0, ".drained:not(.cut-end)")) == 1)
    plain_server.stop()
    plain_server.start()
    browser.open(plain_server)
    assert re.search(r"Drained from .* to .*: new fan", read_bar(browser, lane(0, ".drained")))
    assert (browser.count(".block.drained"), browser.count(".block.failed.cut-end")) == (1, 1)


def test_neither_outside_use_nor_a_job_with_no_limit_leaves_its_lane_empty(plain_server, browser):
    plain_server.hold("--ids", "0")
    plain_server.machine.change(1, processes=[{"pid": os.getpid(), "memory_mib": 4000}])
    browser.open(plain_server, "?span=24h")
    browser.see("no limit", within=lane(0, ".allowed.cut-end"))
    browser.see("outside use", within=lane(1, ".outside.cut-end"))
    assert browser.each(".cut-end", "Math.round(parseFloat(one.style.width))") == [50, 50]


def test_the_week_ahead_has_the_bookings(plain_server, browser):
    plain_server.call("reserve", "--ids", "1", "--begin", "5d", "--time", "20")
    browser.open(plain_server)
    browser.see("#1", "has booked GPU 1 from", within=".bookings")
    assert browser.count(".block.booking") == 0
    browser.click("#span option[value='week']")
    assert "booked from" in read_bar(browser, lane(1, ".booking"))
    (width,) = browser.each(".block.booking", "parseFloat(one.style.width)")
    assert abs(width - 100 * 20 / (7.5 * 24)) < 0.1


def test_the_past_has_every_attempt_and_outlasts_a_cancelled_sweep(plain_server, browser):
    retried = plain_server.submit("--ids", "0", "--retries", "1", "false")
    plain_server.wait(retried)
    earlier = "started_at_ms = started_at_ms - 7200000, ended_at_ms = ended_at_ms - 3600000"
    plain_server.query(f"UPDATE attempts SET {earlier}")
    plain_server.wait(plain_server.submit("--ids", "1", "--array", "1-20", "true"))
    sweep = plain_server.submit("--array", "1-2000", "--hold", "true")
    plain_server.output("kill", sweep)
    browser.open(plain_server)
    browser.see("2,000 did not succeed", within=".job")
    wait_until(lambda: browser.count(lane(0, ".ended")) == 2)
    assert f"#{retried} " in read_bar(browser, lane(0, ".ended"))
    with Wire(plain_server.socket) as wire:
        lanes = wire.ask({"action": "past"})["lanes"]
    spans = lanes[plain_server.machine.gpus[1]["uuid"]]
    assert (
        sum(span["jobs"] for span in spans) == 20 > len(spans) == browser.count(lane(1, ".ended"))
    )


def test_charts_have_scales_and_the_usage_list_has_every_user(plain_server, browser):
    start = int(time.time()) // 900 * 900 - 3600
    rows = (
        f"({start}, {70000 + n}, '', 'a', 1, {(n + 1) * 3600000}, 0, 0, 0, 0)" for n in range(30)
    )
    plain_server.query(f"INSERT INTO tallies VALUES {', '.join(rows)}")
    browser.open(plain_server)
    browser.see("70029 30 h leased", "70000 1 h leased", "0 h 20 h 40 h", within="#usage")
    assert browser.count("#usage li") == 30
    assert browser.texts("#chart .scale") == ["0 1 2"]
    wait_until(lambda: browser.each("#chart path.held", "one.getBBox().height") == [100])
    assert len([tick for tick in browser.texts("#chart .axis span") if tick]) >= 3
