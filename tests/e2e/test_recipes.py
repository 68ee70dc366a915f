"""The examples of docs/users/tools.md, with the real programs."""

import http.server
import json
import re
import shutil
import signal
import threading
import urllib.request
from pathlib import Path

import pytest
from harness import PATIENCE, PYTHON, wait_until
from look_alikes import TOOLS, Shell, needs_tools
from test_pytorch import TORCH

pytestmark = [pytest.mark.tools, pytest.mark.timeout(600)]

REPOSITORY = Path(__file__).parents[2]
PAGE = (REPOSITORY / "docs/users/tools.md").read_text()
LONG = 8 * PATIENCE

# It returns only when a second call is running too, which proves that they run side by side.
TRAIN = """
import os, pathlib, time

def train(lr):
    pathlib.Path(f"began-{os.environ['GPU_LEASE_JOB_ID']}").write_text(os.environ["GPU_LEASE_INDICES"])
    while len(list(pathlib.Path().glob("began-*"))) < 2 and os.path.exists("train.py"):
        time.sleep(0.05)
    return lr * 10
"""


def recipe(shell, heading):
    """Writes the section's files, and returns its blocks of shell."""
    section = PAGE.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    for name, text in re.findall(r"```python\n# (\S+)\n(.*?)```", section, re.S):
        shell.write(name, text)
    return re.findall(r"```sh\n(.*?)```", section, re.S)


def gpus_used(shell):
    """What each job that trained was given."""
    return sorted(path.read_text() for path in shell.folder.glob("began-*"))


def history(server):
    jobs = json.loads(server.output("history", "--json"))["jobs"]
    return sorted(jobs, key=lambda job: job["id"])


def await_sweep(server, said):
    sweep = int(re.match(r"Job (\d+) submitted", said)[1])
    assert server.spawn("wait", sweep).wait(LONG) == 0, server.output("show", sweep)


@pytest.fixture
def shell(plain_server):
    shell = Shell(plain_server, TOOLS, look_alikes=False)
    shell.write("train.py", TRAIN)
    return shell


@needs_tools
def test_submitit_maps_a_function_over_the_gpus(shell):
    assert shell.output(recipe(shell, "submitit")[0], LONG) == "[1.0, 0.1, 0.01]"
    assert set(gpus_used(shell)) == {"0", "1"}
    assert [(job["count"], job["time_limit_s"]) for job in history(shell.server)] == [(1, 3600)] * 3


SAVING = """
import os, time

def saving():
    print(file=open("saving", "w"), flush=True)
    while not os.path.exists("extended") and os.path.exists("saving"):
        time.sleep(0.05)
"""


def bring_signal_forward(server, job):
    """For one that is 90 seconds ahead of the limit. The next attempt has its time back."""
    server.output("update", job, "--time", "90.1s")
    server.sandbox.read("saving")
    server.output("extend", job, "1h")
    server.sandbox.touch("extended")


SUBMITIT = """
import submitit

class Counter(submitit.helpers.Checkpointable):
    steps = 0
    def checkpoint(self):
        saving()
        return super().checkpoint()
    def __call__(self):
        self.steps += 1
        print("ready", self.steps, file=open("ready", "w"), flush=True)
        while self.steps < 2:
            time.sleep(0.05)
        return self.steps, os.environ["SLURM_RESTART_COUNT"]

def rank():
    return submitit.JobEnvironment().local_rank, os.environ["CUDA_VISIBLE_DEVICES"]

executor = submitit.AutoExecutor(folder="logs", cluster="slurm")
executor.update_parameters(gpus_per_node=1, timeout_min=60)
failing = executor.submit(lambda: 1 / 0)
print("ZeroDivisionError" in str(failing.exception()))
print(executor.submit(Counter()).result())
executor.update_parameters(gpus_per_node=2, tasks_per_node=2, slurm_gpus_per_task=1)
print(executor.submit(rank).results())
executor.update_parameters(slurm_additional_parameters={"hold": True})
held = executor.map_array(abs, [1, 2, 3])
held[1].cancel()
print([job.get_info(mode="force")["State"].split()[0] for job in held])
"""


@needs_tools
def test_submitit_reports_a_failure_and_requeues_at_the_limit(plain_server, sandbox):
    shell = Shell(plain_server, TOOLS)
    shell.write("launch.py", SAVING + SUBMITIT)
    launcher = shell.spawn("python launch.py")
    wait_until(lambda: sandbox.has("ready"), patience=LONG)
    bring_signal_forward(plain_server, 2)
    printed, errors = launcher.communicate(timeout=LONG)
    assert printed.splitlines() == [
        "True",
        "(2, '1')",
        "[(0, '0'), (1, '1')]",
        "['PENDING', 'CANCELLED', 'PENDING']",
    ], errors
    assert shell.output("sacct -nPX -j 1,2 -o State,Restarts") == "FAILED|0\nCOMPLETED|1"


LIGHTNING = """
import pathlib, lightning, torch

class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 1)
    def training_step(self, batch):
        return torch.nn.functional.mse_loss(self.layer(batch), batch.sum(1, keepdim=True))
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)
    def on_save_checkpoint(self, checkpoint):
        saving()
    def on_train_start(self):
        print(f"rank {self.global_rank} of {self.trainer.world_size} from {self.global_step}")
    def on_train_batch_end(self, *rest):
        if self.global_step == 10 and "SLURM_RESTART_COUNT" not in os.environ:
            pathlib.Path(f"training-{self.global_rank}").touch()
            while not self.trainer.received_sigterm and os.path.exists("train.py"):
                time.sleep(0.02)

trainer = lightning.Trainer(
    max_steps=20, accelerator="cpu", devices=2, logger=False, enable_progress_bar=False)
trainer.fit(Model(), torch.utils.data.DataLoader(torch.randn(1024, 4), batch_size=4))
"""


@pytest.mark.skipif(not TORCH.exists(), reason="needs PyTorch, from scripts/install-conda")
def test_lightning_requeues_itself_and_resumes(make_server, sandbox):
    server = make_server(root=True, config='[jobs]\ngrace = "3s"\n')
    shell = Shell(
        server, TORCH, OMP_NUM_THREADS="1", GLOO_SOCKET_IFNAME="lo", MASTER_ADDR="127.0.0.1"
    )
    shell.write("train.py", SAVING + LIGHTNING)
    shell.write("job.sh", recipe(shell, "Lightning")[0])
    job = int(shell.output("sbatch --parsable --open-mode=append job.sh"))
    wait_until(lambda: sandbox.has("training-0") and sandbox.has("training-1"), patience=LONG)
    bring_signal_forward(server, job)
    assert server.spawn("wait", job).wait(LONG) == 0, server.logs(job)
    starts = re.findall(r"rank (\d) of 2 from (\d+)", server.logs(job))
    assert sorted(starts) == [("0", "0"), ("0", "10"), ("1", "0"), ("1", "10")]


STUCK = """
rule stuck:
    output: "never.txt"
    resources: runtime=1
    shell: "echo $SLURM_JOB_ID > stuck; sleep 600"
"""


@pytest.mark.skipif(not shutil.which("snakemake"), reason="needs scripts/install-deps clients")
@pytest.mark.parametrize("limit", ["shortened", pytest.param("whole", marks=pytest.mark.slow)])
def test_snakemake_runs_steps_with_and_without_gpus_and_sees_a_timeout(
    plain_server, sandbox, limit
):
    (sandbox.folder / "bin").mkdir()
    (sandbox.folder / "bin/python").symlink_to(PYTHON)
    shell = Shell(plain_server, sandbox.folder / "bin", look_alikes=False)
    command = recipe(shell, "Snakemake")[0].strip()
    shell.write("Snakefile", (shell.folder / "Snakefile").read_text() + STUCK)
    for name in ("train.py", "prepare.py"):
        shell.write(name, "import os; print([os.environ['CUDA_VISIBLE_DEVICES']])")
    snakemake = shell.spawn(f"{command} model.txt never.txt")
    wait_until(lambda: sandbox.has("stuck"), patience=LONG)
    stuck = sandbox.read("stuck")
    if limit == "shortened":
        plain_server.end_soon(stuck)
    errors = snakemake.communicate(timeout=LONG)[1]
    assert snakemake.returncode == 1 and f"'{stuck}' failed, SLURM status is: 'TIMEOUT'" in errors
    assert [sandbox.read("data.txt"), sandbox.read("model.txt")] == ["['']", "['0']"]


APP = """
import time, hydra
from train import train

@hydra.main(version_base=None, config_path=".", config_name="config")
def main(config):
    if config.lr == "stuck":
        print(file=open("stuck", "w"), flush=True)
        time.sleep(600)
    folder = hydra.core.hydra_config.HydraConfig.get().runtime.output_dir
    print(train(1 / config.lr), file=open(f"{folder}/result", "w"), flush=True)

main()
"""


@pytest.fixture
def hydra(shell):
    shutil.copytree(REPOSITORY / "python", shell.folder / "package")
    shell.env["PYTHONPATH"] = str(shell.folder / "package")
    shell.write("app.py", APP)
    shell.write("config.yaml", "lr: 1\n")
    return shell


@needs_tools
def test_hydra_runs_a_multirun_side_by_side_with_a_gpu_each(hydra):
    hydra.output(recipe(hydra, "Hydra")[0], LONG)
    results = sorted(hydra.folder.glob("multirun/*/*/*/result"))
    assert [path.read_text() for path in results] == ["100.0\n", "1000.0\n", "10000.0\n"]
    assert set(gpus_used(hydra)) == {"0", "1"}
    asked = [(job["name"], job["count"], job["time_limit_s"]) for job in history(hydra.server)]
    assert asked == [("app", 1, 7200)] * 3


@needs_tools
def test_hydra_reports_runs_that_fail_or_are_stopped(hydra):
    line = "exec python app.py -m hydra/launcher=gpu_lease"
    failed = hydra.spawn(f"{line} lr=0 +hydra.launcher.more.retries=1")
    assert "ZeroDivisionError" in failed.communicate(timeout=LONG)[1] and failed.returncode == 1
    assert "in main" in hydra.server.logs(2, "--stderr") and hydra.server.show(2)["attempt"] == 2
    late = hydra.spawn(f"{line} lr=stuck hydra.launcher.time=1s")
    assert "job 4 is timed_out" in late.communicate(timeout=LONG)[1]
    interrupted = hydra.spawn(f"rm -f stuck; {line} lr=stuck", preexec_fn=allow_interrupts)
    wait_until(
        lambda: hydra.server.status()["jobs"] and hydra.server.sandbox.has("stuck"), patience=LONG
    )
    interrupted.send_signal(signal.SIGINT)
    assert hydra.server.wait(5) == 143


def allow_interrupts():
    """Tests that run in the background inherit an ignored SIGINT."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


@needs_tools
def test_optuna_shares_one_study_among_tasks(shell):
    await_sweep(shell.server, shell.output(recipe(shell, "Optuna")[0]))
    trials = json.loads(
        shell.output("optuna trials --study-name lr --storage study.log -f json", LONG)
    )
    assert [trial["state"] for trial in trials] == ["COMPLETE"] * 6
    assert len({trial["params"]["lr"] for trial in trials}) == 6
    assert set(gpus_used(shell)) == {"0", "1"}


LOGGER = """
import sys, wandb
if __name__ == "__main__":
    lr = float(sys.argv[1].removeprefix("--lr="))
    mode = "offline" if "WANDB_SWEEP_ID" in os.environ else None
    with wandb.init(config={"lr": lr}, mode=mode) as run:
        run.log({"loss": train(lr)})
        print(run.config["lr"], run.offline, file=open("logged", "a"), flush=True)
"""


class SweepServer(http.server.BaseHTTPRequestHandler):
    """As much of W&B's API as an agent needs. Each agent is given one run."""

    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        data = {
            "viewer": {"entity": "my-team"},
            "project": {"sweep": {"config": "{}", "runs": {"edges": []}}},
        }
        if "createAgent" in asked["query"]:
            data = {"createAgent": {"agent": {"id": self.server.names.pop()}}}
        elif "agentHeartbeat" in asked["query"]:
            agent = asked["variables"]["id"]
            lr = self.server.runs.pop(agent, None)
            run = {
                "type": "run",
                "run_id": agent,
                "program": "train.py",
                "args": {"lr": {"value": lr}},
            }
            data = {"agentHeartbeat": {"commands": json.dumps([run] if lr else [])}}
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"data": data}).encode())

    def log_message(self, *arguments):
        pass


@needs_tools
@pytest.mark.parametrize("example", [0, 1], ids=["agents", "grid"])
def test_wandb_runs_a_sweep(request, shell, example):
    api = http.server.ThreadingHTTPServer(("127.0.0.1", 0), SweepServer)
    api.names, api.runs = ["one", "two"], {"one": 0.1, "two": 0.01}
    threading.Thread(target=api.serve_forever).start()
    request.addfinalizer(api.server_close)
    request.addfinalizer(api.shutdown)
    shell.env |= {
        "WANDB_BASE_URL": f"http://127.0.0.1:{api.server_port}",
        "WANDB_API_KEY": "0" * 40,
    }
    shell.env["WANDB_ERROR_REPORTING"] = "false"
    shell.write("train.py", TRAIN + LOGGER)
    await_sweep(shell.server, shell.output(recipe(shell, "Weights & Biases")[example]))
    assert sorted(shell.server.sandbox.read("logged").splitlines()) == ["0.01 True", "0.1 True"]
    assert len(list(shell.folder.glob("wandb/offline-run-*"))) == 2
    assert gpus_used(shell) == ["0", "1"]


XDIST = """
import os, pathlib

def test_it(worker_id):
    pathlib.Path(f"began-{worker_id}").write_text(os.environ["CUDA_VISIBLE_DEVICES"])
"""


@needs_tools
def test_each_xdist_worker_has_a_gpu_of_the_lease(make_server):
    server = make_server(gpus=3)
    server.hold("--ids", 0)
    shell = Shell(server, TOOLS, look_alikes=False, PYTEST_ADDOPTS="--dist=each test_it.py")
    shell.write("test_it.py", XDIST)
    shell.output(recipe(shell, "pytest-xdist")[0], LONG)
    assert gpus_used(shell) == ["1", "2"]


SERVER = """#!/usr/bin/python3
import argparse, http.server, os
parser = argparse.ArgumentParser()
parser.add_argument("words", nargs=2)
for flag in ("--host", "--port", "--gpu-memory-utilization", "--tensor-parallel-size"):
    parser.add_argument(flag, required=True)
given = parser.parse_args()
server = http.server.HTTPServer((given.host, int(given.port)), http.server.SimpleHTTPRequestHandler)
print(os.getpid(), given.gpu_memory_utilization, file=open(f"told-{given.port}", "w"), flush=True)
server.serve_forever()
"""


def test_two_servers_share_a_gpu_with_a_port_and_a_fraction_each(make_server, sandbox):
    server = make_server(gpus=1)
    shell = Shell(server, sandbox.folder, look_alikes=False)
    shell.write("vllm", SERVER)
    (sandbox.folder / "vllm").chmod(0o755)
    processes = []
    for job in (1, 2):
        shell.output(recipe(shell, "vLLM and SGLang")[0])
        port = wait_until(lambda: server.show(job)["port"])
        sandbox.read(f"told-{port}")
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        pid, fraction = direct.open(f"http://127.0.0.1:{port}/told-{port}").read().split()
        processes.append({"pid": int(pid), "memory_mib": round(float(fraction) * 81559)})
        assert processes[-1]["memory_mib"] == pytest.approx(0.9 * 30e9 / 2**20, rel=0.01)
    server.machine.change(0, processes=processes)
    assert [process["job"] for process in server.status()["gpus"][0]["processes"]] == [1, 2]
    server.output("kill", 1, 2)
    server.machine.change(0, processes=[])
    line = "gpu-lease exec echo '%%{gpu.fraction}'"
    assert server.result_of(line, "--share", "--memory", "40780MiB") == "0.4500\n"
    assert server.result_of(line) == "0.9000\n"
