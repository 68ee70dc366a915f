"""Calling the gpu-lease program, which knows how to find a daemon or a cluster."""

from __future__ import annotations

import json
import shutil
import subprocess
from collections.abc import Iterable
from typing import Any

TRY_AGAIN = 75


class Error(Exception):
    """The message says what failed and what to do."""


class Busy(Error):
    """The GPUs are taken, or a wait has timed out. Trying again may work."""


class CudaInitialized(Error):
    """This process has chosen its GPUs already."""


class AlreadyLeased(Error):
    """This process has a lease, or waits for one, and it has only one CUDA_VISIBLE_DEVICES."""


def program() -> str:
    found = shutil.which("gpu-lease")
    if found is None:
        raise Error("the gpu-lease program is not on PATH; install it, or add its folder")
    return found


def flags(**values: object) -> list[str]:
    """With "=", so that no value can pass for a flag."""
    words = []
    for name, value in values.items():
        flag = "--" + name.replace("_", "-")
        if value is True:
            words.append(flag)
        elif isinstance(value, Iterable) and not isinstance(value, str):
            words.append(f"{flag}={','.join(map(str, value))}")
        elif value is not None and value is not False:
            words.append(f"{flag}={value}")
    return words


def seconds(count: float | None) -> str | None:
    return None if count is None else f"{count:.3f}s"


def failure(exit_status: int, message: str) -> Error:
    return (Busy if exit_status == TRY_AGAIN else Error)(message.strip())


def call(command: str, *words: str, cwd: str | None = None) -> subprocess.CompletedProcess[bytes]:
    try:
        return subprocess.run(
            [program(), command, *words],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            cwd=cwd,
        )
    except (OSError, ValueError) as error:
        raise Error(f"cannot run gpu-lease {command}: {error}") from error


def ask(command: str, *words: str, cwd: str | None = None) -> Any:
    done = call(command, "--json", *words, cwd=cwd)
    try:
        answer = json.loads(done.stdout)
    except ValueError:
        raise failure(done.returncode, done.stderr.decode(errors="replace")) from None
    if answer.get("error"):
        raise failure(done.returncode, answer["error"]["message"])
    return answer
