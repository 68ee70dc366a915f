"""The fault campaign. docs/developers/reliability.md says how to run a long one."""

import contextlib
import os
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from campaign.checker import find_violations
from campaign.evidence import read_history, read_record
from campaign.faults import USUAL_LATENCY, Faults, program_of
from campaign.request import PROCESSORS
from campaign.state_disk import state_disk
from campaign.tally import tally
from campaign.workload import Workload
from harness import IS_ROOT, job_cgroups, wait_until
from stalls import freezable_disk

JOBS = int(os.environ.get("CAMPAIGN_JOBS", 2000))
KILLS = int(os.environ.get("CAMPAIGN_KILLS", 20))
SEED = int(os.environ.get("CAMPAIGN_SEED", 1))
DISK = os.environ.get("CAMPAIGN_DISK")
CONFIG = '[jobs]\ngrace = "200ms"\n[gpus]\ndriver_timeout = "300ms"\nprobe_restart = "300ms"\n'
CONFIG += '[run]\nkeep_place = "2s"\n[policy]\npreempt_grace = "200ms"\n'
LOCK = '[enforce]\nmode = "lock"\n'


class Campaign:
    def __init__(self, server, users, while_down, output_disk):
        self.server = server
        self.users = users
        self.folder = server.state.parent
        uuids = [gpu["uuid"] for gpu in server.machine.gpus]
        for name in ["record", *uuids, *(f"cpu{number}" for number in PROCESSORS)]:
            (self.folder / name).touch()
            (self.folder / name).chmod(0o666)
        self.record = open(self.folder / "record")
        self.started = 0
        submitters = users if server.daemon_user is None else [server.daemon_user]
        self.workload = Workload(server, self.folder, submitters, output_disk)
        self.faults = Faults(server, SEED, IS_ROOT, while_down, output_disk)

    def jobs_started(self):
        self.started += self.record.read().count("begins")
        return self.started

    def go(self, jobs, kills):
        """Until that many more jobs have started and daemons been killed, and then until rest."""
        jobs += self.jobs_started()
        last_kill = self.faults.counts["daemons killed"] + kills
        self.workload.stopping = False
        with ThreadPoolExecutor(12) as pool:
            actors = [
                pool.submit(self.workload.act_as, user, f"{SEED} {jobs} {number}")
                for number, user in enumerate((self.users * 12)[:12])
            ]
            try:
                while not any(actor.done() for actor in actors) and (
                    self.jobs_started() < jobs or self.faults.counts["daemons killed"] < last_kill
                ):
                    self.faults.strike(spare_daemon=kills == 0)
            finally:
                self.workload.stopping = True
                self.faults.mend()
        for actor in actors:
            actor.result()
        wait_until(lambda: not self.server.status()["jobs"], "the last jobs to end")

    def violations(self):
        stays = read_record(self.folder / "record")
        return find_violations(stays, self.workload, read_history(self.server), self.faults)

    def features_used(self):
        return tally(read_record(self.folder / "record"), self.workload)

    def make_up_for_unused_features(self):
        """A short campaign may miss one by chance."""
        self.workload.feature_weight = 10
        for _ in range(20):
            if all(self.features_used().values()):
                break
            self.go(0, 3)
        self.workload.feature_weight = 1

    def descriptors(self):
        links = []
        for descriptor in Path(f"/proc/{self.server.daemon.pid}/fd").iterdir():
            with contextlib.suppress(FileNotFoundError):
                links.append(os.readlink(descriptor))
        fences = links.count("anon_inode:bpf-prog")
        assert fences <= 64, "more fences are kept than their cache holds"
        # SQLite keeps those of its readers for reuse, as closing one would drop the writer's locks.
        databases = links.count(str(self.server.state / "private/state.db"))
        assert databases <= 7, "the database is open more often than there are threads to read it"
        return len(links) - fences - databases

    def memory_kib(self):
        status = Path(f"/proc/{self.server.daemon.pid}/status").read_text()
        return int(re.search(r"RssAnon:\s*(\d+)", status)[1])

    def processes(self):
        programs = (program_of(pid) for pid in os.listdir("/proc") if pid.isdigit())
        folder = self.server.sandbox.programs
        return sorted(Path(one).name for one in programs if Path(one).parent == folder)


@contextlib.contextmanager
def small_disk(kind, folder, owner):
    if not IS_ROOT:
        print("without root, the campaign has one user and no disk fills or freezes")
        yield
        return
    # Jobs go on until the last kill, and about 100 start between two kills.
    with state_disk(kind, folder, max(JOBS, 100 * KILLS)):
        shutil.chown(folder, owner or "root")
        yield


@pytest.fixture
def make_campaign(request, make_server, ordinary_user):
    with contextlib.ExitStack() as stack:

        def make(root, while_down=lambda server: None):
            server = make_server(gpus=16, config=CONFIG + LOCK * root, root=root, start=False)
            kind = DISK or ("ext4" if root else "tmpfs")
            stack.enter_context(small_disk(kind, server.state, server.daemon_user))
            disk = (
                stack.enter_context(freezable_disk(server.state.parent / "out"))
                if IS_ROOT
                else None
            )
            server.machine.set(latency_ms=USUAL_LATENCY)
            server.start()
            stack.callback(server.close)
            others = [request.getfixturevalue("bob"), "root"] if IS_ROOT else []
            campaign = Campaign(server, [ordinary_user, *others], lambda: while_down(server), disk)
            stack.enter_context(campaign.record)
            return campaign

        yield make


@pytest.mark.timeout(300 + JOBS / 20)
@pytest.mark.parametrize("root", [True, False], ids=["root", "unprivileged"])
def test_every_promise_holds_through_every_fault(request, make_campaign, root):
    campaign = make_campaign(root)
    server = campaign.server
    server.result_of("true")
    descriptors = campaign.descriptors()
    campaign.go(JOBS, KILLS)
    while not campaign.faults.all_have_struck():
        campaign.go(0, 5)
    campaign.make_up_for_unused_features()
    # A restart would hide a leak, so one daemon lives through the rest.
    campaign.go(JOBS // 10, 0)
    warm = campaign.memory_kib()
    campaign.go(JOBS // 5, 0)
    memory = campaign.memory_kib()
    features = campaign.features_used()
    counts = features | campaign.faults.counts | campaign.workload.counts
    print(f"{campaign.jobs_started()} jobs ran; {counts}; {warm} KiB, then {memory} KiB")

    violations = campaign.violations()
    assert not violations, "\n".join(violations)
    assert all(features.values()), f"a feature was never used: {features}"
    statuses = list(campaign.workload.runs.values())
    assert statuses.count(0) > len(statuses) / 3
    assert memory < warm + 3072  # SQLite's cache may still be filling.
    server.result_of("true")
    wait_until(lambda: campaign.descriptors() <= descriptors, "descriptors to close")
    expected = ["gpu-lease-launcher", "gpu-lease-probe", "gpu-leased"]
    wait_until(lambda: campaign.processes() == expected, "processes to end")
    if root:
        wait_until(lambda: not job_cgroups(request.getfixturevalue("test_cgroup")), "cgroups to go")
        nodes = [gpu["node"] for gpu in server.machine.gpus]
        assert {os.stat(node).st_mode & 0o777 for node in nodes} == {0o600}
        server.reconfigure(LOCK, "")
        assert {os.stat(node).st_mode & 0o777 for node in nodes} == {0o666}


PLANTED = {
    # As if a start were told before it was stored.
    "run twice": "UPDATE jobs SET state = 'queued', phase = 'command', gpus = '', outcome = NULL,"
    " started_at_ms = NULL, exit_code = NULL, supervisor_pid = 0, cgroup = ''"
    " WHERE kind = 'background' AND state = 'running'",
    # As if a lease were tied to the daemon's memory.
    "overlap": "UPDATE jobs SET gpus = '' WHERE state = 'running'",
    # As if a submit were acknowledged before it was stored.
    "lost": "DELETE FROM jobs WHERE state = 'queued' AND kind = 'background' AND sweep = 0",
}


@pytest.mark.parametrize("violation", PLANTED)
def test_the_checker_finds_a_planted_bug(make_campaign, violation):
    campaign = make_campaign(False, while_down=lambda server: server.query(PLANTED[violation]))
    campaign.faults.passing.pop("disk fills", None)
    for _ in range(20):
        campaign.go(0, 4)
        if any(found.startswith(violation) for found in campaign.violations()):
            return
    pytest.fail("the bug went unnoticed")
