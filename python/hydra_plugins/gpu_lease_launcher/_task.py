"""One task of a multirun. Its arguments are the launcher's folder and the task's index."""

import os
import pickle
import sys
import traceback
from pathlib import Path


def run(folder: Path, index: int) -> int:
    path, work = pickle.loads((folder / "work").read_bytes())
    sys.path[:] = path

    import cloudpickle
    from hydra.core.singleton import Singleton
    from hydra.core.utils import JobStatus, run_job, setup_globals
    from omegaconf import open_dict

    (context, function, base, singletons), overrides, first_number = pickle.loads(work)
    Singleton.set_state(singletons)
    setup_globals()
    config = context.config_loader.load_sweep_config(base, overrides[index])
    with open_dict(config.hydra.job) as job:
        job.id = os.environ["GPU_LEASE_JOB_ID"]
        job.num = first_number + index
    result = run_job(
        task_function=function,
        config=config,
        job_dir_key="hydra.sweep.dir",
        job_subdir_key="hydra.sweep.subdir",
        hydra_context=context,
    )
    has_failed = result.status == JobStatus.FAILED
    if has_failed:
        # Reading the value raises it. A traceback cannot be pickled, so it goes to the job's log.
        try:
            result.return_value
        except Exception:
            traceback.print_exc()
    draft = folder / f"{index}.draft"
    draft.write_bytes(cloudpickle.dumps(result))
    draft.replace(folder / str(index))
    return 1 if has_failed else 0


if __name__ == "__main__":
    sys.exit(run(Path(sys.argv[1]), int(sys.argv[2])))
