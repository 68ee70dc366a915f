"""The prolog, epilog and starter method, under a real Grid Engine."""

import os
import re
import stat
import subprocess
from pathlib import Path

import pytest
from conftest import SHORT_GRACE
from harness import Wire, open_result, until_file, wait_until
from network import Network

pytestmark = pytest.mark.cluster

TOOLS = Path("/usr/lib/gridengine")
SHARED = Path("/usr/share/gridengine")


def with_values(text, **values):
    for key, value in values.items():
        text, count = re.subn(
            rf"^{key}\s.*", f"{key} {value}", text.replace("\\\n", ""), flags=re.M
        )
        assert count == 1, key
    return text


class GridEngine(Network):
    def __init__(self, sandbox, server, user):
        super().__init__(sandbox, ["sge_qmaster", "sge_execd", "qsub"])
        self.server, self.user = server, user
        root = sandbox.folder / "sge"
        common = root / "default/common"
        for folder in (common, root / "db", root / "qmaster", root / "execd"):
            folder.mkdir(parents=True)
        for name in ("bin", "utilbin", "util", "lib"):
            (root / name).symlink_to(Path("/var/lib/gridengine") / name)
        sandbox.environment |= {
            "SGE_ROOT": str(root),
            "SGE_CELL": "default",
            "SGE_ND": "1",
            "SGE_QMASTER_PORT": "6444",
            "SGE_EXECD_PORT": "6445",
        }
        bootstrap = (SHARED / "default-bootstrap").read_text()
        (common / "bootstrap").write_text(
            with_values(
                bootstrap,
                admin_user="none",
                spooling_params=root / "db",
                qmaster_spool_dir=root / "qmaster",
            )
        )
        (common / "act_qmaster").write_text("localhost\n")
        (common / "host_aliases").write_text(f"localhost {os.uname().nodename}\n")
        settings = (SHARED / "default-configuration").read_text()
        (root / "global").write_text(
            with_values(
                settings,
                execd_spool_dir=root / "execd",
                min_uid=0,
                min_gid=0,
                mailer="/bin/true",
                login_shells="none",
                load_report_time="00:00:02",
            )
        )
        library = {"env": {"LD_LIBRARY_PATH": str(TOOLS)}}
        self.output(TOOLS / "spoolinit", "berkeleydb", "libspoolb", root / "db", "init", **library)
        resources = SHARED / "util/resources"
        for part in (
            ["configuration", root / "global"],
            ["complexes", resources / "centry"],
            ["usersets", resources / "usersets"],
            ["managers", "root"],
        ):
            self.output(TOOLS / "spooldefaults.bin", *part, **library)
        with open(root / "log", "ab") as log:
            self.spawn("sge_qmaster", stdout=log, stderr=subprocess.STDOUT)
            wait_until(
                lambda: self.call("qconf", "-as", "localhost").returncode == 0, "the qmaster"
            )
            self.load("-Mc", self.output("qconf", "-sc") + "gpu gpu INT <= YES YES 0 0\n")
            self.load(
                "-Msconf",
                with_values(
                    self.output("qconf", "-ssconf"), schedule_interval="0:0:1", flush_submit_sec=1
                ),
            )
            self.spawn("sge_execd", stdout=log, stderr=subprocess.STDOUT)
        self.load(
            "-Ap",
            "pe_name tight\nslots 8\nuser_lists NONE\nxuser_lists NONE\n"
            "start_proc_args NONE\nstop_proc_args NONE\n"
            "allocation_rule $fill_up\ncontrol_slaves TRUE\njob_is_first_task FALSE\n"
            "urgency_slots min\naccounting_summary FALSE\nqsort_args NONE\n",
        )

    def load(self, flag, text):
        (self.sandbox.folder / "sge/change").write_text(text)
        self.output("qconf", flag, self.sandbox.folder / "sge/change")

    def add_queue(self, *hooks):
        command = f"{self.sandbox.programs}/gpu-lease sge {{}} --socket {self.server.socket}"
        values = {hook: "root@" + command.format(hook) for hook in hooks if hook != "starter"}
        if "starter" in hooks:
            values["starter_method"] = starter = self.sandbox.folder / "starter"
            starter.write_text(f'#!/bin/sh\nexec {command.format("starter")} -- "$@"\n')
            starter.chmod(0o755)
        template = self.output("qconf", "-sq")
        self.load(
            "-Aq",
            with_values(
                template,
                qname="gpus",
                hostlist="localhost",
                slots=8,
                pe_list="tight",
                load_thresholds="NONE",
                shell="/bin/sh",
                complex_values="gpu=4",
                **values,
            ),
        )

    def submit(self, script, *flags):
        (self.sandbox.folder / "job.sh").write_text(script + "\n")
        words = ["qsub", "-terse", "-cwd", "-j", "y", "-v", "HOME", "-v", "PATH", *flags, "job.sh"]
        return self.output(*words, user=self.user).split(".")[0].strip()

    def trial(self, name):
        """A script that notes which cards it can open and what it was told, and then waits."""
        nodes = " ".join(gpu["node"] for gpu in self.server.machine.gpus)
        note = (
            f"{{ cat {nodes}; echo $CUDA_VISIBLE_DEVICES:$GPU_LEASE_INDICES; }} > {name}.new 2>&1"
        )
        return f"HOME={self.sandbox.folder}; {note}; mv {name}.new {name}; {until_file('release')}"

    def check_trial(self, name, count):
        text = self.sandbox.read(name)
        opened = [index for index, result in enumerate(open_result(text)) if result == "open"]
        uuids = [self.server.machine.gpus[index]["uuid"] for index in opened]
        assert len(opened) == count
        assert text.splitlines()[-1] == f"{','.join(uuids)}:{','.join(map(str, opened))}"
        return opened

    def await_all_returned(self):
        wait_until(lambda: not self.server.status()["jobs"] and not self.output("qstat", "-u", "*"))
        for gpu in self.server.machine.gpus:
            file = os.stat(gpu["node"])
            assert (file.st_uid, file.st_gid, stat.S_IMODE(file.st_mode)) == (0, 0, 0o600)
        assert not self.output("qstat", "-f", "-qs", "E").strip()


@pytest.fixture
def sge(sandbox, make_server, alice):
    server = make_server(
        root=True, minors=[1, 3, 2, 0], config=SHORT_GRACE + '[enforce]\nmode = "lock"\n'
    )
    cluster = GridEngine(sandbox, server, alice)
    yield cluster
    cluster.close()


def test_jobs_and_tasks_of_one_user_each_open_their_own_cards(sge, sandbox, alice):
    sge.add_queue("prolog", "epilog")
    pair = sge.submit(sge.trial("pair"), "-l", "gpu=2")
    array = sge.submit(sge.trial("task$SGE_TASK_ID"), "-l", "gpu=1", "-t", "1-2")
    sge.submit(sge.trial("none"))
    opened = [
        sge.check_trial(*one) for one in (("pair", 2), ("task1", 1), ("task2", 1), ("none", 0))
    ]
    assert sorted(sum(opened, [])) == [0, 1, 2, 3]
    jobs = sge.server.status()["jobs"]
    assert {(job["name"], job["user"]) for job in jobs} == {
        (f"sge {name}", alice) for name in (pair, f"{array}.1", f"{array}.2")
    }
    assert sge.server.call("run", "true").returncode == 75
    assert "qdel" in sge.server.call("kill", jobs[0]["id"]).stderr
    sge.server.crash()
    sge.server.start()
    assert sge.server.gpu_states() == ["leased"] * 4
    sandbox.touch("release")
    sge.await_all_returned()


def test_a_job_is_rescheduled_while_ours_hold_the_cards_and_needs_no_epilog(sge, sandbox):
    sge.add_queue("prolog")
    ours = sge.server.hold("--count", 4, gate="ours")
    sge.submit(sge.trial("late"), "-l", "gpu=1")
    wait_until(
        lambda: any(
            f"job {ours.job} " in log.read_text() for log in sandbox.folder.glob("job.sh.o*")
        )
    )
    sandbox.touch("ours")
    sge.check_trial("late", 1)
    sandbox.touch("release")
    sge.await_all_returned()


def test_a_parallel_task_gets_its_cards_where_no_prolog_has_run(sge, sandbox):
    sge.add_queue("starter")
    (sandbox.folder / "task.sh").write_text(
        f"cd {sandbox.folder}; id -G > task-groups; " + sge.trial("task")
    )
    sge.submit(
        f"id -G > job-groups; qrsh -inherit localhost sh {sandbox.folder}/task.sh &\n"
        f"{sge.trial('job')}; wait",
        "-l",
        "gpu=1",
        "-pe",
        "tight",
        2,
    )
    assert sge.check_trial("job", 2) == sge.check_trial("task", 2)
    assert sandbox.read("job-groups") != sandbox.read("task-groups")
    assert len(sge.server.status()["jobs"]) == 1
    sandbox.touch("release")
    sge.await_all_returned()


def test_the_starter_gives_a_binary_job_its_shell(sge, sandbox):
    sge.add_queue("starter")
    words = ["echo", "$GPU_LEASE_COUNT", "'a  b'", ">", "said"]
    sge.output("qsub", "-cwd", "-b", "y", "-l", "gpu=2", *words, user=sge.user)
    assert sandbox.read("said") == "2 a  b"
    sge.await_all_returned()


@pytest.mark.parametrize(
    "command, status", [("prolog", 100), ("prolog --nonsense", 100), ("prolgo", 100), ("epilog", 0)]
)
def test_no_mistake_puts_the_queue_in_error(sandbox, command, status):
    assert sandbox.call(["gpu-lease", "sge", *command.split()]).returncode == status


@pytest.mark.parametrize(
    "requests, consumable, master, setting, count",
    [
        ("master_hard_resource_list: gpu=2", "YES", "here", "", 2),
        ("master_hard_resource_list: gpu=2", "JOB", "here", "", 2),
        ("master_hard_resource_list: gpu=2", "YES", "there", "", 0),
        (
            "hard_resource_list: h_rt=60|master_hard_resource_list: h_vmem=1G,gpu=1",
            "YES",
            "here",
            "",
            1,
        ),
        ("hard_resource_list: gpu=1|master_hard_resource_list: h_rt=60", "YES", "here", "", 3),
        ("master_hard_resource_list: gpu=2|slave_hard_resource_list: gpu=1", "YES", "here", "", 4),
        ("master_hard_resource_list: gpu=2|slave_hard_resource_list: gpu=1", "YES", "there", "", 3),
        ("slave_hard_resource_list: gpu=1", "YES", "here", "job_is_first_task FALSE", 3),
        ("slave_hard_resource_list: gpu=1", "YES", "here", "ign_sreq_on_mhost TRUE", 0),
        ("job_name: x|env_list: A=|master_hard_resource_list: gpu=2", "YES", "here", "", 0),
    ],
)
def test_requests_with_a_scope(make_server, sandbox, requests, consumable, master, setting, count):
    """Debian's Grid Engine has no -scope, so scripts answer for it. The job has 3 slots here."""
    server = make_server(root=True, gpus=4)
    files = {
        "config": "job_id=5\njob_owner=root\nadd_grp_id=20001\nhost=here\npe=mpi\nhost_slots=3\n",
        "environment": "",
        "qstat": "#!/bin/sh\ncat <<END\n" + requests.replace("|", "\n") + "\nEND\n",
        "qconf": f"#!/bin/sh\n[ $1 = -sp ] && echo {setting} || "
        f"echo 'gpu gpu INT <= YES {consumable} 0 0'\n",
    }
    if master == "here":
        files["pe_hostfile"] = "here 3 gpus@here UNDEFINED\nthere 3 gpus@there UNDEFINED\n"
    spool = sandbox.folder / "spool"
    spool.mkdir()
    for name, text in files.items():
        (spool / name).write_text(text)
        (spool / name).chmod(0o755)
    env = {"SGE_JOB_SPOOL_DIR": str(spool), "SGE_BINARY_PATH": str(spool)}
    server.output("sge", "prolog", user=None, env=env)
    told = dict(line.split("=", 1) for line in (spool / "environment").read_text().splitlines())
    assert told["CUDA_VISIBLE_DEVICES"].count("GPU-") == count
    server.output("sge", "epilog", user=None, env=env)


def test_a_job_that_awaits_its_gpus_cannot_be_held(make_server, sandbox):
    server = make_server(root=True)
    server.machine.set_hang(True)
    with Wire(server.socket) as prolog:
        request = {"name": "sge 7", "uid": 0, "count": 1, "group": 20000}
        prolog.send({"action": "external", "folder": str(sandbox.folder)} | request)

        def refusal():
            said = server.call("hold", 1, user=None).stderr
            return said if "there is no job" not in said else None

        assert "hold it with qhold" in wait_until(refusal)
    assert server.daemon.poll() is None
