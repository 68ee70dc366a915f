"""The Slurm back end, on a real Slurm of two nodes, in an old release and a new one."""

import json
import os

import pytest
from harness import PATIENCE, until_file, wait_until
from real_slurm import VERSIONS, Slurm

pytestmark = pytest.mark.cluster

USERS_SCRIPT = r"""
state() { gpuq show --json "$1" | tr -d ' \n' | grep -o '"state":"[a-z_]*"\|"exit_code":[0-9]\+'; }
gpuq run --count 2 --wait --env 'OWN=%{gpu.local}' \
  -- sh -c 'echo $OWN $GPU_LEASE_COUNT $0; exit 7' '%{gpu.minor}'
echo "run $?"
echo fed | gpuq run --wait cat
gpuq run --wait no-such-program; echo "missing $?"
gpuq run --count 9 true; echo "impossible $?"
gpuq run --wait --time 1s sleep 60; echo "limit $?"
good=$(gpuq submit -q --name 'a "name"' --command 'echo out %{gpu.uuid} && echo err >&2')
bad=$(gpuq submit -q --after "$good" -- sh -c 'exit 3')
never=$(gpuq submit -q --after "$bad" true)
for job in "$good" "$bad" "$never"; do
  gpuq wait "$job" >/dev/null; echo "wait $?"; state "$job"
done
gpuq logs "$good"; gpuq logs --stderr "$good"
sweep=$(gpuq submit -q --param 'x=a b,$(c)' --max-parallel 1 \
  --command 'echo %{task.index} %{param.x} >>swept')
gpuq wait "$sweep" >/dev/null; echo "sweep $?"; sort swept; rm swept
held=$(gpuq submit -q --hold true)
gpuq why "$held" | grep -c 'waits.*it is held'
long=$(gpuq submit -q --command 'touch begun; sleep 600')
while ! rm begun 2>/dev/null; do sleep 0.1; done
gpuq status | grep "$USER" | awk '{print $1}' | xargs -I {} gpuq kill --job-id {} >/dev/null
gpuq wait "$held" >/dev/null; echo "killed $?"
gpuq wait "$long" >/dev/null; echo "killed $?"
gpuq show 99999; echo "unknown $?"
"""


@pytest.fixture(params=VERSIONS)
def make_slurm(request, sandbox, alice):
    def make(**options):
        cluster = Slurm(sandbox, alice, request.param, **options)
        request.addfinalizer(cluster.close)
        return cluster

    return make


@pytest.fixture
def slurm(make_slurm):
    return make_slurm()


def test_one_script_gives_the_same_results_on_both_back_ends(slurm, make_server, alice):
    local = make_server(root=True, minors=[1, 3, 2, 0])
    here = local.call_program("bash", "-c", USERS_SCRIPT, env={"USER": alice}).stdout
    there = slurm.spawn("bash", "-c", USERS_SCRIPT, user=alice, env=slurm.variables).communicate(
        timeout=4 * PATIENCE
    )
    assert here.startswith("0,1 2 1,3\nrun 7\nfed\nmissing 127\nimpossible 2\nlimit 124\n")
    assert here.endswith("0 a b\n1 $(c)\n1\nkilled 143\nkilled 143\nunknown 1\n")
    assert there[0] == here, there[1]


def test_processors_memory_and_no_gpu_become_slurms_own_options(slurm):
    memory = "$(scontrol show job $SLURM_JOB_ID | grep -Po 'MinMemoryNode=\\K[0-9]+')"
    line = f"echo $SLURM_CPUS_PER_TASK {memory} $OMP_NUM_THREADS [$CUDA_VISIBLE_DEVICES]"
    sizes = ["--cpus", 4, "--ram", "64M"]
    assert slurm.gpuq("run", "--wait", "--gpus", 2, *sizes, "sh", "-c", line).stdout == (
        "4 64 2 [0,1]\n"
    )
    assert (
        slurm.gpuq("run", "--wait", "--gpus", 0, *sizes, "sh", "-c", line).stdout == "4 64 4 []\n"
    )
    spread = slurm.submit("--nodes", 2, *sizes, "--command", line)
    held = slurm.submit("--gpus", 0, "--hold", "--command", "echo $GPU_LEASE_COUNT %{job.id}")
    listed = json.loads(slurm.gpuq("status", "--json").stdout)["jobs"]
    assert [job["count"] for job in listed if job["id"] == held] == [0]
    slurm.gpuq("release", held)
    assert slurm.gpuq("wait", spread, held).returncode == 0
    assert slurm.gpuq("logs", spread).stdout == "2 32 2 [0]\n" * 2
    assert slurm.gpuq("logs", held).stdout == f"0 {held}\n"
    assert slurm.gpuq("run", "--cpus", 9, "true").returncode == 2
    assert "KillWait" in slurm.gpuq("run", "--grace", "1m", "true").stderr


def test_a_job_on_two_nodes_gets_what_torchrun_needs(slurm):
    line = "echo $PET_NODE_RANK $SLURMD_NODENAME $PET_NNODES"
    line += " $PET_NPROC_PER_NODE $PET_MASTER_ADDR $MASTER_PORT"
    job = slurm.submit("--nodes", 2, "--gpus", 3, "--command", line)
    assert slurm.gpuq("wait", job).returncode == 0
    assert sorted(slurm.gpuq("logs", job).stdout.splitlines()) == [
        f"{rank} {node} 2 3 127.0.0.1 {20000 + job}" for rank, node in enumerate(["one", "two"])
    ]
    ran = slurm.gpuq("run", "--wait", "--nodes", 2, "printenv", "NODE_RANK")
    assert sorted(ran.stdout.split()) == ["0", "1"]
    assert slurm.gpuq("run", "--nodes", 3, "true").returncode == 2


def test_options_map_onto_slurms_and_text_stays_text(slurm, sandbox):
    name = "x\n#SBATCH --nodes=2"
    flags = [
        "--model",
        "A100",
        "--gpus",
        4,
        "--time",
        "90m",
        "--email",
        "me@example.com",
        "--name",
        name,
    ]
    job = slurm.submit(*flags, "--command", f"#SBATCH --hold\n{until_file('release')}")
    wait_until(lambda: slurm.show(job)["state"] == "running")
    record = slurm.output("scontrol", "show", "job", job)
    assert all(
        word in record
        for word in ("TimeLimit=01:30:00", "MailUser=me@example.com", "NodeList=two", "NumNodes=1")
    )
    view = slurm.show(job)
    assert (view["name"], view["gpus"], view["time_limit_s"]) == (name, [0, 1, 2, 3], 5400)
    cards = json.loads(slurm.gpuq("status", "--json").stdout)["gpus"]
    assert [(gpu["node"], gpu["state"], gpu["jobs"]) for gpu in cards[::4]] == [
        ("one", "free", []),
        ("two", "leased", [job]),
    ]
    assert slurm.gpuq("run", "--model", "a100", "true").returncode == 75
    assert slurm.gpuq("run", "--model", "a100", "--wait-timeout", "2s", "true").returncode == 75

    config = sandbox.folder / ".config/gpu-lease/config.toml"
    config.parent.mkdir(parents=True)
    config.write_text(
        '[cluster]\r\nbackend = "slurm"\r\npartition = "second"\r\naccount = "lab"\r\n'
    )
    waiter = slurm.submit("true", env={"GPU_LEASE_BACKEND": ""})
    assert "Partition=second" in slurm.output("scontrol", "show", "job", waiter)
    wait_until(lambda: "other jobs hold" in slurm.gpuq("why", waiter).stdout)
    sandbox.touch("release")
    assert slurm.gpuq("wait", job, waiter).returncode == 0

    for flag in (["--ids", 0], ["--share"], ["--memory", 40], ["--retries", 1], ["--key", "k"]):
        refused = slurm.gpuq("submit", *flag, "true")
        assert refused.returncode == 2 and f"{flag[0]} has no meaning on Slurm" in refused.stderr
    assert "has a100, h100" in slurm.gpuq("submit", "--model", "h100:4,gpu", "true").stderr


def test_slurms_reservations_are_listed_and_used_and_the_rest_is_refused(slurm, alice):
    assert slurm.gpuq("calendar").returncode == 0
    terms = ["ReservationName=demo", "StartTime=now", "Duration=60", f"Users={alice}", "Nodes=two"]
    slurm.output("scontrol", "create", "reservation", *terms)
    (booking,) = json.loads(slurm.gpuq("calendar", "--json").stdout)["bookings"]
    assert (booking["name"], booking["user"], booking["nodes"]) == ("demo", alice, "two")
    assert booking["until"] - booking["from"] == 3600
    assert "demo" in slurm.gpuq("calendar").stdout
    line = "echo $SLURM_JOB_RESERVATION $(((GPU_LEASE_DEADLINE - $(date +%s) + 30) / 60))"
    job = slurm.submit("--in", "demo", "--time", "5m", "--command", line)
    assert slurm.gpuq("wait", job).returncode == 0
    assert slurm.gpuq("logs", job).stdout == "demo 5\n"
    ran = slurm.gpuq("run", "--wait", "--in", "demo", "--time", "5m", "sh", "-c", line)
    assert ran.stdout == "demo 5\n"
    for flag in (["--preemptible"], ["--requeue", 1]):
        assert f"{flag[0]} has no meaning on Slurm" in slurm.gpuq("submit", *flag, "true").stderr
    assert "'reserve --begin' has no meaning" in slurm.gpuq("reserve", "--begin", "+1h").stderr


def test_a_job_that_slurm_has_forgotten_keeps_its_status_and_logs(slurm, sandbox):
    job = slurm.submit("--command", "echo said; exit 4")
    assert slurm.gpuq("wait", job).returncode == 4
    folder = sandbox.folder / ".local/state/gpu-lease/slurm"
    for file in folder.glob(f"job_{job}[._]*"):
        os.rename(file, folder / file.name.replace(f"job_{job}", "job_5000"))
    assert (slurm.gpuq("wait", 5000).returncode, slurm.gpuq("logs", 5000).stdout) == (4, "said\n")


def test_one_task_of_a_sweep_is_killed_and_has_its_own_index(slurm):
    line = f"echo task %{{task.index}}; {until_file('release')}"
    sweep = slurm.submit("--array", "5,7,9", "--output", "o%{task.index}", "--command", line)

    def tasks():
        jobs = json.loads(slurm.gpuq("status", "--json").stdout)["jobs"]
        return {job["task_index"]: job["id"] for job in jobs if job["state"] == "running"}

    first = wait_until(lambda: tasks().keys() == {5, 7, 9} and tasks())[5]
    wait_until(lambda: slurm.gpuq("logs", first).stdout == "task 5\n")
    slurm.gpuq("kill", first)
    wait_until(lambda: tasks().keys() == {7, 9})
    slurm.sandbox.touch("release")
    assert slurm.gpuq("wait", sweep).returncode == 143
    # As when Slurm has forgotten it.
    folder = slurm.sandbox.folder / ".local/state/gpu-lease/slurm"
    os.rename(folder / f"job_{sweep}.status", folder / "job_5000.status")
    assert slurm.gpuq("wait", 5000).returncode in (125, 143)


def test_a_run_gets_sigterm_and_can_save_its_work(slurm, sandbox):
    script = "trap 'echo saved; exit 9' TERM; echo > begun; while :; do sleep 0.05; done"
    command = ["gpuq", "run", "--wait", "sh", "-c", script]
    process = slurm.spawn(*command, user=slurm.user, env=slurm.variables)
    sandbox.read("begun")
    process.terminate()
    assert (process.communicate()[0], process.returncode) == ("saved\n", 9)


def test_the_submitters_variables_do_not_change_the_job(slurm):
    env = {"SBATCH_WAIT": "1", "SBATCH_ARRAY_INX": "0-1", "NVIDIA_VISIBLE_DEVICES": "2"}
    flags = ["--time", "90s", "--env", "PATH=/none", "--env", "CUDA_VISIBLE_DEVICES=3"]
    job = slurm.submit(*flags, "--command", "echo $CUDA_VISIBLE_DEVICES; exit 3", env=env)
    assert (slurm.gpuq("wait", job).returncode, slurm.gpuq("logs", job).stdout) == (3, "0\n")


def test_a_run_tells_of_its_limit_though_slurm_is_still_completing_the_job(make_slurm, sandbox):
    epilog = sandbox.folder / "epilog"
    epilog.write_text("#!/bin/sh\nexec /bin/sleep 1\n")
    epilog.chmod(0o755)
    slurm = make_slurm(settings=f"Epilog={epilog}\n")
    result = slurm.gpuq("run", "--wait", "--time=1s", "sleep", 60)
    assert result.returncode == 124
    assert "reached its time limit of 1s" in result.stderr


def test_how_a_batch_job_ended_is_read_from_every_release(slurm):
    failed = slurm.submit("sh", "-c", "exit 3")
    late = slurm.submit("--time", "2s", "sleep", 60)
    # The batch script itself dies, so Slurm has a signal and no status.
    signalled = slurm.submit("--command", "kill -USR1 $SLURM_TASK_PID")
    sweep = slurm.submit("--array", "0-1", "--command", "exit $((5 * %{task.index}))")
    jobs = [failed, late, signalled, sweep]
    assert [slurm.gpuq("wait", job).returncode for job in jobs] == [3, 124, 138, 5]
    assert [slurm.show(job)["state"] for job in jobs] == ["failed", "timed_out", "failed", "failed"]
    assert "reached its time limit" in slurm.gpuq("run", "--wait", "--time=1s", "sleep", 60).stderr


SQUEUE = """#!/usr/bin/python3
import json, os, sys
row = json.loads(os.environ["ROW"])
fields = [word[9:] for word in sys.argv if word.startswith("--Format=")][0].split(",")
print("".join(row.get(name, "") + end for name, end in (one.split(":") for one in fields)))
"""


@pytest.mark.parametrize(
    "state, status, expected",
    [
        ("EXPEDITING", "0:0", ("queued", None)),
        ("OUT_OF_MEMORY", "0:125", ("failed", 137)),
        ("OUT_OF_MEMORY", "253", ("failed", 137)),
    ],
)
def test_states_that_this_cluster_cannot_reach(sandbox, state, status, expected):
    (sandbox.folder / "squeue").write_text(SQUEUE)
    (sandbox.folder / "squeue").chmod(0o755)
    row = {"JobID": "7", "State": state, "exit_code": status, "NodeList": "one", "StartTime": "9"}
    env = {"GPU_LEASE_BACKEND": "slurm", "PATH": str(sandbox.folder), "ROW": json.dumps(row)}
    view = json.loads(
        sandbox.call([sandbox.programs / "gpuq", "show", 7, "--json"], env=env).stdout
    )
    assert (view["state"], view["exit_code"]) == expected


@pytest.mark.parametrize(
    "complaint, expected",
    [
        ("Unable to contact slurm controller", "cannot reach Slurm ({}); see whether sinfo works"),
        ("Socket timed out", "Slurm did not answer ({}), so the job may or may not be queued"),
    ],
)
def test_submit_says_why_slurm_took_no_job(sandbox, complaint, expected):
    (sandbox.folder / "sbatch").write_text(f"#!/bin/sh\necho '{complaint}' >&2\nexit 1\n")
    (sandbox.folder / "sbatch").chmod(0o755)
    env = {"GPU_LEASE_BACKEND": "slurm", "PATH": str(sandbox.folder)}
    result = sandbox.call([sandbox.programs / "gpuq", "submit", "/bin/true"], env=env)
    assert result.returncode != 0 and expected.format(complaint) in result.stderr


def test_sbatchs_variables_size_a_run_as_they_do_a_submit(slurm):
    show = ["--gpus", 2, "printenv", "SLURM_CPUS_ON_NODE"]
    env = {"SBATCH_CPUS_PER_GPU": "3"}
    job = slurm.submit(*show, env=env)
    assert (slurm.gpuq("wait", job).returncode, slurm.gpuq("logs", job).stdout) == (0, "6\n")
    assert slurm.gpuq("run", "--wait", *show, env=env).stdout == "6\n"
    assert slurm.gpuq("run", "--wait", *show, env=env | {"SLURM_CPUS_PER_GPU": "2"}).stdout == "4\n"
    line = "scontrol show job $SLURM_JOB_ID | grep MemPerTres"
    ran = slurm.gpuq("run", "--wait", "sh", "-c", line, env={"SBATCH_MEM_PER_GPU": "20"})
    assert ran.stdout.endswith("gpu:20\n")


def test_a_batch_job_submitted_from_a_step_has_its_own_gpus(slurm, sandbox):
    script = """
        show='echo $SLURM_STEP_GPUS/$(gpuq ids --as index)'
        show=$show'/$(gpuq exec printenv CUDA_VISIBLE_DEVICES)'
        sbatch -w one --gres=gpu:1 -o with --wrap "$show"
        sbatch -w one -o without --wrap "$show"
        gpuq submit --model a100 --gpus 2 --output ours -- gpuq ids --as index
        for file in with without ours; do
          while [ ! -s $file ] && [ -e $HOME ]; do sleep 0.05; done
        done"""
    step = ["srun", "-w", "one", "--gres=gpu:1", "sh", "-c", script]
    slurm.output(*step, user=slurm.user, env=slurm.variables)
    assert [sandbox.read(name) for name in ("with", "without", "ours")] == ["0/1/1", "0//", "0,1"]


@pytest.mark.parametrize(
    "files, index",
    [("nvidia[0-3]", 3), ("nvidia1 nvidia3 nvidia2 nvidia0", 0), ("nvidia3 nvidia[0-2]", 1)],
)
def test_slurms_numbers_count_the_files_of_gres_conf(make_slurm, files, index):
    """File modes stand in for ConstrainDevices, under which the first GPU's mask is 0 as well."""
    slurm = make_slurm(files=files)
    gpus = slurm.machine.gpus
    for gpu in gpus:
        os.chmod(gpu["node"], 0o666 if gpu is gpus[index] else 0o600)
    words = ["echo", "%{gpu.index}", "%{gpu.uuid}", "%{gpu.path}"]
    expected = f"{index} {gpus[index]['uuid']} {gpus[index]['node']}\n"
    step = ["srun", "--gres=gpu:1", "gpuq", "exec", *words]
    assert slurm.output(*step, user=slurm.user, env=slurm.variables) == expected
    wait_until(lambda: not slurm.output("squeue", "-h"))
    assert slurm.gpuq("run", "--wait", *words).stdout == expected


def test_pytorchs_port_is_the_jobs_unless_the_user_has_set_it(slurm):
    show = ["sh", "-c", "echo $((MASTER_PORT - GPU_LEASE_PORT)) $PET_MASTER_PORT"]
    env = {"PET_MASTER_PORT": "1234", "MASTER_PORT": "9", "GPU_LEASE_PORT": "9"}
    for nodes in (1, 2):
        ran = slurm.gpuq("run", "--wait", "--nodes", nodes, *show, env=env)
        assert ran.stdout == "0 1234\n" * nodes


def test_a_sweep_from_a_file_is_waited_for_and_its_folder_is_made(slurm):
    (slurm.sandbox.folder / "runs.txt").write_text("echo one\r\necho two\r\n")
    flags = ["--wait", "--file", "runs.txt", "--output", "runs/%{task.index}"]
    assert slurm.gpuq("submit", *flags).returncode == 0
    assert [slurm.sandbox.read(f"runs/{index}") for index in (0, 1)] == ["one", "two"]
