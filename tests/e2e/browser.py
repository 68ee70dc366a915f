"""Headless Chromium, and the server of `gpu-lease web`."""

import contextlib
import http.client
import re
import shutil
import signal

import pytest
from harness import IS_ROOT, wait_until

MARKUP = "<img src=x onerror=document.title='taken'>"


def need(program):
    return shutil.which(program) or pytest.skip(f"needs {program}: scripts/install-deps clients")


def serve(server, port=0, **options):
    process = server.spawn("web", "--port", port, **options)
    return int(re.fullmatch(r"Serving http://127.0.0.1:(\d+)/\n", process.stdout.readline())[1])


def fetch(port, path, method="GET", timeout=30, **headers):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=timeout)
    connection.request(method, path, headers=headers)
    response = connection.getresponse()
    result = response.status, response.read().decode()
    connection.close()
    return result


@contextlib.contextmanager
def frozen(process):
    """Its connections stay open, and nothing comes over them."""
    process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        process.send_signal(signal.SIGCONT)


class Browser:
    """Selenium's driver, with short ways to read the page."""

    def __init__(self):
        driver_program = need("chromedriver")
        webdriver = pytest.importorskip("selenium.webdriver")
        options = webdriver.ChromeOptions()
        for flag in (
            "--headless",
            "--lang=en-US",
            "--window-size=1280,1000",
            "--disable-dev-shm-usage",
            "--disable-gpu",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        ):
            options.add_argument(flag)
        if IS_ROOT:
            options.add_argument("--no-sandbox")  # Chromium does not start as root without it.
        service = webdriver.chrome.service.Service(driver_program)
        self.driver = webdriver.Chrome(service=service, options=options)
        self.webdriver = webdriver

    def __getattr__(self, name):
        return getattr(self.driver, name)

    def open(self, server, query=""):
        self.get(f"http://127.0.0.1:{serve(server)}/{query}")
        self.see("live at")

    def value(self, expression, *arguments):
        return self.execute_script(f"return {expression}", *arguments)

    def each(self, selector, expression):
        """The expression's value for every element that matches, which it knows as `one`."""
        every = "[...document.querySelectorAll(arguments[0])]"
        return self.value(f"{every}.map((one) => {expression})", selector)

    def count(self, selector):
        return len(self.each(selector, "1"))

    def texts(self, selector):
        return [" ".join(text.split()) for text in self.each(selector, "one.innerText")]

    def see(self, *texts, within="body"):
        """Waits for one element to show all of these, each a text or a compiled pattern."""
        patterns = [re.escape(text) if isinstance(text, str) else text for text in texts]

        def shown():
            found = (one for one in self.texts(within) if all(re.search(p, one) for p in patterns))
            return next(found, None)

        try:
            return wait_until(shown)
        except AssertionError:
            raise AssertionError(f"{within} lacks {texts}: {self.texts(within)}") from None

    def click(self, selector):
        wait_until(lambda: self.count(selector), selector)
        self.find_element("css selector", selector).click()

    def press(self, *keys):
        """Types into whatever has the focus. A name in capitals is that of a key."""
        named = (getattr(self.webdriver.Keys, key) if key.isupper() else key for key in keys)
        self.webdriver.ActionChains(self.driver).send_keys(*named).perform()

    def set_width(self, width):
        screen = {"width": width, "height": 740, "deviceScaleFactor": 1, "mobile": True}
        self.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)

    def reset(self):
        """Makes it ready for another test, and fails if a script has thrown in this one."""
        for tab in self.window_handles[1:]:
            self.switch_to.window(tab)
            self.close()
        self.switch_to.window(self.window_handles[0])
        self.get("about:blank")
        self.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
        self.execute_cdp_cmd("Emulation.setTimezoneOverride", {"timezoneId": ""})
        self.execute_cdp_cmd("Network.clearBrowserCookies", {})
        log = self.get_log("browser")
        assert not [entry for entry in log if entry["source"] in ("javascript", "security")]
