"""Users who run, submit, book, update and kill at random, and remember what they were told."""

import itertools
import random
import signal
import time
from collections import Counter
from dataclasses import dataclass, replace

from campaign import request as requests
from campaign.client import Client

FILLER_PATIENCE = 15


@dataclass
class Booking:
    """Its times are on the clock of the jobs' record, and never later than the daemon's own."""

    gpus: int
    begin: int
    end: int


class Workload:
    def __init__(self, server, folder, submitters, output_disk=None):
        self.server = server
        self.folder = folder
        self.submitters = submitters
        self.output_disk = output_disk
        # In a cgroup with a memory limit, the daemon offers less than the machine has.
        self.host_ram_mib = server.status()["host"]["ram_mib"]
        self.counts = Counter()
        self.client = Client(server, folder, self.counts)
        self.tags = itertools.count()
        self.requests = {}  # By tag: what the job is to run with.
        self.runs = {}  # By tag: the exit status.
        self.acknowledged = {}  # By tag: the job's id.
        self.bookings = {}  # By id.
        # These hold tags.
        self.excused = set()  # A kill or a time limit may have ended the job at any point.
        self.updated = set()
        self.updated_before_a_kill = set()  # The daemon died between the update and the start.
        self.maybe_updated = {}  # To what, by an update that was never acknowledged.
        self.filler_since = {}  # By id: when its owner began to wait for it.
        self.feature_weight = 1  # Scales how often users submit more than ordinary jobs.
        self.stopping = False

    def remember(self, tags, request):
        self.requests.update(dict.fromkeys(tags, request))
        if request.ends_at_its_limit:
            self.excused.update(tags)

    def try_briefly(self, user, tag, words):
        """Whether that was the end of it."""
        status = self.client.outcome_of(
            self.client.spawn(user, "run", "--key", tag, "--wait-timeout", "20ms", *words)
        )
        if status == 75:
            self.counts["returns with a key"] += 1
        else:
            self.runs[tag] = status
        return status != 75

    def run(self, chance, user, request=None):
        """Returns the job's tag."""
        tag = f"run{next(self.tags)}"
        flags = chance.choices([["--wait"], ["--wait-timeout", "20ms"], []], [8, 1, 1])[0]
        request = request or requests.draw_ordinary(chance, self.host_ram_mib)
        self.remember([tag], request)
        words = request.words(self.folder, tag)
        if chance.random() < 0.05:
            # As an agent does, it gives up once and comes back to its place.
            flags = ["--key", tag, "--wait"]
            if self.try_briefly(user, tag, words):
                return tag
        process = self.client.spawn(user, "run", *flags, *words)
        if chance.random() < 0.15:
            self.excused.add(tag)
            time.sleep(chance.expovariate(20))
            process.send_signal(chance.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGINT]))
            self.counts["clients signalled"] += 1
        self.runs[tag] = self.client.outcome_of(process)
        return tag

    def queue(self, chance, user, request, tasks, *flags):
        """Submits a job, or a sweep of that many tasks. Returns its id and its jobs' tags."""
        key = f"job{next(self.tags)}"
        flags = ["--key", key, *flags]
        if tasks:
            flags += ["--array", f"0-{tasks - 1}", *chance.choice([[], ["--max-parallel", 3]])]
        if self.output_disk and chance.random() < 0.25:
            name = f"{user}-%{{task.index}}" if tasks else user
            flags += ["--output", self.output_disk.folder / name]
        words = request.words(self.folder, key + ".%{task.index}" if tasks else key)
        reply = self.client.insist(user, "submit", *flags, *words)
        if "error" in reply:
            assert request.booking and self.is_over(request.booking), reply
            return None, []
        job = reply["id"]
        ids = {f"{key}.{task}": job + 1 + task for task in range(tasks)} or {key: job}
        self.remember(ids, request)
        self.acknowledged.update(ids)
        return job, list(ids)

    def see_through(self, chance, user, job, tags):
        """Waits for the job, and now and then kills it first."""
        if chance.random() < 0.08:
            self.excused.update(tags)
            time.sleep(chance.expovariate(30))
            self.client.insist(user, "kill", job)
            self.counts["kill commands"] += 1
        self.client.await_end(user, job)

    def submit(self, chance, user):
        request = requests.draw_ordinary(chance, self.host_ram_mib)
        request = replace(request, retries=chance.choices([0, 1], [9, 1])[0])
        # Few jobs that book a part of the host can run at once.
        most = 12 if request.cpus or request.ram_mib else 80
        tasks = chance.choice([0, 0, chance.randint(2, most)])
        self.see_through(chance, user, *self.queue(chance, user, request, tasks))

    def submit_filler(self, chance, user):
        request = requests.draw_filler(chance, self.host_ram_mib)
        job, tags = self.queue(chance, user, request, 0 if request.ids else chance.randint(2, 8))
        if request.ids:
            # Other jobs preempt it only on a full machine, but this one wants those very GPUs.
            time.sleep(chance.uniform(0, 0.1))
            self.run(chance, user, requests.Request("succeeds", (0,), request.gpus, request.ids))
        self.filler_since[job] = time.monotonic()
        self.see_through(chance, user, job, tags)
        del self.filler_since[job]

    def make_room_for_filler(self):
        """On a machine that never idles, filler may rightly wait for ever and would seem stuck."""
        due = time.monotonic() - FILLER_PATIENCE
        for job, since in self.filler_since.copy().items():
            while since < due and job in self.filler_since and not self.stopping:
                time.sleep(0.02)

    def submit_requeued(self, chance, user):
        request = requests.draw_requeued(chance)
        self.see_through(chance, user, *self.queue(chance, user, request, chance.choice([0, 3])))

    def daemon_dies_soon(self):
        daemon, due = self.server.daemon, time.monotonic() + 0.5
        while daemon.returncode is None and not self.stopping and time.monotonic() < due:
            time.sleep(0.02)
        return daemon.returncode is not None

    def submit_and_update(self, chance, user):
        request, changed = requests.draw_update(chance, self.host_ram_mib)
        # Unless the job is held, the update races with its start.
        held = chance.random() < 0.7
        tasks = chance.choice([0, chance.randint(2, 8)]) if held else 0
        job, tags = self.queue(chance, user, request, tasks, *["--hold"] * held)
        stored = self.client.change(user, "update", job, *changed.resource_flags())
        if stored:
            self.remember(tags, changed)
            self.updated.update(tags)
        else:
            self.maybe_updated.update(dict.fromkeys(tags, changed))
        if held:
            if stored and chance.random() < 0.4 and self.daemon_dies_soon():
                self.updated_before_a_kill.update(tags)
            self.client.change(user, "release", job)
        self.see_through(chance, user, job, tags)

    def is_over(self, booking):
        return time.monotonic_ns() >= self.bookings[booking].end

    def book(self, chance, user, length_ms):
        """The booking's id, or None. One whose answer is lost soon ends by itself."""
        gpus, ahead_ms = chance.randint(1, 3), chance.randint(20, 250)
        begin = time.monotonic_ns() + ahead_ms * 10**6
        flags = ["--gpus", gpus, "--begin", f"+{ahead_ms}ms", "--time", f"{length_ms}ms"]
        reply = self.client.ask(user, "reserve", *flags)
        booking = Booking(gpus, begin, begin + length_ms * 10**6)
        if reply is None or "error" in reply:
            assert reply is None or time.monotonic_ns() >= booking.end, reply
            self.counts["bookings refused"] += 1
            return None
        self.bookings[reply["id"]] = booking
        return reply["id"]

    def book_and_use(self, chance, user):
        runs_out = chance.random() < 0.4
        booking = self.book(chance, user, chance.randint(200, 600) if runs_out else 3000)
        if booking is None:
            return
        gpus = self.bookings[booking].gpus
        request = requests.draw_inside(chance, self.host_ram_mib, booking, gpus)
        job, tags = self.queue(chance, user, request, chance.randint(2, 8))
        request = requests.draw_inside(chance, self.host_ram_mib, booking, gpus)
        tags.append(self.run(chance, user, request))
        if job:
            self.client.await_end(user, job)
        if self.is_over(booking):
            self.excused.update(tags)
        elif not runs_out:
            self.bookings[booking].end = time.monotonic_ns()
            self.client.insist(user, "kill", booking)

    def act_as(self, user, seed):
        chance = random.Random(seed)
        weights = {self.run: 44}
        if user in self.submitters:
            weights[self.submit] = 44
            features = {self.submit_filler: 3, self.submit_requeued: 2}
            features |= {self.submit_and_update: 5, self.book_and_use: 4}
            weights |= {action: self.feature_weight * own for action, own in features.items()}
        while not self.stopping:
            chance.choices(list(weights), list(weights.values()))[0](chance, user)
            self.make_room_for_filler()
