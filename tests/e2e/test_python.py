import os
import re
import shutil
import subprocess
import textwrap
from pathlib import Path

import pytest
from conftest import make_folder
from harness import PYTHON, wait_until

REPOSITORY = Path(__file__).parents[2]


def run(*command, **options):
    subprocess.run(command, check=True, capture_output=True, umask=0o022, **options)


@pytest.fixture(scope="module")
def folder():
    """Holds a git repository of the package, and an environment with its wheel installed."""
    folder = make_folder(0o755)
    source = folder / "source"
    shutil.copytree(REPOSITORY / "python", source / "python")
    shutil.copy(REPOSITORY / "pyproject.toml", source)
    for words in (["init"], ["add", "."], ["commit", "-m", "All"]):
        run("git", "-c", "user.name=test", "-c", "user.email=test@example.com", *words, cwd=source)
    run(PYTHON, "-m", "venv", "--system-site-packages", folder / "env")
    run(folder / "env/bin/pip", "wheel", "--no-index", "--no-build-isolation", source, cwd=folder)
    run(folder / "env/bin/pip", "install", "--no-index", *folder.glob("*.whl"))
    yield folder
    shutil.rmtree(folder)


@pytest.fixture
def python(server, folder):
    def command(script):
        return [folder / "env/bin/python", "-c", "import gpu_lease, os\n" + textwrap.dedent(script)]

    def output(script, **options):
        result = server.call_program(*command(script), **options)
        assert (result.returncode, result.stderr) == (0, "")
        return result.stdout.strip()

    output.spawn = lambda script: server.spawn_program(*command(script), stdin=subprocess.PIPE)
    return output


def test_it_installs_from_a_git_url_with_its_types(folder):
    flags = ["--no-index", "--no-build-isolation", "--target", folder / "target"]
    run(folder / "env/bin/pip", "install", *flags, f"git+file://{folder}/source")
    assert "py.typed" in os.listdir(folder / "target/gpu_lease")


def test_acquire_sets_the_mask_for_the_block_alone(python):
    script = """
        with gpu_lease.acquire(ids=[1]) as lease:
            print(lease.indices, os.environ["CUDA_VISIBLE_DEVICES"])
            print([gpu.jobs == [lease.id] for gpu in gpu_lease.status().gpus])
        print(gpu_lease.wait(lease.id).state, os.environ.get("CUDA_VISIBLE_DEVICES"))
    """
    assert python(script) == "[1] 1\n[False, True]\nsucceeded None"


def test_busy_cards_are_an_error_or_are_waited_for(server, python):
    server.hold("--count", "2")
    process = python.spawn(
        """
        for options in ({}, {"timeout": 0.05}, {"count": 3}):
            try:
                gpu_lease.acquire(**options)
            except gpu_lease.Error as error:
                print(type(error).__name__, end=" ")
        with gpu_lease.acquire(count=2, wait=True, name="patient") as lease:
            print(len(lease.uuids))
        """
    )
    server.job_named("patient")
    server.sandbox.touch("release")
    assert process.communicate() == ("Busy Busy Error 2\n", "")


def test_the_process_on_its_card_is_no_outsider_and_its_death_frees_the_card(server, python):
    process = python.spawn("with gpu_lease.acquire(ids=[0]): print(flush=True); input()")
    process.stdout.readline()
    server.machine.change(0, processes=[{"pid": process.pid, "memory_mib": 9000}])
    wait_until(lambda: server.status()["gpus"][0]["memory_used_mib"] >= 9000)
    card = server.status()["gpus"][0]
    assert (card["state"], card["reason"]) == ("leased", "")
    assert [one["outside_since"] for one in card["processes"]] == [None]
    process.kill()
    server.machine.change(0, processes=[])
    wait_until(lambda: server.gpu_states() == ["free", "free"])


def test_acquire_refuses_once_cuda_is_initialised(server, python, programs):
    script = f"""
        import ctypes
        cuda = ctypes.CDLL("{programs}/libgpu-lease-sim.so")
        ctypes.CDLL = lambda *name, **mode: cuda  # Stands in for libcuda.so.1.
        with gpu_lease.acquire(): pass
        cuda.cuInit(0)
        try:
            gpu_lease.acquire()
        except gpu_lease.CudaInitialized as error:
            print(error)
    """
    assert "restart" in python(script, env={"GPU_LEASE_SIMULATE": "2"})


def test_submit_and_wait(python):
    script = """
        first = gpu_lease.submit(["sh", "-c", "exit 0"], count=2, time="1m", name="--hold")
        job = gpu_lease.wait(gpu_lease.submit("true && exit 7", after=[first]))
        print(job.state, job.exit_code, gpu_lease.wait(first).details["name"])
    """
    assert python(script) == "failed 7 --hold"


def test_a_lease_lasts_from_cell_to_cell_until_it_is_released(python):
    script = """
        first = gpu_lease.acquire(ids=[1])
        first.release()
        gpu_lease.wait(first.id)
        gpu_lease.acquire(ids=[0])
        print([gpu.state for gpu in gpu_lease.status().gpus], os.environ["CUDA_VISIBLE_DEVICES"])
    """
    assert python(script) == "['leased', 'free'] 0"


@pytest.mark.parametrize(
    "keys, mask",
    [({"errors": {"minor": 3}}, "1"), ({"mig": []}, "GPU-000000a1-0000-4000-8000-000000000000")],
    ids=["no device files", "a card with no slices"],
)
def test_acquire_on_unusual_machines(python, server, keys, mask):
    server.machine.change(0, **keys)
    server.machine.change(1, errors=keys.get("errors", {}))
    script = """
        with gpu_lease.acquire(ids=[1]):
            print(os.environ["CUDA_VISIBLE_DEVICES"])
    """
    assert python(script) == mask


def test_submit_has_every_option_of_the_command(python, server):
    flags = re.findall(r"^  --([a-z-]+)", server.output("submit", "--help"), re.M)
    renamed = {"in": "reservation", "param": "params", "separator": "params"}
    wanted = {renamed.get(flag, flag.replace("-", "_")) for flag in flags}
    has = python("import inspect; print(*inspect.signature(gpu_lease.submit).parameters)")
    assert wanted - set(has.split()) == {"quiet", "json", "socket", "simulate"}


def test_a_sweep_is_submitted_read_and_killed(python):
    script = """
        import warnings
        layers = {"layers": [[64, 64], "a;b"]}
        line = "echo %{param.layers} $OWN; echo one >&2; echo two >&2"
        sweep = gpu_lease.submit(line, params=layers, env={"OWN": 1}, max_parallel=1, wait=True)
        assert [gpu_lease.logs(sweep + n) for n in (1, 2)] == ["[64, 64] 1\\n", "a;b 1\\n"]
        assert gpu_lease.logs(sweep + 1, stderr=True, tail=1) == "two\\n"
        with warnings.catch_warnings(record=True) as warned:
            held = gpu_lease.submit(["./later"], array=range(2), hold=True, after=sweep, agent="a")
        gpu_lease.kill(held)
        ended = gpu_lease.history(agent="a", state=["cancelled", "failed"])
        print("not found" in str(warned[0].message), sorted(job.id - held for job in ended))
        for call in (gpu_lease.kill, gpu_lease.logs):
            try:
                call(999)
            except gpu_lease.Error as error:
                print("no job 999" in str(error))
    """
    assert python(script).splitlines() == ["True [1, 2]", "True", "True"]


def test_a_second_acquire_in_one_process_fails_and_leaves_the_mask_alone(python):
    script = """
        from concurrent.futures import ThreadPoolExecutor
        with ThreadPoolExecutor(8) as pool:
            trials = [pool.submit(gpu_lease.acquire, wait=True) for _ in range(8)]
        (lease,) = [trial.result() for trial in trials if not trial.exception()]
        print({type(trial.exception()).__name__ for trial in trials if trial.exception()})
        print(os.environ["CUDA_VISIBLE_DEVICES"] == str(lease.indices[0]))
        lease.release()
        print("CUDA_VISIBLE_DEVICES" in os.environ)
        try:
            gpu_lease.acquire(9)
        except gpu_lease.Error:
            killed = gpu_lease.acquire(2, wait=True)
        gpu_lease.kill(killed.id)
        killed._holder.wait()
        gpu_lease.acquire(2, wait=True).release()
    """
    assert python(script).splitlines() == ["{'AlreadyLeased'}", "True", "False"]
