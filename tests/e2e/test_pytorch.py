"""Real PyTorch and torchrun, on a busy machine whose driver takes as long as a real one."""

import json
import os
from pathlib import Path

import pytest
from harness import PATIENCE, PYTHON, process_state, wait_until

TORCH = Path(os.environ.get("GPU_LEASE_TEST_TORCH", "/var/tmp/gpu-lease-torch")) / "bin"
CHECK = Path(__file__).parents[2] / "scripts/check-hardware"

pytestmark = [
    pytest.mark.skipif(not TORCH.exists(), reason="needs PyTorch, from scripts/install-conda"),
    pytest.mark.timeout(600),
]

# Each job waits until the other has made its process group, so both hold their ports at once.
TRAIN = """
import json, os, pathlib, sys, time, torch, torch.distributed as dist

dist.init_process_group("gloo")
pathlib.Path(sys.argv[1]).touch()
while not pathlib.Path(sys.argv[2]).exists() and pathlib.Path("train.py").exists():
    time.sleep(0.05)
torch.manual_seed(0)
inputs = torch.randn(256, 4)
data = torch.utils.data.TensorDataset(inputs, inputs.sum(1, keepdim=True))
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for batch, target in torch.utils.data.DataLoader(data, batch_size=4, num_workers=1):
    optimizer.zero_grad()
    loss = torch.nn.functional.mse_loss(model(batch), target)
    loss.backward()
    optimizer.step()
if dist.get_rank() == 0:
    told = {name: os.environ[name] for name in ("MASTER_PORT", "GPU_LEASE_PORT")}
    print(json.dumps(told | {"loss": loss.item(), "ranks": dist.get_world_size()}))
dist.destroy_process_group()
"""

# As Lightning's manual has it, but for the callback that holds the training up for the test.
LIGHTNING = """
import os, pathlib, time, lightning, torch
from lightning.pytorch.callbacks import Callback, OnExceptionCheckpoint

class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 1)
    def training_step(self, batch):
        return torch.nn.functional.mse_loss(self.layer(batch), batch.sum(1, keepdim=True))
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)

class Pace(Callback):
    def on_train_start(self, trainer, model):
        self.first = trainer.global_step
        print("from", self.first)
    def on_train_batch_end(self, trainer, *rest):
        attempt = int(os.environ["GPU_LEASE_ATTEMPT"])
        if attempt < 5 and trainer.global_step == self.first + 36:
            pathlib.Path(f"training-{attempt}").touch()
            while not trainer.received_sigterm and pathlib.Path("train.py").exists():
                time.sleep(0.02)

trainer = lightning.Trainer(
    max_steps=240, accelerator="cpu", logger=False,
    enable_progress_bar=False, enable_model_summary=False,
    callbacks=[OnExceptionCheckpoint(".", "last"), Pace()])
data = torch.utils.data.DataLoader(torch.randn(1024, 4), batch_size=4)
trainer.fit(Model(), data, ckpt_path="last.ckpt" if os.path.exists("last.ckpt") else None)
pathlib.Path("steps").write_text(str(trainer.global_step))
"""

# After the signal it needs more batches than its two loader workers can have made ahead.
SAVER = """
import os, pathlib, signal, sys, torch, torch.distributed as dist

rank = os.environ.get("RANK", "0")
def hear(number, frame):
    with open(f"heard-{rank}", "a") as file:
        print("worker" if torch.utils.data.get_worker_info() else "trainer", file=file)
for number in (signal.SIGTERM, signal.SIGUSR1):
    signal.signal(number, hear)
if "RANK" in os.environ:
    dist.init_process_group("gloo")
model = torch.nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
batches = iter(torch.utils.data.DataLoader(torch.randn(10**6, 4), num_workers=2))
def train(steps):
    for _ in range(steps):
        optimizer.zero_grad()
        model(next(batches)).square().mean().backward()
        optimizer.step()
train(8)
pathlib.Path(f"training-{rank}").touch()
while not os.path.exists(f"heard-{rank}") and os.path.exists("train.py"):
    train(1)
train(64)
if dist.is_initialized():
    dist.barrier()
torch.save(model.state_dict(), f"checkpoint-{rank}")
print("saved")
"""


@pytest.fixture
def server(make_server, sandbox):
    """Its programs listen on every address, so they get a network that has only loopback."""
    server = make_server(gpus=8, root=True, start=False)
    desktop = sandbox.spawn(["sleep", "600"])
    for index in range(8):
        listed = [{"pid": desktop.pid, "memory_mib": 54, "type": "both"}]
        server.machine.change(index, processes=listed, utilization=90)
    server.machine.set(latency_ms={"processes": 4.5, "other": 0.05})
    script = "ip link set lo up && echo $$ > network && exec sleep 600"
    sandbox.spawn(["unshare", "--net", "sh", "-c", script], env={"PATH": os.environ["PATH"]})
    server.in_network = ["nsenter", f"--net=/proc/{sandbox.read('network')}/ns/net"]
    command = server.daemon_command()
    server.daemon_command = lambda: server.in_network + command
    server.start()
    yield server
    server.close()


def test_two_torchrun_jobs_train_side_by_side(server, sandbox, alice):
    (sandbox.folder / "train.py").write_text(TRAIN)
    torchrun = [TORCH / "torchrun", "--nproc-per-node", "%{gpu.count}", "train.py"]
    env = {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    job = server.submit("--gpus", 2, *torchrun, "one", "other", env=env)
    run = [*server.in_network, "setpriv", f"--reuid={alice}", "gpu-lease", "run", "--count", 2]
    foreground = server.spawn_program(*run, *torchrun, "other", "one", env=env, user=None)
    output, errors = foreground.communicate(timeout=10 * PATIENCE)
    assert foreground.returncode == 0, errors
    assert server.wait(job) == 0
    reports = [json.loads(text.splitlines()[-1]) for text in (output, server.logs(job))]
    assert all(one["ranks"] == 2 and one["loss"] < 1e-3 for one in reports)
    assert len({one["MASTER_PORT"] for one in reports}) == 2
    assert all(one["MASTER_PORT"] == one["GPU_LEASE_PORT"] for one in reports)
    assert server.gpu_states() == ["free"] * 8


def test_lightning_resumes_after_two_preemptions_and_two_limits(server, sandbox):
    (sandbox.folder / "train.py").write_text(LIGHTNING)
    flags = ["--ids", 0, "--preemptible", "--requeue", 2, "--time", "10m40s", "--warn", "TERM@10m"]
    job = server.submit(*flags, TORCH / "python", "train.py", env={"OMP_NUM_THREADS": "1"})
    evaluation = server.submit("--after", job, "cat", "steps")
    for attempt in (1, 2, 3, 4):
        wait_until((sandbox.folder / f"training-{attempt}").exists, patience=4 * PATIENCE)
        assert server.show(evaluation)["state"] == "queued"
        if attempt % 2:
            assert server.call("run", "--ids", 0, "true").returncode == 0
    assert server.spawn("wait", job, evaluation).wait(4 * PATIENCE) == 0
    assert server.logs(evaluation) == "240"
    resumed = [int(line.split()[1]) for line in server.logs(job).splitlines() if "from" in line]
    assert resumed == [0, 36, 72, 108, 144]
    earlier = json.loads(server.output("show", job, "--json", "--full"))["earlier_attempts"]
    assert [one["state"] for one in earlier] == ["cancelled", "timed_out"] * 2


@pytest.mark.parametrize("start", ["directly", "script", "torchrun"])
@pytest.mark.parametrize("stop", ["kill", "TERM", "USR1", "preemption"])
def test_a_trainer_with_loader_workers_saves_its_checkpoint(server, sandbox, start, stop):
    (sandbox.folder / "train.py").write_text(SAVER)
    (sandbox.folder / "train.sh").write_text(f"{TORCH}/python train.py 2>&1 | tee log")
    command = {
        "directly": [TORCH / "python", "train.py"],
        "script": ["bash", "train.sh"],
        "torchrun": [TORCH / "torchrun", "--nproc-per-node", 2, "train.py"],
    }[start]
    flags = {"kill": [], "preemption": ["--preemptible"]}.get(stop)
    if flags is None:
        flags = ["--time", "1h5s", "--warn", f"{stop}@1h"]
    env = {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    command = ["sh", "-c", 'echo > started; exec "$@"', "sh", *command]
    job = server.submit("--ids", "0,1", "--grace", "1m", *flags, *command, env=env)
    sandbox.read("started")
    server.stop()  # So that no warning comes while PyTorch loads, however long that takes.
    ranks = range(2 if start == "torchrun" else 1)
    for rank in ranks:
        wait_until((sandbox.folder / f"training-{rank}").exists, patience=4 * PATIENCE)
    server.start()
    if stop == "kill":
        server.output("kill", job)
    elif stop == "preemption":
        server.hold("--wait", "--ids", 0)
        server.await_job(job, state="queued", attempt=2)
        server.output("kill", job)
    assert server.spawn("wait", job).wait(4 * PATIENCE) == (124 if "--warn" in flags else 143)
    assert server.logs(job).count("saved") == len(ranks), server.logs(job, "--stderr")
    for rank in ranks:
        assert sandbox.read(f"heard-{rank}") == "trainer"
        assert (sandbox.folder / f"checkpoint-{rank}").stat().st_size > 0


def test_a_rank_that_exits_first_does_not_cut_the_others_checkpoint_short(server, sandbox):
    leaving = 'if rank == "1":\n    sys.exit(143)\n'
    waiting = 'while not os.path.exists("save") and os.path.exists("train.py"):\n    train(1)\n'
    trainer = SAVER.replace("if dist.is_initialized():\n    dist.barrier()\n", leaving + waiting)
    (sandbox.folder / "train.py").write_text(trainer)
    torchrun = [TORCH / "torchrun", "--nproc-per-node", 2, "--monitor-interval", 5, "train.py"]
    line = ["sh", "-c", 'echo $$ > torchrun; exec "$@"', "sh", *torchrun]
    job = server.submit("--gpus", 2, "--grace", "2m", *line, env={"GLOO_SOCKET_IFNAME": "lo"})
    for rank in (0, 1):
        wait_until((sandbox.folder / f"training-{rank}").exists, patience=4 * PATIENCE)
    server.output("kill", job)
    launcher = sandbox.read_pid("torchrun")
    wait_until(lambda: process_state(launcher) == "T", "torchrun to be paused")
    sandbox.touch("save")
    assert server.spawn("wait", job).wait(4 * PATIENCE) == 143
    assert sandbox.read("heard-0") == "trainer" and sandbox.has("checkpoint-0")


def test_the_hardware_check_writes_its_report(server, sandbox):
    flags = ["--bin", sandbox.programs, "--python", TORCH / "python", "--report", "report.md"]
    command = [*server.in_network, PYTHON, CHECK, *flags, "--simulate", server.machine.path]
    check = sandbox.spawn(command, env={"GLOO_SOCKET_IFNAME": "lo"})
    output, errors = check.communicate(timeout=400)
    report = (sandbox.folder / "report.md").read_text()
    assert check.returncode == 0, report + output + errors
    for step in ("PyTorch under run", "PyTorch under submit", "torchrun", "capture", "kill"):
        assert f"| {step} | passed |" in report
    assert "| nvidia-smi | skipped |" in report and "simulated" in report
    assert '"latency_ms"' in report
