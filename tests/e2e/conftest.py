import http.server
import json
import os
import secrets
import shutil
import subprocess
import tempfile
import threading
import time
from pathlib import Path

import pytest
from browser import Browser
from harness import IS_ROOT, Machine, Sandbox, Server, cgroup_mount, wait_until
from terminal import PROMPT, Terminal

BUILT = Path(os.environ.get("GPU_LEASE_BIN", Path(__file__).parents[2] / "build/release/bin"))
SHORT_GRACE = '[jobs]\ngrace = "1s"\n'


def make_folder(mode):
    # /var/tmp, unlike /tmp on many systems, may hold device nodes.
    folder = Path(tempfile.mkdtemp(prefix="gpu-lease-test-", dir="/var/tmp"))
    folder.chmod(mode)
    return folder


def need_root(what):
    if not IS_ROOT:
        pytest.skip(f"needs root, for {what}")


@pytest.fixture(scope="session")
def programs():
    """A copy of the programs, as other users may not be able to reach the checkout."""
    folder = make_folder(0o755)
    shutil.copytree(BUILT, folder / "bin", symlinks=True)
    subprocess.run(["chmod", "-R", "a+rX", folder], check=True)
    yield folder / "bin"
    shutil.rmtree(folder)


def temporary_user(role):
    need_root("Unix users")
    name = f"gl-{role}-{secrets.token_hex(6)}"
    # Tests run in parallel, and useradd gives up on a busy password file.
    in_turn = ["flock", "/etc/login.defs"]
    subprocess.run([*in_turn, "useradd", "--system", "--no-create-home", name], check=True)
    yield name
    subprocess.run([*in_turn, "userdel", "--force", name], check=True, capture_output=True)


@pytest.fixture(scope="session")
def alice():
    yield from temporary_user("alice")


@pytest.fixture(scope="session")
def bob():
    yield from temporary_user("bob")


@pytest.fixture
def ordinary_user(request):
    """Someone who is not root: a temporary user, or whoever runs the tests."""
    return request.getfixturevalue("alice") if IS_ROOT else None


@pytest.fixture
def sandbox(programs):
    box = Sandbox(make_folder(0o1777), programs)
    yield box
    box.close()
    shutil.rmtree(box.folder)


@pytest.fixture
def test_cgroup():
    """A cgroup of the test's own, which is emptied and removed afterwards."""
    need_root("cgroups")
    if cgroup_mount() is None:
        pytest.skip("needs cgroup v2")
    folder = cgroup_mount() / f"test-{secrets.token_hex(6)}"
    folder.mkdir()
    yield folder
    (folder / "cgroup.kill").write_text("1")
    wait_until(lambda: "populated 0" in (folder / "cgroup.events").read_text())
    for path, _, _ in os.walk(folder, topdown=False):
        os.rmdir(path)


@pytest.fixture
def make_server(request, sandbox, ordinary_user):
    """Starts a daemon: as root with device nodes if `root`, and otherwise as its one user."""

    def make(gpus=2, config=SHORT_GRACE, root=False, minors=None, start=True):
        folder = Path(tempfile.mkdtemp(dir=sandbox.folder))
        folder.chmod(0o755)
        if root:
            config += f'\n[cgroups]\nparent = "{request.getfixturevalue("test_cgroup")}"\n'
        elif ordinary_user:
            shutil.chown(folder, ordinary_user)
        machine = Machine(folder, minors or range(gpus), nodes=root)
        daemon_user = None if root else ordinary_user
        server = Server(sandbox, folder, machine, config, daemon_user, ordinary_user)
        if start:
            server.start()
            request.node.addfinalizer(server.close)
        return server

    return make


@pytest.fixture(params=["root", "unprivileged"])
def make_either(request, make_server):
    """Runs the test twice: with cgroups and the fence, and without root."""
    return lambda **options: make_server(root=request.param == "root", **options)


@pytest.fixture
def server(make_either):
    return make_either()


@pytest.fixture
def plain_server(make_server):
    return make_server()


@pytest.fixture
def open_terminal():
    terminals = []

    def open_one(server, **options):
        terminals.append(Terminal(server, **options))
        if "command" not in options:
            terminals[-1].expect(PROMPT)
        return terminals[-1]

    yield open_one
    for terminal in terminals:
        terminal.hang_up()


@pytest.fixture(scope="session")
def chromium():
    browser = Browser()
    yield browser
    browser.quit()


@pytest.fixture
def browser(chromium):
    yield chromium
    chromium.reset()


class Hook(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.answering.wait()
        status, headers = self.server.answers.pop(0) if self.server.answers else (200, {})
        self.server.posts.append(
            {"path": self.path, "body": body, "status": status, "at": time.time()}
        )
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *arguments):
        pass


@pytest.fixture
def web():
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hook)
    server.posts, server.answers, server.answering = [], [], threading.Event()
    server.answering.set()
    server.config = lambda name: f'[{name}]\nurl = "http://127.0.0.1:{server.server_port}/{name}"\n'
    server.await_text = lambda event, words: wait_until(
        lambda: any(p["body"]["event"] == event and words in str(p["body"]) for p in server.posts),
        f"the {event} {words!r}",
    )
    threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.05}).start()
    yield server
    server.answering.set()
    server.shutdown()
    server.server_close()
