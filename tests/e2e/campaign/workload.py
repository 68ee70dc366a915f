"""Users who run, submit and kill at random, and remember what they were told."""

import itertools
import json
import random
import signal
import subprocess
import time
from collections import Counter

from harness import as_user, wait_until

# A manner of campaign-job, its longest time in milliseconds, and how common it is.
MANNERS = [
    ("succeeds", 0, 600),
    ("succeeds", 30, 300),
    ("fails", 10, 60),
    ("detaches", 400, 15),
    ("orphans", 400, 15),
    ("ignores", 600, 10),
]
AWAY_OR_BUSY = (75, 125)


class Workload:
    def __init__(self, server, folder, submitters, output_disk=None):
        self.server = server
        self.folder = folder
        self.submitters = submitters
        self.output_disk = output_disk
        self.environment = server.sandbox.environment | {"GPU_LEASE_SOCKET": str(server.socket)}
        self.tags = itertools.count()
        self.manners = {}  # By tag.
        self.runs = {}  # By tag: the exit status.
        self.acknowledged = {}  # By tag: the job's id, and how many attempts it may have.
        self.excused = (
            set()
        )  # Tags of jobs that a kill or a time limit may have ended at any point.
        self.counts = Counter()
        self.stopping = False

    def spawn(self, user, *words, output=subprocess.DEVNULL):
        # Popen's own change of user needs a fork, which is slow in a process of this size.
        ids = as_user(user)
        become = (
            f"setpriv --reuid {ids['user']} --regid {ids['group']} --clear-groups" if ids else ""
        )
        return subprocess.Popen(
            [*become.split(), self.server.sandbox.programs / "gpu-lease", *map(str, words)],
            env=self.environment,
            cwd=self.folder,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.DEVNULL,
        )

    def insist(self, user, command, *words):
        """Repeats a command that is safe to repeat, until a daemon has answered it."""

        def answer():
            process = self.spawn(user, command, "--json", *words, output=subprocess.PIPE)
            reply = json.loads(process.communicate()[0])
            if "error" in reply and process.returncode in AWAY_OR_BUSY:
                return None
            return reply

        return wait_until(answer, f"an answer to {command} {words}")

    def outcome_of(self, process):
        """It may wait long behind a slow sweep, but only while the jobs up to its own move on."""
        left = None
        while True:
            try:
                return process.wait(60)
            except subprocess.TimeoutExpired:
                jobs = self.insist(None, "status")["jobs"]
            ids = {job["id"] for job in jobs}
            if left is not None and left <= ids:
                process.kill()
                raise AssertionError(f"{process.args} is stuck among {jobs}")
            left = ids if left is None else left & ids
            self.counts["waits of a minute"] += 1

    def request(self, chance, tag):
        manner, longest, _ = chance.choices(MANNERS, [one[2] for one in MANNERS])[0]
        cards = ["--count", chance.choices([1, 2, 4], [85, 12, 3])[0]]
        if chance.random() < 0.03:
            cards = ["--ids", ",".join(map(str, chance.sample(range(8), 2)))]
        limit = "100ms" if manner == "ignores" else "10m"
        command = ["campaign-job", self.folder, tag, manner, chance.randint(0, longest)]
        return manner, [*cards, "--time", limit, "--", *command]

    def try_briefly(self, user, tag, request):
        """Whether that was the end of it."""
        status = self.outcome_of(
            self.spawn(user, "run", "--key", tag, "--wait-timeout", "20ms", *request)
        )
        if status == 75:
            self.counts["returns with a key"] += 1
        else:
            self.runs[tag] = status
        return status != 75

    def run(self, chance, user):
        tag = f"run{next(self.tags)}"
        flags = chance.choices([["--wait"], ["--wait-timeout", "20ms"], []], [8, 1, 1])[0]
        self.manners[tag], request = self.request(chance, tag)
        if self.manners[tag] == "ignores":
            self.excused.add(tag)
        if chance.random() < 0.05:
            # As an agent does, it gives up once and comes back to its place.
            flags = ["--key", tag, "--wait"]
            if self.try_briefly(user, tag, request):
                return
        process = self.spawn(user, "run", *flags, *request)
        if chance.random() < 0.15:
            self.excused.add(tag)
            time.sleep(chance.expovariate(20))
            process.send_signal(chance.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGINT]))
            self.counts["clients signalled"] += 1
        self.runs[tag] = self.outcome_of(process)

    def submit(self, chance, user):
        key = f"job{next(self.tags)}"
        tasks = chance.choice([0, 0, chance.randint(2, 80)])
        retries = chance.choices([0, 1], [9, 1])[0]
        flags = ["--key", key, "--retries", retries]
        if tasks:
            flags += ["--array", f"0-{tasks - 1}", *chance.choice([[], ["--max-parallel", 3]])]
        if self.output_disk and chance.random() < 0.25:
            name = f"{user}-%{{task.index}}" if tasks else user
            flags += ["--output", self.output_disk.folder / name]
        manner, request = self.request(chance, key + ".%{task.index}" if tasks else key)
        job = self.insist(user, "submit", *flags, *request)["id"]
        ids = {f"{key}.{task}": job + 1 + task for task in range(tasks)} or {key: job}
        self.acknowledged.update({tag: (own, retries + 1) for tag, own in ids.items()})
        self.manners.update(dict.fromkeys(ids, manner))
        if manner == "ignores":
            self.excused.update(ids)
        if chance.random() < 0.08:
            self.excused.update(ids)
            time.sleep(chance.expovariate(30))
            self.insist(user, "kill", job)
            self.counts["kill commands"] += 1
        while self.outcome_of(self.spawn(user, "wait", job)) == 125 and not self.has_ended(
            user, job
        ):
            pass

    def has_ended(self, user, job):
        return self.insist(user, "show", job).get("state") not in ("queued", "running")

    def act_as(self, user, seed):
        chance = random.Random(seed)
        while not self.stopping:
            submits = user in self.submitters and chance.random() < 0.5
            (self.submit if submits else self.run)(chance, user)
