"""A network of a test's own, with nothing but loopback, for servers that bind every address."""

import os
import shutil
import signal
from pathlib import Path

import pytest
from conftest import need_root
from harness import wait_until


class Network:
    def __init__(self, sandbox, programs):
        need_root("a network namespace")
        sandbox.environment["PATH"] += ":/usr/sbin:/sbin"
        for program in ["ip", *programs]:
            if not shutil.which(program, path=sandbox.environment["PATH"]):
                pytest.skip(f"needs {program}; scripts/install-deps cluster installs it")
        self.sandbox = sandbox
        script = "ip link set lo up; ip addr add 127.0.0.2/8 dev lo; echo up; exec sleep infinity"
        self.keeper = sandbox.spawn(["unshare", "-n", "sh", "-c", script])
        assert self.keeper.stdout.readline() == "up\n"
        self.namespace = os.readlink(f"/proc/{self.keeper.pid}/ns/net")

    def inside(self, command, user=None):
        switch = ["setpriv", "--reuid", user, "--regid", user, "--init-groups"] if user else []
        return ["nsenter", f"--net=/proc/{self.keeper.pid}/ns/net", *switch, *command]

    def spawn(self, *command, user=None, **options):
        return self.sandbox.spawn(self.inside(command, user), **options)

    def call(self, *command, user=None, **options):
        return self.sandbox.call(self.inside(command, user), **options)

    def output(self, *command, **options):
        result = self.call(*command, **options)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def members(self):
        found = []
        for link in Path("/proc").glob("[0-9]*/ns/net"):
            try:
                if os.readlink(link) == self.namespace:
                    found.append(int(link.parts[2]))
            except OSError:
                continue
        return found

    def close(self):
        """Whatever is in the namespace was started by this test."""

        def all_gone():
            pids = [pid for pid in self.members() if pid != self.keeper.pid]
            for pid in pids:
                try:
                    os.kill(pid, signal.SIGKILL)
                except ProcessLookupError:
                    continue
            return not pids

        wait_until(all_gone, "the cluster to stop")
