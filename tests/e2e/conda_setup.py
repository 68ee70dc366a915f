"""A real conda, found in each of the ways in which users have it installed."""

import os
from pathlib import Path

# scripts/install-conda makes this.
CONDA = Path(os.environ.get("GPU_LEASE_TEST_CONDA", "/var/tmp/gpu-lease-conda"))


def conda_variables(sandbox, found_by, home_folder):
    """The variables with which a job finds conda, and the environments in the sandbox's `envs`."""
    env = {"CONDA_ENVS_PATH": str(sandbox.folder / "envs")}
    if found_by == "home":
        (sandbox.folder / home_folder).symlink_to(CONDA)
    elif found_by == "PATH":
        env["PATH"] = f"{sandbox.environment['PATH']}:{CONDA}/condabin"
    else:
        env["CONDA_EXE"] = str(CONDA / "bin/conda")
    return env
