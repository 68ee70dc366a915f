"""The dashboard's answer to "when is a GPU free?", and its cards."""

import os
import re

from harness import until_file, wait_until
from test_hardware_kinds import split_first_card

WORK = until_file("release")

# What a reader could not see whole: text that leaves the screen or a box that clips it.
CLIPPED = """[...document.querySelectorAll('body *')].filter((one) => {
  const box = one.getBoundingClientRect();
  if (!box.width || !one.textContent || one.closest('select')) return false;
  const clips = getComputedStyle(one).overflowX !== 'visible' || one.matches('.block');
  return box.left < 0 || box.right > 320.5 || (clips && one.scrollWidth > one.clientWidth + 4);
}).map((one) => one.outerHTML.slice(0, 200))"""


def tile(count):
    return f".next[data-key^='{count} GPU']"


def about(hours):
    return re.compile(rf"Free in ({hours}h|{hours - 1}h 5\dm) ")


def test_holders_say_until_when_and_the_top_when_gpus_are_free(make_server, browser):
    server = make_server(gpus=8)
    for count, hours in ((1, 2), (1, 3), (2, 5), (3, 9)):
        server.submit_line(WORK, "--gpus", count, "--time", hours)
    browser.open(server)
    browser.see("Free now", within=tile(1))
    for count, hours in ((2, 2), (4, 5), (8, 9)):
        browser.see(about(hours), within=tile(count))
    browser.see("#1", re.compile(r"Until .*\d:\d\d.* \((2h|1h 59m) left\)"), within=".holder")
    server.output("extend", 1, "2h")
    browser.see("#1", re.compile(r"\((4h|3h 59m) left\)"), within=".holder")
    unlimited = server.hold()
    browser.see(f"#{unlimited.job}", "No time limit", within=".holder")
    browser.see(about(3), within=tile(1))
    browser.see("Not known", "no time limit", within=tile(8))
    server.output("admin", "drain", "0")
    browser.see("Not known", "1 GPU is out of service", within=tile(8))


def test_the_times_count_the_queue_bookings_and_filler(plain_server, browser):
    plain_server.submit_line(WORK, "--time", "2")
    plain_server.submit_line(WORK, "--preemptible")
    browser.open(plain_server)
    browser.see("Free now", "Preemptible jobs would make way", within=tile(1))
    assert browser.count(".next") == 2
    plain_server.submit_line("true", "--gpus", "2", "--time", "3")
    browser.see(about(5), within=tile(2))
    browser.see(re.compile(r"Free for (2h|1h 59m) .* --time of 1h5\dm or less"), within=tile(1))
    plain_server.call("reserve", "--gpus", "2", "--begin", "8h", "--time", "1")
    browser.see(about(5), "--time of 2h5", "For a whole day, from", within=tile(2))


def test_an_estimate_that_is_sooner_than_the_limits_gives_those_too(plain_server, browser):
    plain_server.result_of("sleep 1")
    plain_server.submit_line(WORK, "--gpus", "2")
    browser.open(plain_server)
    browser.see("Expected at", "The holders' limits allow them until", within=tile(2))


def test_a_waiter_is_not_counted_on_to_follow_a_holder_with_no_limit(plain_server, browser):
    plain_server.hold()
    plain_server.submit_line(WORK, "--time", "2")
    plain_server.submit_line("true", "--time", "3")
    browser.open(plain_server)
    browser.see(about(5), within=tile(1))


def test_the_time_is_what_a_newcomer_is_then_told(make_server, browser, bob):
    server = make_server(root=True)
    server.submit_line(WORK, "--array", "1-300", "--time", "2")
    browser.open(server)
    browser.see(about(2), within=tile(1))
    browser.see("would go before 298 queued jobs", "(12d 12h)", within="#next-free")
    late = server.show(server.submit_line("true", "--time", "1", user=bob))
    assert abs(late["expected_start"] - server.show(2)["started_at"] - 2 * 3600) < 60


def test_a_shared_gpu_shows_what_is_booked(plain_server, browser):
    for memory in ("10GiB", "30GiB"):
        plain_server.submit_line(WORK, "--ids", "0", "--share", "--memory", memory)
    browser.open(plain_server)
    browser.see(
        "Booked 40 of 79.6 GiB, 39.6 GiB left", "Books 10 GiB", "Books 30 GiB", within=".card"
    )


def test_mig_slices_are_parts_of_their_gpu(make_server, browser):
    server = make_server(root=True)
    split_first_card(server)
    server.submit_line(WORK, "--mig", "3g.40gb", "--time", "2")
    browser.open(server)
    browser.see("1 of 1 simulated GPUs free, 2 of 3 simulated slices free")
    browser.see("GPU 0", "split by MIG into 3 slices", within=".card")
    browser.see("Slice 0.2, 3g.40gb", "leased", "#1", within=".card .slice")
    browser.see("A 3g.40gb slice", about(2), within=".next")
    browser.see("A 1g.10gb slice", "Free now", within=".next")
    browser.see("slice 0.2 (3g.40gb)", within=".job")
    assert browser.count(".card") == 2
    assert browser.texts(".lane > b") == ["0.0 1g.10gb", "0.1 1g.10gb", "0.2 3g.40gb", "GPU 1"]


def test_nothing_is_cut_off_at_320_pixels(make_server, browser):
    server = make_server(gpus=3)
    reason = "the fan is being replaced, so ask the admins before you count on this one"
    command = f"{WORK} # /{'unbroken' * 40}/end"
    server.output("admin", "drain", "2", "--reason", reason)
    server.machine.change(1, processes=[{"pid": os.getpid(), "memory_mib": 4000}])
    server.submit("--array", "1-10000", "--hold", "true")
    sharers = [
        server.submit_line(command, "--share", "--memory=9", "--name", "name" * 20)
        for _ in range(4)
    ]
    browser.set_width(320)
    browser.open(server, "?sweep=1")
    browser.see(*(f"#{job} " for job in sharers), within=".card")
    browser.see(reason, within=".card")
    browser.see("Outside use", f"pid {os.getpid()}", within=".card")
    browser.see("#10005", command, within=".job")
    browser.see("1 to 10 of 10,000", within=".tasks")
    assert browser.value(CLIPPED) == []
    assert browser.count("[title]") == 0
    assert set(browser.each(".id", "one.getClientRects().length")) == {1}
    browser.click(".holder a")
    wait_until(lambda: browser.count("#details svg") == 2)
    assert browser.value(CLIPPED) == []
    assert browser.value("document.documentElement.scrollWidth") == 320
