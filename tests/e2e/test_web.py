"""The server of `gpu-lease web`: who may see what, and /metrics."""

import json
import re
import subprocess
from urllib.parse import quote

from browser import MARKUP, fetch, frozen, need, serve
from harness import PYTHON, until_file, wait_until

TOKEN = "0123456789abcdef"
OTHER_TOKEN = "fedcba9876543210"
DATA = ["status?", "plan?", "active?limit=9", "ended?limit=9", "job?id=1", "past?hours=1"]


def test_the_page_is_live_and_a_jobs_text_stays_text(plain_server, browser):
    plain_server.result_of("true")
    port = serve(plain_server)
    browser.get(f"http://127.0.0.1:{port}/")
    browser.see("2 of 2 simulated GPUs free")
    plain_server.submit_line(until_file("release"), "--gpus", "2", "--time", "1", "--name", MARKUP)
    plain_server.submit_line("true", "--time", "1")
    browser.see("1 running, 1 queued")
    browser.see(MARKUP)
    assert (browser.count("img"), browser.title) == (0, "gpu-lease")
    kinds = {"ended": 1, "running": 2, "planned": 1}
    wait_until(lambda: {kind: browser.count(f".block.{kind}") for kind in kinds} == kinds)
    fetched = browser.value("performance.getEntriesByType('resource').map((one) => one.name)")
    assert fetched and all(name.startswith(f"http://127.0.0.1:{port}/") for name in fetched)
    plain_server.crash()
    browser.see("The daemon is away")
    plain_server.start()
    plain_server.sandbox.touch("release")
    browser.see("2 of 2 simulated GPUs free")


def test_the_page_fits_a_phone_and_follows_the_colour_scheme(plain_server, browser):
    plain_server.submit_line(until_file("release") + " # " + "long" * 100)
    screen = {"width": 360, "height": 740, "deviceScaleFactor": 1, "mobile": True}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
    browser.get(f"http://127.0.0.1:{serve(plain_server)}/")
    browser.see("1 running")
    assert browser.value("document.documentElement.scrollWidth") <= 360
    brightness = {}
    for scheme in ("light", "dark"):
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
        colour = browser.value("getComputedStyle(document.body).backgroundColor")
        brightness[scheme] = max(map(int, re.findall(r"\d+", colour)))
    assert brightness["dark"] < 64 and brightness["light"] > 192


def test_a_token_in_the_address_opens_the_page_and_leaves_the_address(plain_server, browser):
    port = serve(plain_server, env={"GPU_LEASE_WEB_TOKEN": TOKEN})
    browser.get(f"http://127.0.0.1:{port}/?token={TOKEN}")
    browser.see("GPUs free")
    assert TOKEN not in browser.current_url


def test_two_dashboards_on_one_host_keep_each_other_signed_in(plain_server, browser):
    pages = {}
    for token in (TOKEN, OTHER_TOKEN):
        pages[
            token
        ] = f"http://127.0.0.1:{serve(plain_server, env={'GPU_LEASE_WEB_TOKEN': token})}/"
        browser.get(f"{pages[token]}?token={token}")
    for page in pages.values():
        browser.get(page)
        browser.see("GPUs free")


def test_a_link_from_another_site_opens_the_page(plain_server, browser):
    page = f"http://127.0.0.1:{serve(plain_server, env={'GPU_LEASE_WEB_TOKEN': TOKEN})}/"
    for query in (f"?token={TOKEN}&q=first", "?q=second"):
        browser.get(f"data:text/html,<a href='{page}{query}'>link</a>")
        browser.click("a")
        browser.see("GPUs free")
        browser.refresh()
        browser.see("GPUs free")
        assert browser.current_url == f"{page}?{query.split('&')[-1].lstrip('?')}"


def test_a_refused_token_is_reported_and_another_can_be_typed(plain_server, browser):
    first = plain_server.spawn("web", "--port", "0", env={"GPU_LEASE_WEB_TOKEN": TOKEN})
    port = re.search(r":(\d+)/", first.stdout.readline())[1]
    browser.get(f"http://127.0.0.1:{port}/?token={OTHER_TOKEN}&q=%22%3E{quote(MARKUP)}")
    browser.see("The token was refused")
    assert browser.count("img") == 0
    browser.find_element("name", "token").send_keys(f" {TOKEN} \n")
    browser.see("GPUs free")
    assert browser.value("document.getElementById('search').value") == f'">{MARKUP}'
    first.kill()
    first.wait()
    serve(plain_server, port, env={"GPU_LEASE_WEB_TOKEN": OTHER_TOKEN})
    browser.see("The server has refused this page's token")
    browser.click("#trouble a")
    browser.see("This dashboard needs a token")
    status, text = fetch(port, "/metrics", Authorization=f"Bearer {TOKEN}")
    assert status == 401 and "refused" in text


def test_only_the_token_opens_anything(plain_server):
    port = serve(plain_server, env={"GPU_LEASE_WEB_TOKEN": TOKEN})
    for path in (
        "/",
        "/state",
        "/metrics",
        "/news",
        "/data/status",
        "/state?token=0123456789abcdeX",
    ):
        assert fetch(port, path)[0] == 401
    assert fetch(port, "/metrics", Authorization=f"Bearer {TOKEN}")[0] == 200


def test_an_address_beyond_loopback_is_refused_without_a_token(plain_server):
    result = plain_server.call("web", "--listen", "0.0.0.0:0")
    assert result.returncode == 2
    assert "needs a token" in result.stderr


def test_a_port_that_is_taken_is_reported(plain_server):
    result = plain_server.call("web", "--port", serve(plain_server))
    assert result.returncode != 0 and "cannot listen" in result.stderr


def test_another_host_name_and_any_change_are_refused(plain_server):
    port = serve(plain_server)
    assert fetch(port, "/state", Host=f"localhost:{port}")[0] == 200
    assert fetch(port, "/state", Host="localhost.example.com")[0] == 403
    assert fetch(port, "/state", method="POST")[0] == 405


def test_no_log_environment_or_path_is_served(plain_server):
    plain_server.result_of("echo $SECRET", env={"SECRET": "hunter2"})
    text = fetch(serve(plain_server), "/state")[1]
    assert len(json.loads(text)["history"]["jobs"]) == 1
    assert "hunter2" not in text and "stdout.log" not in text


def test_the_pages_own_requests_serve_none_of_those_either(plain_server):
    plain_server.submit_line(
        "true", "--env", "SECRET=hunter2", "--retries", "1", "--output", "/proc/no/such/place"
    )
    plain_server.wait(1)
    assert "no/such/place" in plain_server.show(1)["reason"]
    plain_server.submit_line(until_file("release"), "--env", "SECRET=hunter2")
    plain_server.await_job(2, state="running")
    port = serve(plain_server)
    for question in (*DATA, "job?id=2"):
        text = json.dumps(
            wait_until(lambda: json.loads(fetch(port, f"/data/{question}")[1])["value"])
        )
        assert not any(part in text for part in ("hunter2", "/proc/no", "/gpu-lease-test-"))
    plain_server.output("admin", "drain", "1", "--reason", "see /proc/no/such/place")
    plain_server.submit("--ids", "1", "true")
    wait_until(lambda: "drained it: see [path]" in fetch(port, "/data/active?limit=9")[1])
    plain_server.crash()
    wait_until(lambda: "the daemon is away" in fetch(port, "/data/status")[1])
    assert "daemon.sock" not in fetch(port, "/data/status")[1]


def test_metrics_answer_while_the_daemon_is_frozen(plain_server):
    port = serve(plain_server)
    with frozen(plain_server.daemon):
        for question in DATA:
            assert json.loads(fetch(port, f"/data/{question}")[1])["value"] is None
        # As Prometheus does by default, this gives up after 10 s.
        assert "gpu_lease_up 0" in fetch(port, "/metrics", timeout=10)[1]
    wait_until(lambda: "gpu_lease_up 1" in fetch(port, "/metrics")[1])


def test_metrics_pass_promtool_and_have_no_series_for_each_job(plain_server):
    promtool = need("promtool")
    port = serve(plain_server)
    plain_server.hold("--count", "2")
    before = fetch(port, "/metrics")[1]
    plain_server.submit("--array", "1-300", "--agent", "one", "--", "true")
    after = fetch(port, "/metrics")[1]
    subprocess.run([promtool, "check", "metrics"], input=after, text=True, check=True)
    assert 'gpu_lease_jobs{state="queued"} 300' in after
    assert len(after.splitlines()) <= len(before.splitlines()) + 2  # Each card's idle time.
    plain_server.crash()
    assert "gpu_lease_up 0" in fetch(port, "/metrics")[1]


def test_metrics_have_what_jobs_book_and_use_of_the_host(plain_server):
    busy = "held = b'x' * 2**24\nwhile True: pass"
    job = plain_server.submit("--gpus", 0, "--ram", "1G", PYTHON, "-c", busy)
    wait_until(
        lambda: (view := plain_server.show(job)).get("cpus_used") and view["ram_used_mib"] >= 16
    )
    lines = fetch(serve(plain_server), "/metrics")[1].splitlines()
    values = dict(line.removeprefix("gpu_lease_").split() for line in lines if "#" not in line)
    assert (values["host_cpus_booked"], values["host_ram_booked_bytes"]) == ("1", str(2**30))
    assert float(values["jobs_peak_cpus_used"]) >= float(values["jobs_cpus_used"]) > 0
    assert int(values["jobs_peak_ram_bytes"]) >= int(values["jobs_ram_used_bytes"]) >= 2**24


def test_the_timeline_plans_on_the_right_card_and_stacks_sharers(plain_server, browser):
    for _ in range(2):
        plain_server.submit_line(
            until_file("release"), "--ids=1", "--share", "--memory=9", "--time=1"
        )
    plain_server.submit_line("true", "--ids", "1")
    browser.get(f"http://127.0.0.1:{serve(plain_server)}/")
    browser.see("2 running, 1 queued")
    wait_until(lambda: browser.count(".lane:nth-child(2) .planned") == 1)
    tops = browser.value("[...document.querySelectorAll('.running')].map((one) => one.style.top)")
    assert tops == ["0%", "50%"]
