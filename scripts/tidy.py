#!/usr/bin/env python3
"""Runs clang-tidy on every file of the build, skipping those that passed as they are."""

import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parent.parent
BUILD = REPOSITORY / "build" / "lint"
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "gpu-lease" / "tidy"
BATCH = 16
HARMLESS = {"namespace", "gl", "handle", "admit", "operator"}  # Names that do not clash.


def flags_of(entry: dict[str, str]) -> list[str]:
    words = shlex.split(entry["command"])
    return words[: words.index("-o")]


def content_key(entry: dict[str, str], tool: bytes) -> str:
    """Covers the tool, its settings, the flags, and the file with all that it includes."""
    flags = flags_of(entry)
    # Comments are kept, as they may hold NOLINT.
    text = subprocess.check_output([*flags, "-E", "-C", "-P", "-dD", entry["file"]], cwd=BUILD)
    settings = [folder / ".clang-tidy" for folder in Path(entry["file"]).parents]
    parts = [tool, shlex.join(flags).encode(), text]
    parts += [path.read_bytes() for path in settings if path.exists()]
    return hashlib.sha256(b"\0".join(parts).replace(bytes(REPOSITORY), b"")).hexdigest()


def own_names(file: str) -> set[str]:
    """Roughly, what the file declares at the top level, and so might clash with another's."""
    text = Path(file).read_text()
    pattern = r"^(?:(?:struct|class|enum|using|#define) (\w+)|[a-zA-Z].*? (\w+)(?:\(| =|;|\{))"
    return {one or other for one, other in re.findall(pattern, text, re.M)} - HARMLESS


def in_batches(entries: list[dict[str, str]]) -> list[list[dict[str, str]]]:
    """Most of clang-tidy's time goes to the headers, so files that can share them do."""
    batches: list[tuple[list[str], set[str], list[dict[str, str]]]] = []
    for entry in entries:
        flags, names = flags_of(entry), own_names(entry["file"])
        alone = "#define" in Path(entry["file"]).read_text()
        for its_flags, its_names, members in [] if alone else batches:
            if its_flags == flags and len(members) < BATCH and not names & its_names:
                its_names |= names
                members.append(entry)
                break
        else:
            batches.append(([] if alone else flags, names, [entry]))
    return sorted((members for _, _, members in batches), key=len, reverse=True)


def check(batch: list[dict[str, str]]) -> list[str]:
    """Returns the files that are clean."""
    files = [entry["file"] for entry in batch]
    with tempfile.NamedTemporaryFile("w", suffix=".cc", dir=BUILD) as joined:
        joined.writelines(f'#include "{file}"  // NOLINT\n' for file in files)
        joined.flush()
        source = joined.name if len(files) > 1 else files[0]
        command = ["clang-tidy", "--quiet", source, "--", *flags_of(batch[0])[1:], "-w"]
        result = subprocess.run(command, capture_output=True, text=True, cwd=BUILD)
    if result.returncode == 0:
        return files
    if len(files) > 1 and "clang-diagnostic-error" in result.stdout:
        return check(batch[::2]) + check(batch[1::2])
    print(result.stdout or result.stderr, flush=True)
    return []


def main() -> None:
    CACHE.mkdir(parents=True, exist_ok=True)
    tool = subprocess.check_output(["clang-tidy", "--version"]).split(b"Host CPU")[0]
    listed = json.loads((BUILD / "compile_commands.json").read_text())
    entries = {entry["file"]: entry for entry in listed}
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        keys = dict(zip(entries, pool.map(lambda one: content_key(one, tool), entries.values())))
        due = [entry for file, entry in entries.items() if not (CACHE / keys[file]).exists()]
        clean = [file for files in pool.map(check, in_batches(due)) for file in files]
    for file in clean:
        (CACHE / keys[file]).touch()
    print(f"clang-tidy: {len(due) - len(clean)} of {len(entries)} files are in doubt")
    sys.exit(0 if len(clean) == len(due) else 1)


if __name__ == "__main__":
    main()
