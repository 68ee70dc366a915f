#!/usr/bin/env python3
"""Runs clang-tidy on every file of the release build, skipping those that passed as they are."""

import hashlib
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parent.parent
BUILD = REPOSITORY / "build" / "release"
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "gpu-lease" / "tidy"


def content_key(entry: dict[str, str], tool: bytes) -> str:
    """Covers the tool, its settings, the flags, and the file with all that it includes."""
    words = shlex.split(entry["command"])
    flags = words[: words.index("-o")]
    # Comments are kept, as they may hold NOLINT.
    text = subprocess.check_output([*flags, "-E", "-C", "-P", "-dD", entry["file"]], cwd=BUILD)
    settings = [folder / ".clang-tidy" for folder in Path(entry["file"]).parents]
    parts = [tool, shlex.join(flags).encode(), text]
    parts += [path.read_bytes() for path in settings if path.exists()]
    return hashlib.sha256(b"\0".join(parts).replace(bytes(REPOSITORY), b"")).hexdigest()


def check(entry: dict[str, str], tool: bytes) -> bool:
    passed = CACHE / content_key(entry, tool)
    if passed.exists():
        return True
    command = ["clang-tidy", "--quiet", "--extra-arg=-Wno-unknown-warning-option", "-p", str(BUILD)]
    result = subprocess.run([*command, entry["file"]], capture_output=True, text=True)
    if result.returncode == 0:
        passed.touch()
    else:
        print(result.stdout or result.stderr, flush=True)
    return result.returncode == 0


def main() -> None:
    CACHE.mkdir(parents=True, exist_ok=True)
    tool = subprocess.check_output(["clang-tidy", "--version"]).split(b"Host CPU")[0]
    listed = json.loads((BUILD / "compile_commands.json").read_text())
    entries = {entry["file"]: entry for entry in listed}.values()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = list(pool.map(lambda entry: check(entry, tool), entries))
    print(f"clang-tidy: {sum(results)} of {len(results)} files are clean")
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
