"""What the campaign's jobs ask for, and how each kind of request is drawn."""

import os
from dataclasses import dataclass, replace

# A manner of campaign-job, its longest time in milliseconds, and how common it is.
MANNERS = [
    ("succeeds", 0, 600),
    ("succeeds", 30, 300),
    ("fails", 10, 60),
    ("detaches", 400, 15),
    ("orphans", 400, 15),
    ("ignores", 600, 10),
]
PROCESSORS = sorted(os.sched_getaffinity(0))
MINUTE_MS = 60_000
SHORT_LIMIT_MS = 100


@dataclass(frozen=True)
class Request:
    manner: str
    lengths_ms: tuple  # Of each attempt. The last length is also that of any further attempts.
    gpus: int = 1
    ids: tuple = ()
    cpus: int = 0
    ram_mib: int = 0
    limit_ms: int = 10 * MINUTE_MS
    retries: int = 0
    requeues: int = 0
    preemptible: bool = False
    booking: int = 0

    @property
    def resumes(self):
        return self.preemptible or self.requeues > 0

    @property
    def ends_at_its_limit(self):
        return self.limit_ms == SHORT_LIMIT_MS and not self.requeues

    def resource_flags(self):
        """Those that `update` takes too."""
        flags = ["--ids", ",".join(map(str, self.ids))] if self.ids else ["--gpus", self.gpus]
        # A job with no GPU books one processor without asking.
        if self.cpus > (self.gpus == 0):
            flags += ["--cpus", self.cpus]
        if self.ram_mib:
            flags += ["--ram", f"{self.ram_mib}MiB"]
        return [*flags, "--time", f"{self.limit_ms}ms"]

    def words(self, folder, tag):
        """The flags and the command, for `run` or `submit`."""
        flags = self.resource_flags() + ["--preemptible"] * self.preemptible
        optional = {"--retries": self.retries, "--requeue": self.requeues, "--in": self.booking}
        for flag, value in optional.items():
            flags += [flag, value] if value else []
        lengths = ",".join(map(str, self.lengths_ms))
        return [*flags, "--", "campaign-job", folder, tag, self.manner, lengths]


def draw_gpus(chance):
    return chance.choices([1, 2, 4], [85, 12, 3])[0]


def with_host(chance, request, host_ram_mib, how_often):
    """Books processors, or so much memory that a third such job has to wait, or both."""
    if chance.random() >= how_often:
        return request
    cpus = chance.choices([1, min(2, len(PROCESSORS))], [4, 1])[0]
    ram_mib = host_ram_mib * 2 // 5
    choices = [{"cpus": cpus}, {"ram_mib": ram_mib}, {"cpus": cpus, "ram_mib": ram_mib}]
    return replace(request, **chance.choice([*choices, {"cpus": cpus, "gpus": 0, "ids": ()}]))


def draw_ordinary(chance, host_ram_mib):
    manner, longest, _ = chance.choices(MANNERS, [one[2] for one in MANNERS])[0]
    request = Request(manner, (chance.randint(0, longest),), gpus=draw_gpus(chance))
    if chance.random() < 0.03:
        request = replace(request, gpus=2, ids=tuple(chance.sample(range(8), 2)))
    if manner == "ignores":
        request = replace(request, limit_ms=SHORT_LIMIT_MS)
    return with_host(chance, request, host_ram_mib, 0.08)


def draw_resuming_manner(chance):
    return chance.choices(["succeeds", "ignores"], [5, 1])[0]


def draw_filler(chance, host_ram_mib):
    """Each attempt has less left to do, so that even a busy machine lets the job end."""
    lengths = (chance.randint(100, 500), 100, 10)
    request = Request(draw_resuming_manner(chance), lengths, draw_gpus(chance), preemptible=True)
    if chance.random() < 0.6:
        request = replace(request, ids=tuple(chance.sample(range(16), request.gpus)))
    return with_host(chance, request, host_ram_mib, 0.1)


def draw_requeued(chance):
    """It overruns its limit for some attempts, which may be more than it is allowed."""
    requeues = chance.randint(1, 2)
    lengths = (2000,) * chance.randint(1, requeues + 1) + (0,)
    manner = draw_resuming_manner(chance)
    return Request(manner, lengths, draw_gpus(chance), limit_ms=SHORT_LIMIT_MS, requeues=requeues)


def draw_update(chance, host_ram_mib):
    """A request, and what it is changed to. The GPUs and the time limit always differ."""
    before, after = chance.sample([1, 2, 3], 2)
    request = Request("succeeds", (chance.randint(0, 30),), gpus=before)
    changed = replace(request, gpus=after, limit_ms=chance.choice([5, 20]) * MINUTE_MS)
    return request, with_host(chance, changed, host_ram_mib, 0.2)


def draw_inside(chance, host_ram_mib, booking, gpus):
    request = draw_ordinary(chance, host_ram_mib)
    return replace(request, booking=booking, gpus=min(request.gpus, gpus), ids=())
