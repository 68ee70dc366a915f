"""Slurm's commands, and the tools that call them, as a user of a test's daemon."""

import os
from pathlib import Path

import pytest
from harness import PATIENCE

TOOLS = Path(os.environ.get("GPU_LEASE_TEST_TOOLS", "/var/tmp/gpu-lease-tools")) / "bin"
needs_tools = pytest.mark.skipif(not TOOLS.exists(), reason="needs scripts/install-conda")


class Shell:
    def __init__(self, server, *folders, look_alikes=True, **variables):
        """`folders` come first on its PATH."""
        self.server = server
        self.folder = server.sandbox.folder
        ours = [server.output("slurm-path").strip()] if look_alikes else []
        path = [*ours, *map(str, folders), server.sandbox.environment["PATH"]]
        user = server.client_user or os.environ.get("USER", "")
        self.env = {"PATH": ":".join(path), "USER": user, **variables}

    def spawn(self, line, env=None, **options):
        return self.server.spawn_program("bash", "-c", line, env=self.env | (env or {}), **options)

    def call(self, line, env=None, **options):
        return self.server.call_program("bash", "-c", line, env=self.env | (env or {}), **options)

    def output(self, line, patience=PATIENCE, **options):
        process = self.spawn(line, **options)
        printed, errors = process.communicate(timeout=patience)
        assert process.returncode == 0, printed + errors
        return printed.strip()

    def refusal(self, line, **options):
        result = self.call(line, **options)
        assert (result.returncode, result.stdout) == (1, ""), result
        return result.stderr

    def write(self, name, text):
        (self.folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())

    def sbatch(self, flags, body):
        self.write("job.sh", f"#!/bin/bash\n{body}\n")
        return int(self.output(f"sbatch --parsable {flags} job.sh"))

    def result_of(self, flags, body):
        job = self.sbatch(flags, body)
        status = self.server.wait(job)
        printed = (self.folder / f"slurm-{job}.out").read_text()
        assert status == 0, printed
        return printed
