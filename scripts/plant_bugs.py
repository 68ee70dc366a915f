#!/usr/bin/env python3
"""Plants bugs in a copy of the source, one at a time, and checks that engine-test catches each."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

CHECKOUT = Path(__file__).resolve().parent.parent


class Bug(NamedTuple):
    name: str
    file: str
    right: str
    wrong: str


BUGS = [
    Bug(
        "a lease ends while leftover processes run",
        "src/model/job_wind_down.cc",
        "if (!list.members.empty() || (list.is_unsure",
        "if (false || (list.is_unsure",
    ),
    Bug(
        "a kept place pins the job around it",
        "src/model/job_wind_down.cc",
        "if (list.has_inner_jobs) {",
        "if (list.has_inner_jobs) {\n    return;",
    ),
    Bug(
        "a command runs before its start is on disk",
        "src/daemon/jobs/job_effects.cc",
        "parts_.journal.sync(finish);",
        "finish({});",
    ),
    Bug(
        "commands that start together run before their starts are on disk",
        "src/daemon/jobs/job_effects.cc",
        "parts_.journal.sync_within(kGroupStartDelay, finish);",
        "(void)kGroupStartDelay, finish({});",
    ),
    Bug(
        "a restart forgets a sweep's waiting tasks",
        "src/daemon/jobs/job_engine.cc",
        "if (!stored->contains(task.id)) add",
        "if (stored->empty()) add",
    ),
    Bug(
        "a GPU is granted without a fresh check",
        "src/daemon/scheduling/scheduler_service.cc",
        "job.first_reading, since - kRecentCheck);",
        "0, {});",
    ),
    Bug(
        "a GPU that cannot be read counts as free",
        "src/daemon/scheduling/gpu_inventory.cc",
        "parts_.gpus.last_error() || !gpu.fault.empty()",
        "!gpu.fault.empty()",
    ),
]


def run_engine_test(copy: Path) -> subprocess.CompletedProcess[str]:
    build = ["cmake", "--build", "--preset", "release", "--target", "engine-test"]
    subprocess.run(build, cwd=copy, check=True, stdout=subprocess.DEVNULL)
    return subprocess.run([copy / "build/release/engine-test"], capture_output=True, text=True)


def is_caught(copy: Path, bug: Bug) -> bool:
    source = (copy / bug.file).read_text()
    if source.count(bug.right) != 1:
        sys.exit(f"{bug.file} has changed; update the bug '{bug.name}' in this script")
    (copy / bug.file).write_text(source.replace(bug.right, bug.wrong))
    found = re.search(r"A promise is broken: (.*)\n.* (\d+)' repeats", run_engine_test(copy).stdout)
    (copy / bug.file).write_text(source)
    print(f"{bug.name}: {f'caught by seed {found[2]}: {found[1]}' if found else 'MISSED'}")
    return found is not None


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder) / "copy"
        shutil.copytree(CHECKOUT, copy, ignore=shutil.ignore_patterns("build", ".git", "node_*"))
        os.environ |= {"CCACHE_BASEDIR": str(copy), "CCACHE_NOHASHDIR": "1"}
        subprocess.run(["cmake", "--preset", "release"], cwd=copy, check=True, capture_output=True)
        if run_engine_test(copy).returncode != 0:
            sys.exit("engine-test fails with no bug planted; fix that first")
        missed = [bug for bug in BUGS if not is_caught(copy, bug)]
    sys.exit(1 if missed else 0)


if __name__ == "__main__":
    main()
