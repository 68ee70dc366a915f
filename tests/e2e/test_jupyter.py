"""The Jupyter kernel, through the real jupyter_client and ipykernel."""

import json
import re
import subprocess
from pathlib import Path

import pytest
from harness import PYTHON, children_of, is_alive, open_result, wait_until
from look_alikes import TOOLS, needs_tools

pytestmark = [pytest.mark.tools, needs_tools]

DRIVER = Path(__file__).with_name("notebook.py").read_text()
GPUS = "import os; print(os.environ['CUDA_VISIBLE_DEVICES'])"
FOREVER = "import time; print('busy', flush=True); time.sleep(600)"


class Notebook:
    def __init__(self, server, *flags, python=TOOLS / "python", around=(), name=None):
        self.server = server
        if name is None:
            said = server.output("jupyter", "install", "--python", python, *flags)
            name = re.match(r"Installed the kernel (\S+)", said)[1]
        # The kernel is to find the daemon by what was installed.
        command = [*around, "env", "-u", "GPU_LEASE_SOCKET", python, "-c", DRIVER, name]
        env = {"JPY_SESSION_NAME": "/home/someone/train.ipynb"}
        self.driver = server.spawn_program(*command, stdin=subprocess.PIPE, stderr=None, env=env)
        self.finish()
        self.adopt_keeper()

    def adopt_keeper(self):
        """It would otherwise start a new kernel in the sandbox while that is being removed."""
        for pid in children_of(self.driver.pid):
            self.server.sandbox.adopt(pid)

    def send(self, **step):
        print(json.dumps(step), file=self.driver.stdin, flush=True)

    def events(self):
        for line in self.driver.stdout:
            yield json.loads(line)
        raise AssertionError("the driver has ended")

    def expect(self, words):
        return next(event for event in self.events() if words in str(event))

    def finish(self):
        """All that a cell has printed, and how it ended."""
        result = {"stdout": "", "stderr": ""}
        for event in self.events():
            if "status" in event:
                return result | event
            for stream, text in event.items():
                result[stream] += text

    def run(self, code, **options):
        self.send(code=code, **options)
        return self.finish()

    def output(self, code, **options):
        result = self.run(code, **options)
        assert (result["status"], result["stderr"]) == ("ok", ""), result
        return result["stdout"].strip()

    def do(self, what):
        self.send(do=what)
        self.finish()
        if what == "restart":
            self.adopt_keeper()

    def job(self):
        return self.server.job_named("notebook train.ipynb")

    def await_new_kernel(self, job):
        self.server.wait(job)
        self.do("wait")


@pytest.fixture(params=["conda-forge", "system"])
def python(request):
    """ipykernel 7, and on Debian 12 ipykernel 6."""
    if request.param == "conda-forge":
        return TOOLS / "python"
    if subprocess.run([PYTHON, "-c", "import ipykernel"], capture_output=True).returncode != 0:
        pytest.skip("needs python3-ipykernel; scripts/install-deps clients installs it")
    return PYTHON


def test_it_starts_on_a_busy_machine_and_waits_in_its_first_cell(plain_server, sandbox, python):
    plain_server.hold("--count", 2)
    ahead = plain_server.hold("--count", 2, "--wait")
    notebook = Notebook(plain_server, python=python)
    # As VS Code does when it opens a notebook.
    assert notebook.output(GPUS, store_history=False) == ""
    assert len(plain_server.status()["jobs"]) == 2

    notebook.send(code="open('ran', 'w')")
    notebook.expect("#2 in line")
    ahead.terminate()
    notebook.expect("#1 in line")
    waiting = notebook.job()["id"]
    notebook.send(do="interrupt")
    assert notebook.finish()["error"].startswith("KeyboardInterrupt")
    assert plain_server.show(waiting)["state"] == "cancelled" and not sandbox.has("ran")

    notebook.send(code=GPUS)
    notebook.expect("#1 in line")
    sandbox.touch("release")
    result = notebook.finish()
    assert result["stdout"] == "0\n" and "has GPU 0" in result["stderr"]
    notebook.send(code=FOREVER)
    notebook.expect("busy")
    notebook.send(do="interrupt")
    assert notebook.finish()["error"].startswith("KeyboardInterrupt")
    assert notebook.job()["state"] == "running"


def test_it_is_fenced_and_gives_its_gpus_back(make_server):
    server = make_server(root=True, minors=[2, 0, 1])
    server.hold("--ids", 0)
    notebook = Notebook(server, "--count", 2, "--memory", 40)
    nodes = " ".join(gpu["node"] for gpu in server.machine.gpus)
    assert notebook.output(GPUS) == "0,1"
    assert open_result(notebook.output(f"!cat {nodes}")) == ["fenced", "open", "open"]
    kernel = int(notebook.output("print(os.getpid())"))
    server.machine.change(1, processes=[{"pid": kernel, "memory_mib": 100}])
    first = notebook.job()
    assert server.status()["gpus"][1]["processes"][0]["job"] == first["id"]
    server.machine.change(1, processes=[])

    notebook.do("restart")
    assert server.wait(first["id"]) == 0
    assert server.gpu_states() == ["leased", "free", "free"]
    line = "import subprocess; print(subprocess.Popen(['setsid', 'sleep', '600']).pid)"
    left = server.sandbox.adopt(int(notebook.output(line)))
    second = notebook.job()["id"]
    notebook.do("shutdown")
    assert server.wait(second) == 0 and not is_alive(left)


def test_it_starts_with_the_words_that_vs_code_gives_a_kernel(plain_server, sandbox):
    plain_server.output("jupyter", "install", "--python", TOOLS / "python", "-g2", "--name", "own")
    path = sandbox.folder / ".local/share/jupyter/kernels/own/kernel.json"
    spec = json.loads(path.read_text())
    at = spec["argv"].index("{connection_file}")
    del spec["argv"][at - 1 : at + 1]  # noqa: E203
    spec["argv"] += ["--ip=127.0.0.1", "--HistoryManager.enabled=False", "--f={connection_file}"]
    path.write_text(json.dumps(spec))
    assert Notebook(plain_server, name="own").output(GPUS) == "0,1"


def test_a_notebook_chooses_its_own_gpus(plain_server):
    notebook = Notebook(plain_server)
    assert "--count 3 can never be met" in notebook.run("%gpu_lease --count 3")["error"]
    for line in ["%gpu_lease --help", "%gpu_lease 2"]:
        assert "write it like %gpu_lease --count 2" in notebook.run(line)["error"]
    cell = "# Set up.\n%gpu_lease --count 2 --share --memory 20  # Both.\n" + GPUS
    assert [notebook.output(cell), notebook.output(cell)] == ["0,1", "0,1"]
    assert notebook.job()["share_mib"] == 19074
    assert "restart the kernel" in notebook.run("%gpu_lease --count 1")["error"]


def test_its_choice_replaces_the_installed_one_and_outlasts_a_lease(make_server):
    server = make_server(gpus=3)
    notebook = Notebook(server, "--count", 2, "--time", "1h")
    assert notebook.output("%gpu_lease --ids 2\n" + GPUS) == "2"
    job = notebook.job()["id"]
    server.output("kill", job)
    notebook.await_new_kernel(job)
    assert notebook.run(GPUS)["error"].startswith("LeaseEnded")
    assert notebook.output(GPUS) == "2" and notebook.job()["time_limit_s"] == 3600


def test_a_running_cell_is_told_of_the_time_limit(server, python):
    notebook = Notebook(server, "--time", "1h", python=python)
    notebook.send(code="kept = 1\n" + FOREVER)
    notebook.expect("busy")
    job = notebook.job()["id"]
    server.end_soon(job)
    error = notebook.finish()["error"]
    assert error.startswith("LeaseEnded") and "it reached its time limit" in error
    notebook.await_new_kernel(job)
    assert server.show(job)["state"] == "timed_out" and server.gpu_states() == ["free", "free"]
    assert notebook.output("print('kept' in dir())") == "False"
    assert notebook.job()["id"] > job


def test_the_next_cell_is_told_of_idle_reclaim(make_either):
    server = make_either(gpus=1, config='[idle]\nlimit = "1s"\ngrace = "1s"\n')
    notebook = Notebook(server)
    kernel = int(notebook.output("import os; print(os.getpid())"))
    job = notebook.job()["id"]
    assert server.call("run", "--wait", "true").returncode == 0
    assert not is_alive(kernel)
    notebook.await_new_kernel(job)
    error = notebook.run("open('ran', 'w')")["error"]
    assert error.startswith("LeaseEnded") and server.show(job)["reason"] in error
    assert "idle" in error and not server.sandbox.has("ran") and server.status()["jobs"] == []
    assert notebook.output(GPUS) == "0"


def test_a_cell_that_ignores_the_end_is_told_and_killed(server):
    notebook = Notebook(server)
    deaf = "import os, signal; [signal.signal(one, signal.SIG_IGN) for one in (2, 15)]\n"
    kernel = int(notebook.output(deaf + "print(os.getpid())"))
    notebook.send(code=deaf + FOREVER)
    notebook.expect("busy")
    job = notebook.job()["id"]
    server.output("kill", job)
    notebook.expect("has ended: its owner killed it")
    assert server.wait(job) == 143 and not is_alive(kernel)


def test_the_gpus_go_back_when_jupyter_dies(plain_server):
    notebook = Notebook(plain_server)
    kernel = int(notebook.output("import os; print(os.getpid())"))
    notebook.driver.kill()
    wait_until(lambda: plain_server.gpu_states() == ["free", "free"] and not is_alive(kernel))


def test_a_kernel_inside_a_job_takes_from_that_job(make_server):
    server = make_server(root=True, gpus=3)
    notebook = Notebook(server, around=["gpu-lease", "run", "--ids", "1,2", "--"])
    nodes = " ".join(gpu["node"] for gpu in server.machine.gpus)
    assert open_result(notebook.output(f"!cat {nodes}")) == ["fenced", "open", "fenced"]


def test_install_finds_the_active_environment_and_names_what_is_wrong(plain_server, sandbox):
    def install(*flags, **variables):
        return plain_server.call("jupyter", "install", *flags, env=variables)

    for flags in ([], ["--count", 2, "--memory", 40]):
        assert install(*flags, CONDA_PREFIX=str(TOOLS.parent)).returncode == 0
    specs = sandbox.folder.glob(".local/share/jupyter/kernels/*/kernel.json")
    specs = sorted(
        (json.loads(path.read_text()) for path in specs), key=lambda one: one["display_name"]
    )
    assert [spec["display_name"] for spec in specs] == [
        f"Python ({TOOLS.parent.name}, 1 GPU)",
        f"Python ({TOOLS.parent.name}, 2 GPUs, memory 40GB)",
    ]
    assert specs[0]["argv"][0] == str(TOOLS / "python3")
    plain_server.call_program(PYTHON, "-m", "venv", "--without-pip", "bare")
    assert "has no ipykernel" in install(VIRTUAL_ENV=str(sandbox.folder / "bare")).stderr
    assert "--memory" in install("--memory", "lots").stderr
