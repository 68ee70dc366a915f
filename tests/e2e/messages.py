"""Makes the programs print the messages that docs/troubleshooting.md quotes."""

import os

from harness import until_file, wait_until

BLOCKED = until_file("never")


class Transcript:
    """Runs commands against a server with four GPUs, and keeps all that they print."""

    def __init__(self, server):
        self.server = server
        self.base_config = server.config.read_text()
        self.text = ""

    def say(self, line):
        result = self.server.call_program("bash", "-c", line)
        self.text += result.stdout + result.stderr
        return result.stdout + result.stderr

    def until(self, line, words):
        wait_until(lambda: words in self.say(line), f"{words!r} from {line!r}")

    def occupy(self, *flags):
        return self.server.submit_line(BLOCKED, *flags)

    def start(self, *flags):
        job = self.occupy(*flags)
        self.server.await_job(job, state="running")
        return job

    def why(self, *flags):
        self.say(f"gpuq why {self.occupy(*flags)}")

    def ended(self, line, *flags):
        job = self.server.submit_line(line, *flags)
        self.say(f"gpuq wait {job}")
        return job

    def configure(self, text):
        self.server.config.write_text(f"{self.base_config}{text}\n")
        self.say("gpuq admin reload")

    def clear(self):
        self.server.call("kill", "--mine")
        wait_until(lambda: not self.server.status()["jobs"])


def refusals(said):
    said.say("printf '#!/bin/sh\\r\\n' > train.sh; chmod +x train.sh; touch train.py")
    said.say("gpuq submit -- ./train.sh; printf '#!/bin/sh\\n#SBATCH --gres=gpu:2\\n' > train.sh")
    for line in (
        "run --gpus 8 true",
        "run --memory 100 true",
        "submit --time 48 true",
        "submit --mem=64G true",
        "submit -- pytohn train.py",
        "run -- pytohn train.py",
        "submit -- 'python train.py'",
        "submit -- conda activate lab",
        "submit -- ./train.py",
        "submit -- bash train.sh",
        "submit bash train.sh --gpus 2",
        "submit --key once true; gpuq submit --key once true",
        "run -- env CUDA_VISIBLE_DEVICES=3 true",
        "run --simulate 4 true",
        "status --socket missing.sock",
    ):
        said.say(f"gpuq {line}")
    said.say("setpriv --no-new-privs gpuq submit true")


def waits(said):
    holder = said.start("--gpus=2", "--time=4h")
    said.say("gpuq run --gpus 4 true; gpuq run --gpus 4 --wait-timeout 0.1s true")
    said.say("gpuq reserve --gpus 4 --begin +1h --time 1h")
    said.why("--gpus=4", "--time=1h")
    said.why("--time=8h")
    said.say(f"gpuq extend {holder} 1h")
    for flags in (["--hold"], ["--after", holder], ["--begin", "+2h"], ["--preemptible", "-g4"]):
        said.why(*flags)
    said.clear()
    said.start("--array=1-20", "--time=1h")
    said.why("--gpus=4", "--time=1h")
    said.clear()
    said.say(f"gpuq why {said.start('--array=1-3', '--max-parallel=2') + 3}")
    said.clear()
    booking = said.server.output("reserve", "--quiet", "--gpus=4", "--begin=+3h", "--time=1h")
    said.why()
    said.why("--in", booking.strip())
    said.clear()
    said.server.await_job(said.server.hold().job, state="running")
    said.say("gpuq reserve --gpus 4 --begin +1h --time 1h")
    said.clear()
    said.configure("[limits]\nmax_gpus = 2")
    said.say("gpuq run --gpus 3 true")
    said.start("--gpus=2")
    said.why()
    said.clear()
    said.configure("")


def ends(said):
    said.say(f"gpuq run --time 0.1s sh -c '{BLOCKED}'")
    failed = said.ended("echo 'torch.OutOfMemoryError: CUDA out of memory.' >&2; exit 1")
    said.say(f"gpuq submit --wait --after {failed} true")
    said.ended("kill -9 $$")
    said.ended(BLOCKED, "--time=1m", "--warn=TERM@59.5s")
    said.say(f"gpuq run sh -c '({BLOCKED} & {BLOCKED}) >/dev/null 2>&1 &'")


def faults(said):
    machine = said.server.machine
    said.say("gpuq admin drain 3 --reason 'fan noise'")
    said.why("--ids=3")
    said.say("gpuq admin resume 3")
    said.clear()
    machine.change(1, processes=[{"pid": os.getpid(), "memory_mib": 4000}])
    machine.change(2, unlisted_memory_mib=8000)
    machine.change(3, xids=[79])
    job = said.occupy("--gpus=4", "--hold")
    for words in ("4,000 MiB", "gpus.unlisted_memory", "Xid"):
        said.until("gpuq status", words)
    said.say(f"gpuq release {job}; gpuq why {job}")
    said.say("gpuq doctor")
    said.clear()
    for text in ("[limits]\nmax_gpu = 2", "[run]\nmax_time = 8", "[run]\n[run]"):
        said.configure(text)
    said.configure('[admin]\ngroup = "gpu-admins-to-be"')


def provoke_all(server):
    said = Transcript(server)
    for scene in (refusals, waits, ends, faults):
        scene(said)
        said.clear()
    return said.text + server.log.read_text()
