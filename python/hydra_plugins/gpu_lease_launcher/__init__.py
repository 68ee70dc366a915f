"""Hydra's multirun as a sweep of gpu-lease: `python app.py -m hydra/launcher=gpu_lease lr=1,2`."""

from __future__ import annotations

import logging
import os
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hydra.core.config_store import ConfigStore
from hydra.core.singleton import Singleton
from hydra.core.utils import JobReturn, JobStatus, configure_log, filter_overrides
from hydra.plugins.launcher import Launcher

import gpu_lease

log = logging.getLogger(__name__)


# The options of `gpu_lease.submit`, for each task. `more` takes any of its others.
SETTINGS = {
    "_target_": f"{__name__}.GpuLeaseLauncher",
    "_convert_": "all",
    "count": 1,
    "share": False,
    "name": "${hydra.job.name}",
    "more": {},
    **dict.fromkeys(["memory", "cpus", "ram", "time", "max_parallel"]),
}
ConfigStore.instance().store(
    group="hydra/launcher", name="gpu_lease", node=SETTINGS, provider="gpu-lease"
)


class GpuLeaseLauncher(Launcher):
    def __init__(self, more: dict[str, Any], **options: Any) -> None:
        self.options = {**options, **more}

    def setup(self, *, hydra_context: Any, task_function: Any, config: Any) -> None:
        self.hydra_context = hydra_context
        self.task_function = task_function
        self.config = config

    def launch(self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int) -> list[Any]:
        # Not at the top, as Hydra imports every plugin in every run.
        try:
            import cloudpickle
        except ImportError:
            raise gpu_lease.Error("this launcher needs cloudpickle; install it with pip") from None

        configure_log(self.config.hydra.hydra_logging, self.config.hydra.verbose)
        sweep_folder = Path(str(self.config.hydra.sweep.dir)).absolute()
        sweep_folder.mkdir(parents=True, exist_ok=True)
        folder = Path(tempfile.mkdtemp(prefix=".gpu-lease-", dir=sweep_folder))
        shared = (self.hydra_context, self.task_function, self.config, Singleton.get_state())
        work = (shared, [list(one) for one in job_overrides], initial_job_idx)
        # The path first, as a task needs it to import what the rest refers to.
        (folder / "work").write_bytes(cloudpickle.dumps((sys.path, cloudpickle.dumps(work))))
        script = str(Path(__file__).with_name("_task.py"))
        sweep = gpu_lease.submit(
            [sys.executable, script, os.fspath(folder).replace("%{", "%%{"), "%{task.index}"],
            array=f"0-{len(job_overrides) - 1}",
            **self.options,
        )
        log.info(f"Launching {len(job_overrides)} jobs as gpu-lease sweep {sweep}")
        for index, overrides in enumerate(job_overrides):
            shown = " ".join(filter_overrides(overrides))
            log.info(f"\t#{initial_job_idx + index} : {shown} (job {sweep + 1 + index})")
        try:
            gpu_lease.wait(sweep)
        except KeyboardInterrupt:
            gpu_lease.kill(sweep)
            raise

        results = []
        for index, overrides in enumerate(job_overrides):
            result = folder / str(index)
            results.append(
                cloudpickle.loads(result.read_bytes())
                if result.exists()
                else _unfinished(sweep + 1 + index, overrides)
            )
        return results


def _unfinished(task: int, overrides: Sequence[str]) -> Any:
    """For a task that was stopped or killed before it could say how it ended."""
    job = gpu_lease.wait(task)
    result = JobReturn(overrides=list(overrides), status=JobStatus.FAILED)
    result.return_value = gpu_lease.Error(
        f"job {task} is {job.state}: {job.reason}; 'gpuq logs {task}' has its output"
    )
    return result
