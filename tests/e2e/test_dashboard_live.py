"""Old figures never pass for live ones, and new ones do not disturb the reader."""

import re

import pytest
from browser import frozen, serve
from harness import until_file, wait_until

WORK = until_file("release")
SELECT = """getSelection().selectAllChildren(document.querySelector(arguments[0])) ||
            String(getSelection())"""


@pytest.mark.parametrize("part", ["daemon", "server"])
def test_silence_is_shown_and_the_figures_are_marked_as_old(plain_server, browser, part):
    browser.open(plain_server)
    browser.see("Free now", within=".next")
    process = plain_server.daemon if part == "daemon" else plain_server.sandbox.processes[-1]
    with frozen(process):
        cause = "The daemon is not answering" if part == "daemon" else "The server does not answer"
        browser.see(cause, re.compile(r"not live: they are from .*, \d+s ago"), within="#trouble")
        browser.see("Last known: 2 of 2", within="#summary")
        assert "Free now" not in browser.texts("body")[0]
        assert browser.each("main", "getComputedStyle(one).filter") == ["grayscale(1)"]
        browser.value("scrollTo(0, 1e6)")
        assert browser.each("#trouble", "one.getBoundingClientRect().top >= 0") == [True]
    plain_server.hold()
    browser.see("1 of 2 simulated GPUs free", "live at", within="#summary")
    wait_until(lambda: browser.texts("#trouble") == [""] and browser.count("main.old") == 0)


def test_an_old_plan_is_not_shown_beside_a_live_status(plain_server, browser):
    browser.open(plain_server)
    browser.see("Free now", within=".next")
    # From here on, the request for the plan never reaches the server.
    browser.execute_script(
        "const real = fetch;"
        "fetch = (to, how) => to.includes('plan') ? Promise.reject() : real(to, how)"
    )
    browser.see("Not known", "This part is not live", within="#next-free")
    browser.see("live at", within="#summary")


def test_a_hung_driver_is_shown(plain_server, browser):
    browser.open(plain_server)
    plain_server.machine.set_hang(True)
    browser.see("readings are not live", within="#trouble")
    browser.see("0 of 2 simulated GPUs free")
    assert "Free now" not in browser.texts("body")[0]


def test_eight_tabs_all_stay_live(plain_server, browser):
    page = f"http://127.0.0.1:{serve(plain_server)}/"
    for _ in range(8):
        browser.switch_to.new_window("tab")
        browser.get(page)
        browser.see("2 of 2 simulated GPUs free")
    plain_server.hold("--count", "2")
    for tab in browser.window_handles[1:]:
        browser.switch_to.window(tab)
        browser.see("0 of 2 simulated GPUs free", "live at", within="#summary")


def test_an_update_keeps_the_selection_and_the_focus(plain_server, browser):
    def selected():
        return browser.value("String(getSelection())")

    def still_has_focus():
        return browser.value("document.activeElement === window.kept")

    first = plain_server.submit_line(until_file("first"), "--gpus", "2")
    second = plain_server.submit_line(WORK, "--gpus", "2")
    third = plain_server.submit_line("true", "--gpus", "2")
    row = f".job[data-key='{second}']"
    browser.open(plain_server)
    browser.see("Place 1", within=row)
    browser.value("(window.kept = document.querySelector(arguments[0])).focus()", f"{row} a")
    assert browser.value(SELECT, f"{row} code") == WORK
    plain_server.output("priority", third, "5")
    browser.see("Place 2", within=row)
    assert browser.each(".job", "Number(one.dataset.key)") == [first, third, second]
    assert (selected(), still_has_focus()) == (WORK, True)
    plain_server.sandbox.touch("first")
    browser.see("Running for", within=row)
    assert (selected(), still_has_focus()) == (WORK, True)

    # Here the selected text itself changes.
    text = f'document.querySelector("{row} .how").firstChild'
    browser.value(f"getSelection().setBaseAndExtent({text}, 0, {text}, 7)")
    shown = browser.texts(f"{row} .how")
    wait_until(lambda: browser.texts(f"{row} .how") != shown)
    assert (selected(), still_has_focus()) == ("Running", True)

    # What is selected stays when it is gone, and says so.
    holder = browser.value(SELECT, ".holder b")
    plain_server.sandbox.touch("release")
    browser.see("Succeeded", within=row)
    wait_until(lambda: browser.count(".holder") == browser.count(".holder[data-gone]") == 1)
    assert (selected(), still_has_focus()) == (holder, True)
    browser.value("getSelection().removeAllRanges()")
    wait_until(lambda: browser.count(".holder") == 0)
