"""A real Slurm in a network of its own, in an old release or a new one."""

import json
import os
import socket
from pathlib import Path

import pytest
from harness import Machine, wait_until
from network import Network

VERSIONS = ["system", "24.11"]  # The system's Slurm is 22.05 on Debian 12.
HOST = socket.gethostname().split(".")[0]
SLURM_24 = Path(os.environ.get("GPU_LEASE_TEST_SLURM", "/var/tmp/gpu-lease-slurm-24"))

CONFIG = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket={folder}/munge.sock
StateSaveLocation={folder}
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/ctld.pid
SlurmdPidFile={folder}/%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerType=sched/builtin
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1
ReturnToService=2
MailProg=/bin/true
GresTypes=gpu
"""

TWO_NODES = """
NodeName=one NodeHostname={host} NodeAddr=127.0.0.1 Port=7001 CPUs=8 Gres=gpu:h100:4 RealMemory=99
NodeName=two NodeHostname={host} NodeAddr=127.0.0.1 Port=7002 CPUs=8 Gres=gpu:a100:4 RealMemory=99
PartitionName=all Nodes=ALL Default=YES State=UP
PartitionName=second Nodes=two State=UP
"""

ONE_NODE = """
NodeName={host} NodeAddr=127.0.0.1 Port=7001 CPUs=8 Gres=gpu:h100:4 RealMemory=4000
PartitionName=main Nodes=ALL Default=YES State=UP
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=127.0.0.1
AccountingStoragePass={folder}/munge.sock
AccountingStorageTRES=gres/gpu
AccountingStoreFlags=job_comment
KillWait=2
"""

ACCOUNTING = """
AuthInfo=socket={folder}/munge.sock
DbdHost=localhost
SlurmUser=root
PidFile={folder}/dbd.pid
StorageType=accounting_storage/mysql
StorageHost=127.0.0.1
StorageUser=root
"""


class Slurm(Network):
    def __init__(self, sandbox, user, version, files="nvidia[0-3]", settings="", alone=False):
        """`files` are each node's device files, in the order of gres.conf. A Slurm that is `alone`
        has this host as its one node, and keeps accounts for sacct."""
        config = CONFIG + (ONE_NODE if alone else TWO_NODES) + settings
        nodes = {HOST: "h100"} if alone else {"one": "h100", "two": "a100"}
        plugins = ""
        cgroups, stepd = "CgroupPlugin=cgroup/v1\nCgroupAutomount=no\n", []
        if version == "24.11":
            if not (SLURM_24 / "ready").exists():
                pytest.skip("needs Slurm 24.11; scripts/install-slurm-24 installs it")
            sandbox.environment["PATH"] = f"{SLURM_24}/bin:{sandbox.environment['PATH']}"
            plugins = f"PluginDir={SLURM_24}/plugins\n"
            cgroups, stepd = "CgroupPlugin=disabled\n", ["-d", SLURM_24 / "bin/slurmstepd"]
        programs = ["slurmctld", "slurmd", "munged", "sbatch"]
        super().__init__(sandbox, programs + (["slurmdbd", "mariadbd"] if alone else []))
        self.user = user
        folder = sandbox.folder / "slurm"
        folder.mkdir(mode=0o755)
        self.machine = Machine(folder, [1, 3, 2, 0], nodes=True)
        self.variables = {
            "GPU_LEASE_BACKEND": "slurm",
            "GPU_LEASE_SIMULATE": str(self.machine.path),
            "USER": user,
        }
        sandbox.environment["SLURM_CONF"] = str(folder / "slurm.conf")
        (folder / "slurm.conf").write_text(config.format(folder=folder, host=HOST) + plugins)
        (folder / "slurmdbd.conf").write_text(ACCOUNTING.format(folder=folder) + plugins)
        (folder / "slurmdbd.conf").chmod(0o600)
        (folder / "cgroup.conf").write_text(cgroups)
        (folder / "gres.conf").write_text(
            "".join(
                f"NodeName={node} Name=gpu Type={model} File={folder}/{file}\n"
                for node, model in nodes.items()
                for file in files.split()
            )
        )
        self.output("mungekey", "-c", "-k", folder / "key")
        paths = [
            f"--{name}={folder}/{file}"
            for name, file in [
                ("key-file", "key"),
                ("socket", "munge.sock"),
                ("pid-file", "munge.pid"),
                ("log-file", "munge.log"),
                ("seed-file", "seed"),
            ]
        ]
        with open(folder / "log", "ab") as log:
            quiet = {"stdout": log, "stderr": log}
            self.spawn("munged", "--foreground", "--force", *paths, **quiet)
            wait_until((folder / "munge.sock").exists)
            if alone:
                self.start_accounting(folder, quiet)
            self.spawn("slurmctld", "-D", **quiet)
            for node in nodes:
                self.spawn("slurmd", "-D", "-N", node, *stepd, **quiet)
        idle = f"{len(nodes)} idle\n"
        wait_until(lambda: self.call("sinfo", "-ho", "%D %t").stdout == idle, "Slurm")

    def start_accounting(self, folder, quiet):
        data = [
            "--no-defaults",
            f"--datadir={folder}/data",
            "--user=root",
            "--innodb-log-file-size=8M",
        ]
        # A server that starts deletes the temporary files of any other in the same folder.
        data.append(f"--tmpdir={folder}")
        self.output("mariadb-install-db", *data, "--skip-test-db")
        own = [f"--socket={folder}/sql.sock", "--bind-address=127.0.0.1", "--skip-grant-tables"]
        self.spawn("mariadbd", *data, *own, **quiet)
        wait_until(lambda: self.is_listening(3306), "MariaDB")
        self.spawn("slurmdbd", "-D", **quiet)
        wait_until(lambda: self.is_listening(6819), "slurmdbd")

    def is_listening(self, port):
        return self.output("ss", "-Hltn", f"sport = {port}")

    def gpuq(self, *arguments, env=None):
        return self.call("gpuq", *arguments, user=self.user, env=self.variables | (env or {}))

    def submit(self, *arguments, **options):
        result = self.gpuq("submit", "-q", *arguments, **options)
        assert result.returncode == 0, result.stderr
        return int(result.stdout)

    def show(self, job):
        return json.loads(self.gpuq("show", job, "--json").stdout)
