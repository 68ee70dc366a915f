"""The second half of `gpu-lease jupyter install`, in the Python that is to have the kernel."""

from __future__ import annotations

import argparse
import importlib.util
import json
import os
import re
import shlex
import sys
import tempfile
from pathlib import Path


def _environment_name() -> str:
    """A project's `.venv` goes by the name of the project."""
    prefix = Path(sys.prefix)
    if prefix in (Path("/usr"), Path("/usr/local")):
        return "system"
    return prefix.parent.name if prefix.name.lstrip(".") in ("venv", "env") else prefix.name


def _refuse(message: str) -> int:
    print(f"gpu-lease: {message}", file=sys.stderr)
    return 2


def main(words: list[str]) -> int:
    parser = argparse.ArgumentParser()
    for flag in ("--count", "--flags", "--name", "--display-name"):
        parser.add_argument(flag)
    parser.add_argument("--env", action="append", default=[])
    parser.add_argument("--sys-prefix", action="store_true")
    given = parser.parse_args(words)
    if importlib.util.find_spec("ipykernel") is None:
        return _refuse(
            f"{sys.executable} has no ipykernel; install it with"
            f" '{shlex.quote(sys.executable)} -m pip install ipykernel', or give --python"
        )
    from jupyter_client.kernelspec import KernelSpecManager

    program = [sys.executable, os.path.dirname(__file__), f"--lease={given.flags}"]
    # Each environment and request has a name of its own, so that one does not replace another.
    usual_name = re.sub(
        r"[^a-z0-9._]+", "-", f"gpu-lease {_environment_name()} {given.flags}".lower()
    )
    name = usual_name.strip("-") if given.name is None else given.name.lower()
    if not re.fullmatch(r"[a-z0-9][a-z0-9._-]{0,199}", name):
        return _refuse(
            f"{name!r} cannot name a kernel; give a --name of letters, digits and dashes"
        )
    wishes = re.sub(r"--count \d+ ?|--", "", given.flags).strip()
    gpus = f"{given.count} GPU{'' if given.count == '1' else 's'}{', ' + wishes if wishes else ''}"
    spec = {
        "argv": [*program, "-f", "{connection_file}"],
        "display_name": given.display_name or f"Python ({_environment_name()}, {gpus})",
        "language": "python",
        "env": dict(variable.split("=", 1) for variable in given.env),
        "metadata": {"debugger": importlib.util.find_spec("debugpy") is not None},
    }
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        Path(folder, "kernel.json").write_text(json.dumps(spec, indent=1))
        try:
            place = KernelSpecManager().install_kernel_spec(
                folder, name, not given.sys_prefix, prefix=sys.prefix if given.sys_prefix else None
            )
        except OSError as error:
            return _refuse(f"cannot install the kernel: {error}")
    print(f"Installed the kernel {name} in {place}")
    print(f'Choose "{spec["display_name"]}" in Jupyter or VS Code.')
    return 0
