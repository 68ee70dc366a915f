"""The guides of the manual, followed step by step as they are written."""

import grp
import json
import os
import pwd
import re
import shlex
import shutil
import urllib.request

import pytest
from guide import BLOCK, DOCS, Reader, sections_of, stable, steps_in
from harness import PYTHON, open_result, wait_until
from look_alikes import TOOLS, needs_tools
from messages import provoke_all
from test_daemon import Personal, without_machine_daemon
from test_jupyter import Notebook

FIRST = "users/first-ten-minutes.md"
RECIPES = "users/recipes.md"
SLURM = "users/coming-from-slurm.md"
ADMIN = "admins/shared-server.md"
ALONE = "Try it with no GPU or no admin"

# Every other command in the guides is run.
NOT_RUN = {
    "sudo apt install": "it installs on the machine; scripts/test-in-vm does that",
    "sudo systemctl enable": "it needs systemd; the test runs the unit's ExecStart itself",
    "sudo groupadd": "it changes the machine's groups; a temporary user's group stands in",
    "sudo usermod": "it changes the machine's users; that user is in the group already",
}

TRAIN = """
import argparse, os, pathlib, time

def wait_for(name):
    while not os.path.exists(name) and os.path.exists("train.py"):
        time.sleep(0.02)

class Trainer:
    '''It finishes only once it has been stopped and has resumed.'''
    resumed = False
    def load(self, path):
        self.resumed = pathlib.Path(path).read_text() == "saved"
    def is_finished(self):
        return self.resumed or not os.path.exists("train.py")
    def step(self):
        pathlib.Path(f"training-{os.environ['GPU_LEASE_JOB_ID']}").touch()
        time.sleep(0.05)
    def save(self, path):
        pathlib.Path(path).write_text("saved")
        wait_for("may-exit")

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    for flag, kind in (("--epochs", int), ("--seed", int), ("--lr", float)):
        parser.add_argument(flag, type=kind, default=1)
    given = parser.parse_args()
    if given.lr == 0.1 and os.environ["GPU_LEASE_ATTEMPT"] == "1":
        raise RuntimeError("loss is NaN")
    print("training on", os.environ["GPU_LEASE_COUNT"], "GPU(s)")
    for epoch in range(1, given.epochs + 1):
        if epoch == 4:
            wait_for("never")
        print(f"epoch {epoch}: loss {1 / epoch:.2f}", flush=True)
"""


def install(sandbox, name, script):
    path = sandbox.folder / "bin" / name
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return path


@pytest.fixture
def make_lab(make_server, sandbox):
    """A server with four GPUs, which sends its mail to a file."""
    (sandbox.folder / "bin").mkdir()
    (sandbox.folder / "bin/python").symlink_to(PYTHON)
    (sandbox.folder / "train.py").write_text(TRAIN)
    sendmail = install(sandbox, "sendmail", f"cat >> {sandbox.folder}/mail")

    def make(config="[email]\n", **options):
        config = config.replace("[email]\n", f'[email]\nsendmail = "{sendmail}"\n')
        return make_server(gpus=4, config=config, **options)

    return make


def name_of_user(server):
    return server.client_user or pwd.getpwuid(os.getuid()).pw_name


@pytest.fixture
def open_guide():
    """Fails a test that leaves a step out."""
    readers = []

    def open_one(server, text, names=None, **options):
        user = name_of_user(server)
        # squeue cuts a name to eight letters.
        names = {user: "alice", user[:8]: "alice"} | (names or {})
        readers.append(Reader(server, text, NOT_RUN, names=names, **options))
        return readers[-1]

    yield open_one
    for reader in readers:
        reader.terminal.hang_up()
    assert [step for reader in readers for step in reader.steps] == []


def states(server, *jobs):
    for job in jobs:
        server.wait(job)
    return [server.show(job)["state"] for job in jobs]


def test_each_command_that_is_not_run_is_still_in_a_guide():
    pages = "".join((DOCS / page).read_text() for page in (FIRST, RECIPES, SLURM, ADMIN))
    assert [words for words in NOT_RUN if f"\n{words} " not in pages] == []


def test_the_first_ten_minutes(make_lab, open_guide, sandbox, bob):
    server = make_lab(root=True)
    command = ["python", "train.py", "--epochs", 50]
    path = {"PATH": f"{sandbox.folder}/bin:{sandbox.environment['PATH']}"}
    bobs = server.submit("--gpus=2", "--time=4h", "--", *command, user=bob, env=path)
    text = "".join(text for heading, text in sections_of(FIRST).items() if heading != ALONE)
    reader = open_guide(server, text, names={bob: "bob"})
    # A run returns just before its GPUs are free, and a reader types more slowly than this test.
    reader.read_to("gpuq run")
    assert states(server, 2) == ["succeeded"]
    reader.read_to("run --gpus 4", status=75)
    reader.read_to("--wait", meanwhile=lambda: server.output("kill", bobs, user=bob))
    assert states(server, 4) == ["succeeded"]
    reader.finish()
    assert states(server, 5, 6) == ["cancelled", "succeeded"]


@without_machine_daemon
def test_trying_it_with_no_gpu_and_no_admin(make_lab, open_guide, sandbox, ordinary_user):
    reader = open_guide(make_lab(start=False), sections_of(FIRST)[ALONE])
    reader.execute("unset GPU_LEASE_SOCKET")
    try:
        reader.finish()
    finally:
        daemons = Personal(sandbox, ordinary_user).daemon_pids()
    assert len(daemons) == 1


def sweep_recipe(server, reader):
    reader.execute("mkdir project && cp train.py project && cd project && git init -q")
    reader.execute("git add . && git -c user.name=A -c user.email=a@example.com commit -qm A")
    assert "RuntimeError: loss is NaN" in reader.read_to("gpuq show")
    assert states(server, *range(2, 8)) == ["failed"] * 2 + ["succeeded"] * 4
    reader.finish()
    assert [server.show(task)["attempt"] for task in range(2, 8)] == [2, 2, 1, 1, 1, 1]
    assert states(server, 1) == ["succeeded"] and server.show(2)["snapshot"]


def long_run_recipe(server, reader):
    reader.finish()
    wait_until(lambda: server.sandbox.has("training-1"))
    # This brings the warning forward. The next attempt then gets its time back.
    server.output("update", 1, "--time", "300.1s")
    wait_until(lambda: server.sandbox.has("checkpoint-1.pt"))
    server.output("extend", 1, "1h")
    server.sandbox.touch("may-exit")
    assert states(server, 1) == ["succeeded"] and server.show(1)["attempt"] == 2


def notebook_recipe(server, reader):
    reader.execute(f"PATH={TOOLS}:$PATH")
    said = reader.read_to("jupyter install")
    assert "1 GPU, time 4h)" in said
    notebook = Notebook(server, name=re.match(r"Installed the kernel (\S+)", said)[1])
    printed = []
    reader.handlers["python"] = lambda cell: printed.append(notebook.output(cell))
    reader.finish()
    assert (printed, notebook.job()["time_limit_s"]) == (["0,1"], 8 * 3600)
    notebook.do("shutdown")
    wait_until(lambda: server.gpu_states() == ["free"] * 4)


def deadline_recipe(server, reader):
    # On a Thursday the booking is a week away, and the calendar gives its length, not its end.
    booked = r"Thu .* 09:00(-21:00| for 12h) +1 +alice +0,1,2,3 +paper"
    assert re.search(booked, reader.read_to("calendar"))
    assert "reservation 1 has yet to begin" in server.output("why", 3)
    reader.finish()
    assert states(server, 1, 2) == ["cancelled"] * 2


def filler_recipe(server, reader):
    server.sandbox.touch("may-exit")
    reader.finish()
    wait_until(lambda: all(server.sandbox.has(f"training-{task}") for task in range(2, 6)))
    assert server.call("run", "--gpus", 4, "true").returncode == 0
    assert states(server, 1) == ["succeeded"]
    assert [server.show(task)["attempt"] for task in range(2, 6)] == [2] * 4


def agent_recipe(server, reader):
    shutil.copytree(DOCS.parent / "skills", reader.folder / "skills")
    reader.moved["/usr/share/gpu-lease"] = reader.folder
    own = server.hold().job
    assert "train.py --epochs 100" in reader.read_to("status --agent")
    reader.finish()
    assert server.sandbox.has(".claude/skills/gpu-lease/SKILL.md")
    assert states(server, 2, 3) == ["succeeded", "cancelled"]
    assert server.show(own)["state"] == "running"


FOLLOWERS = {
    "Run a sweep": sweep_recipe,
    "Train for longer than the time limit": long_run_recipe,
    "Use a GPU in a notebook": notebook_recipe,
    "Book GPUs ahead of a deadline": deadline_recipe,
    "Use idle GPUs without being in anyone's way": filler_recipe,
    "Let a coding agent use the GPUs": agent_recipe,
}


@pytest.mark.parametrize(
    "heading",
    [
        pytest.param(heading, marks=[pytest.mark.tools, needs_tools] * ("notebook" in heading))
        for heading, text in sections_of(RECIPES).items()
        if "```" in text
    ],
)
def test_a_recipe(make_lab, open_guide, heading):
    server, recipes = make_lab(), sections_of(RECIPES)
    if "`resume.py` above" in recipes[heading]:
        (saved,) = (step for step in steps_in("".join(recipes.values())) if "# resume" in step.text)
        (server.sandbox.folder / "resume.py").write_text(saved.text)
    FOLLOWERS[heading](server, open_guide(server, recipes[heading]))


def second_column(text):
    rows = re.findall(r"^\| .* \| (.*) \|$", text, re.M)
    codes = [code for row in rows for code in re.findall(r"`(.*?)`", row)]
    assert codes, "the table has no code in its second column"
    return codes


def flags_in(text):
    return set(re.findall(r"(?<![\w-])--?[a-zA-Z][\w-]*", text))


def test_coming_from_slurm(make_lab, open_guide):
    server, page = make_lab(), (DOCS / SLURM).read_text()
    for index in range(4):
        server.machine.change(index, name="NVIDIA H100")
    host = os.uname().nodename.partition(".")[0]
    reader = open_guide(server, page, names={f"1 {host}\r": "1 server"})
    reader.read_to("--mem=", status=2)
    reader.finish()
    assert states(server, 1) == ["cancelled"]
    asked = [[server.show(job)[key] for key in ("name", "count", "time_limit_s")] for job in (1, 2)]
    assert asked == [["baseline", 2, 8 * 3600]] * 2

    commands, flags = page.partition("### Commands")[2].split("### Flags")
    for command in second_column(commands):
        usage = server.output(command.split()[1], "--help")
        assert flags_in(command) <= flags_in(usage), command
    heading, *examples = second_column(flags)
    assert heading == "gpuq submit" and examples
    has_one_processor = server.status()["host"]["cpus"] < 2
    if has_one_processor:
        examples.remove("--cpus 2")
    for words in examples:
        result = server.call("submit", *shlex.split(words), "--", "true")
        assert result.returncode == 0, (words, result.stderr)
    if has_one_processor:
        pytest.skip("--cpus 2 needs two processors; the rest of the page passed")


def add_settings(config, block):
    """Puts each setting under the heading that the file already has, as the guide says to."""
    text = config.read_text()
    for heading, settings in re.findall(r"^(\[.*\]\n)([^\[]*(?:(?<!\n)\[[^\[]*)*)", block, re.M):
        assert f"\n{heading}" in "\n" + text, f"the packaged file has no {heading}"
        text = re.sub(f"^{re.escape(heading)}", heading + settings, text, flags=re.M)
    config.write_text(text)


def test_setting_up_a_shared_server(make_lab, open_guide, sandbox, web, alice, bob):
    server = make_lab((DOCS.parent / "packaging/config.toml").read_text(), root=True)
    install(sandbox, "sudo", 'exec "$@"')
    moved = {
        "/etc/gpu-lease/config.toml": server.config,
        "/var/lib/gpu-lease": server.state,
        "/etc/systemd/system": sandbox.folder,
        "/root": sandbox.folder,
        "/usr/bin/gpu-lease": "gpu-lease",
        "https://hooks.slack.com": f"http://127.0.0.1:{web.server_port}",
        "gpu-admins": grp.getgrgid(pwd.getpwnam(alice).pw_gid).gr_name,
    }
    names = {server.socket: "/var/run/gpu-lease.sock"}
    reader = open_guide(server, (DOCS / ADMIN).read_text(), names, moved=moved, user=None)
    reader.handlers["toml"] = lambda block: add_settings(server.config, block)

    reader.read_to("admin reload")
    assert [server.call("admin", "reload", user=who).returncode for who in (alice, bob)] == [0, 1]
    reader.read_to("--gpus 3", status=2)
    reader.read_to("notify-test")
    assert "admin@example.com" in sandbox.read("mail") and len(web.posts) == 1
    reader.read_to("doctor | grep")
    opened = server.call_program("cat", server.machine.gpus[0]["node"], user=bob)
    assert open_result(opened.stderr) == ["locked"]

    reader.read_to("gpu-lease-web.service")
    unit = (sandbox.folder / "gpu-lease-web.service").read_text()
    command = re.search("ExecStart=(.*)", unit)[1].split()
    # As DynamicUser= does, this gives it a mount namespace and no way to gain privileges.
    confined = ["unshare", "--mount", "setpriv", "--no-new-privs", "--reuid=61234"]
    dashboard = server.spawn_program(*confined, *command, "--port", 0, user=None)
    address = dashboard.stdout.readline().split()[-1]
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    assert "gpu_lease_up 1" in direct.open(address + "metrics").read().decode()

    reader.read_to("drain 3")
    wait_until(lambda: server.gpu_states() == ["free"] * 3 + ["drained"])
    reader.read_to("drain --reason")
    wait_until(lambda: server.gpu_states() == ["drained"] * 4)
    reader.read_to("admin resume")
    wait_until(lambda: server.gpu_states() == ["free"] * 4)
    if not (sqlite := shutil.which("sqlite3", path=f"/usr/bin:{TOOLS}")):
        reader.steps.clear()
        pytest.skip("needs sqlite3, for the steps from the backup on")
    install(sandbox, "sqlite3", f'exec {sqlite} "$@"')
    reader.finish()
    ended = json.loads(server.output("history", "--json"))["jobs"]
    assert {job["state"] for job in ended} == {"succeeded"}
    saved = sandbox.call([sqlite, "gpu-lease.db", "SELECT count(*) FROM jobs"])
    assert int(saved.stdout) == len(ended)
    assert (sandbox.folder / "gpu-lease.toml").read_text() == server.config.read_text()


def without_figures(text):
    return re.sub(r"\d+", "0", "\n".join(stable(text)))


def test_every_message_in_troubleshooting_is_the_products(make_lab, programs):
    """A quote with example values must be provoked. Any other must be text of the programs."""
    server = make_lab()
    printed = without_figures(provoke_all(server).replace(f"({name_of_user(server)})", "(bob)"))
    built = b"".join(path.read_bytes() for path in programs.glob("gpu-lease*") if path.is_file())

    def is_known(quote):
        pattern = ".*".join(map(re.escape, without_figures(quote).split("…")))
        parts = [part.strip().encode() for part in quote.split("…")]
        return re.search(pattern, printed) or all(part in built for part in parts)

    blocks = BLOCK.findall((DOCS / "troubleshooting.md").read_text())
    assert {language for language, _ in blocks} == {"text"}
    quotes = [line for _, block in blocks for line in block.splitlines()]
    assert [quote for quote in quotes if not is_known(quote)] == []
    assert not is_known("the GPU is … on fire")
