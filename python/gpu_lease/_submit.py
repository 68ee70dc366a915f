from __future__ import annotations

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence

from gpu_lease import _jobs
from gpu_lease._program import ask, flags


def _param_flags(params: Mapping[str, Iterable[object]]) -> list[str]:
    """With a separator that no value holds, so that each stays whole."""
    texts = {
        name: [values] if isinstance(values, str) else [str(value) for value in values]
        for name, values in params.items()
    }
    every = [value for values in texts.values() for value in values]
    if not all(value.strip() for value in every):
        raise ValueError("a parameter's value cannot be empty; use a word such as 'none'")
    separator = next((c for c in ",;|^\x1f" if not any(c in value for value in every)), None)
    if separator is None:
        raise ValueError("the values hold every possible separator; put them in files")
    words = [f"--param={name}={separator.join(values)}" for name, values in texts.items()]
    return words + flags(separator=None if separator == "," else separator)


def submit(
    command: str | Sequence[str | os.PathLike[str]] | None = None,
    *,
    count: int | None = None,
    ids: Sequence[int | str] | None = None,
    memory: str | float | None = None,
    share: bool = False,
    model: str | None = None,
    mig: str | None = None,
    nodes: int | None = None,
    cpus: int | None = None,
    ram: str | float | None = None,
    time: str | float | None = None,
    warn: str | None = None,
    grace: str | None = None,
    name: str | None = None,
    agent: str | None = None,
    priority: int | None = None,
    env: Mapping[str, object] | None = None,
    cwd: str | None = None,
    output: str | os.PathLike[str] | None = None,
    email: str | None = None,
    interactive: bool = False,
    leftovers: str | None = None,
    array: str | Iterable[int] | None = None,
    params: Mapping[str, Iterable[object]] | None = None,
    file: str | os.PathLike[str] | None = None,
    max_parallel: int | None = None,
    after: int | Sequence[int] = (),
    after_any: int | Sequence[int] = (),
    begin: str | None = None,
    hold: bool = False,
    reservation: int | str | None = None,
    retries: int | None = None,
    requeue: int | None = None,
    preemptible: bool = False,
    key: str | None = None,
    snapshot: bool = False,
    wait: bool = False,
) -> int:
    """Queues a line for bash, a list of arguments, or the lines of a `file`. Returns the job's id.

    The options are those of `gpuq submit`, with `reservation` for --in. What that command would
    warn of is a UserWarning.
    """
    options = flags(count=count, ids=ids, memory=memory, share=share, model=model, mig=mig)
    options += flags(nodes=nodes, cpus=cpus, ram=ram, time=time, warn=warn, grace=grace)
    options += flags(name=name, agent=agent, priority=priority, output=output, email=email)
    options += flags(interactive=interactive, leftovers=leftovers, array=array, file=file)
    options += flags(max_parallel=max_parallel, after=after or None, after_any=after_any or None)
    options += flags(begin=begin, hold=hold, retries=retries, requeue=requeue, key=key)
    options += flags(preemptible=preemptible, snapshot=snapshot, **{"in": reservation})
    options += [f"--env={variable}={value}" for variable, value in (env or {}).items()]
    options += _param_flags(params or {})
    if isinstance(command, str):
        options += flags(command=command)
    elif command is not None:
        options += ["--", *(os.fspath(word) for word in command)]
    answer = ask("submit", *options, cwd=cwd)
    for text in answer["warnings"]:
        warnings.warn(text, stacklevel=2)
    if wait:
        _jobs.wait(answer["id"])
    return int(answer["id"])
