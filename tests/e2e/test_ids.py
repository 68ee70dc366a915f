"""`ids` and `exec` inside other schedulers' jobs, with no daemon."""

import json
import os
import re
import shlex

import pytest
from conftest import BUILT, need_root
from harness import Machine

MINORS = [1, 3, 2, 0]


def uuid(index):
    return f"GPU-{0xA0 + index:08x}-0000-4000-8000-000000000000"


@pytest.fixture
def machine(sandbox):
    made = Machine(sandbox.folder, MINORS, nodes=False)
    sandbox.environment["GPU_LEASE_SIMULATE"] = str(made.path)
    return made


@pytest.fixture
def fenced(sandbox, alice):
    """A machine on which alice can open GPUs 1 and 3 alone."""
    need_root("device nodes")
    made = Machine(sandbox.folder, MINORS, nodes=True)
    sandbox.environment["GPU_LEASE_SIMULATE"] = str(made.path)
    for index in (0, 2):
        os.chmod(made.gpus[index]["node"], 0o600)
    return made


def ask(sandbox, variables, *command, **options):
    env = dict(word.split("=", 1) for word in shlex.split(variables))
    return sandbox.call(["gpu-lease", *(command or ["ids", "--json"])], env=env, **options)


def check(answer, source, indices):
    told = json.loads(answer.stdout)
    assert told["source"] == source and told["how"]
    names = [
        (gpu["local"], gpu["index"], gpu["uuid"], gpu["minor"], gpu["pci"]) for gpu in told["gpus"]
    ]
    assert names == [
        (local, i, uuid(i), MINORS[i], f"0000:{0x17 + i:02x}:00.0")
        for local, i in enumerate(indices)
    ]
    assert all(gpu["path"].endswith(f"nvidia{gpu['minor']}") for gpu in told["gpus"])


@pytest.mark.parametrize(
    "variables, source, indices",
    [
        (
            "SLURM_JOB_ID=7 SLURM_JOB_GPUS=1,3 CUDA_VISIBLE_DEVICES=1,3 GPU_DEVICE_ORDINAL=1,3",
            "slurm",
            [1, 3],
        ),
        ("SLURM_JOB_ID=7 SLURM_JOB_GPUS=1,3 CUDA_VISIBLE_DEVICES=0,1", "slurm", [1, 3]),
        ("SLURM_JOB_GPUS=0,1,2 SLURM_STEP_GPUS=1,2 CUDA_VISIBLE_DEVICES=2", "slurm", [2]),
        (f"SLURM_JOB_ID=7 CUDA_VISIBLE_DEVICES={uuid(2)},{uuid(0)}", "slurm", [2, 0]),
        ("SLURM_JOB_ID=7 CUDA_VISIBLE_DEVICES=NoDevFiles", "slurm", []),
        ("SLURM_JOB_ID=7", "slurm", []),
        ("'_CONDOR_AssignedGPUs=GPU-000000a3, GPU-000000a1'", "htcondor", [3, 1]),
        (
            "_CONDOR_AssignedGPUs=CUDA2,CUDA0 GPU_DEVICE_ORDINAL=2,0 CUDA_VISIBLE_DEVICES=2,0",
            "htcondor",
            [2, 0],
        ),
        ("_CONDOR_AssignedGPUs=OCL3", "htcondor", [3]),
        (
            "_CONDOR_AssignedGPUs=GPU-000000a1 GPU_DEVICE_ORDINAL=GPU-000000a1"
            f" NVIDIA_VISIBLE_DEVICES={uuid(1)}",
            "htcondor",
            [1],
        ),
        ("_CONDOR_SCRATCH_DIR=/x GPU_DEVICE_ORDINAL=10000 CUDA_VISIBLE_DEVICES=-1", "htcondor", []),
        ("JOB_ID=5 'SGE_HGR_gpu=3 0'", "gridengine", [3, 0]),
        ("JOB_ID=5 'SGE_HGR_GPUS=gpu1 gpu2' SGE_HGR_gpu_mem=40G", "gridengine", [1, 2]),
        ("JOB_ID=5 SGE_HGR_gpu=/dev/nvidia0", "gridengine", [3]),
        (
            f"KUBERNETES_SERVICE_HOST=x NVIDIA_VISIBLE_DEVICES={uuid(1)},{uuid(2)}",
            "kubernetes",
            [1, 2],
        ),
        ("KUBERNETES_SERVICE_HOST=x NVIDIA_VISIBLE_DEVICES=all", "kubernetes", [0, 1, 2, 3]),
        ("KUBERNETES_SERVICE_HOST=x NVIDIA_VISIBLE_DEVICES=none", "kubernetes", []),
        ("CUDA_VISIBLE_DEVICES=", "environment", []),
        # A batch job that has inherited SLURM_STEP_GPUS from the step that submitted it.
        ("SLURM_STEP_GPUS=0 SLURM_JOB_GPUS=1 CUDA_VISIBLE_DEVICES=1", "slurm", [1]),
        ("SLURM_STEP_GPUS=0 SLURM_JOB_GPUS=1 CUDA_VISIBLE_DEVICES=0", "slurm", [1]),
        ("SLURM_STEP_GPUS=0 SLURM_JOB_GPUS=1", "slurm", [1]),
        ("SLURM_STEP_GPUS=0 SLURM_JOB_GPUS=0,1 CUDA_VISIBLE_DEVICES=0,1", "slurm", [0, 1]),
        ("SLURM_STEP_GPUS=1 SLURM_JOB_GPUS=1,2 SLURM_GPUS_ON_NODE=2", "slurm", [1, 2]),
        ("SLURM_JOB_ID=7 SLURM_TASK_PID=9 SLURM_STEP_GPUS=0", "slurm", []),
        # Real steps, on the job's first node and on another.
        ("SLURM_STEP_GPUS=2 SLURM_JOB_GPUS=1,2 SLURM_GPUS_ON_NODE=1", "slurm", [2]),
        ("SLURM_JOB_NUM_NODES=2 SLURM_STEP_GPUS=3 SLURM_JOB_GPUS=1", "slurm", [3]),
        (f"SLURM_JOB_GPUS=0 CUDA_VISIBLE_DEVICES={uuid(3)}", "slurm", [3]),
    ],
)
def test_each_schedulers_variables(sandbox, machine, variables, source, indices):
    check(ask(sandbox, variables), source, indices)


@pytest.mark.parametrize(
    "variables, source, indices",
    [
        ("MESOS_SANDBOX=/x", "mesos", [1, 3]),
        ("", "devices", [1, 3]),
        ("SLURM_JOB_GPUS=1,3 CUDA_VISIBLE_DEVICES=1,0", "slurm", [3, 1]),
        ("KUBERNETES_SERVICE_HOST=x NVIDIA_VISIBLE_DEVICES=void", "kubernetes", [1, 3]),
        ("NVIDIA_VISIBLE_DEVICES=nvidia.com/gpu=all", "devices", [1, 3]),
        ("NVIDIA_VISIBLE_DEVICES=nvidia.com/gpu=an-admins-name", "devices", [1, 3]),
        ("NVIDIA_VISIBLE_DEVICES=k8s.gpu.nvidia.com/claim=abc-gpu-0", "devices", [1, 3]),
        # Slurm's numbers as minors, and as places in a gres.conf of any order.
        ("SLURM_JOB_GPUS=0,3 CUDA_VISIBLE_DEVICES=0,1", "slurm", [1, 3]),
        ("SLURM_JOB_GPUS=0,3", "slurm", [1, 3]),
        ("SLURM_JOB_GPUS=0,3 CUDA_VISIBLE_DEVICES=1", "slurm", [3]),
        ("SLURM_JOB_GPUS=1,2 CUDA_VISIBLE_DEVICES=0,1", "slurm", [1, 3]),
        ("SLURM_STEP_GPUS=0 SLURM_JOB_GPUS=0,3 CUDA_VISIBLE_DEVICES=0,1", "slurm", [1, 3]),
    ],
)
def test_behind_a_fence(sandbox, fenced, alice, variables, source, indices):
    check(ask(sandbox, variables, user=alice), source, indices)


def test_a_driver_that_lists_only_the_granted_cards(sandbox, machine):
    machine.gpus = [machine.gpus[1], machine.gpus[3]]
    machine.write()
    check(ask(sandbox, "SLURM_JOB_GPUS=1,3 CUDA_VISIBLE_DEVICES=0,1"), "slurm", [1, 3])


def test_slurms_numbers_are_no_indices_where_they_plainly_count_files(sandbox, machine):
    machine.gpus = [machine.gpus[1], machine.gpus[3]]
    machine.write()
    told = json.loads(ask(sandbox, "SLURM_JOB_GPUS=0,3 CUDA_VISIBLE_DEVICES=0,1").stdout)
    assert [(gpu["uuid"], gpu["index"]) for gpu in told["gpus"]] == [
        (uuid(1), None),
        (uuid(3), None),
    ]


def test_a_grant_that_a_fence_belies_is_an_error(sandbox, fenced, alice):
    for variables in ("SLURM_JOB_GPUS=2 CUDA_VISIBLE_DEVICES=0", "SLURM_JOB_GPUS=1,2"):
        assert "cannot be opened" in ask(sandbox, variables, "ids", user=alice).stderr


def in_pod(sandbox, devices):
    return ask(sandbox, f"KUBERNETES_SERVICE_HOST=x NVIDIA_VISIBLE_DEVICES={devices}")


@pytest.mark.parametrize(
    "devices, indices",
    [
        ("1,2", [1, 2]),
        ("0,all", [0, 1, 2, 3]),
        ("void", []),
        ("1,void", []),
        ("", []),
        (f"{uuid(2)},{uuid(2)}", [2]),
        ("nvidia.com/gpu=all", [0, 1, 2, 3]),
        ("nvidia.com/gpu=none", []),
        ("nvidia.com/gpu=0", [0]),
        ("nvidia.com/gpu=gpu3", [3]),
        (f"nvidia.com/gpu=1,nvidia.com/gpu={uuid(2)}", [1, 2]),
        (f"k8s.device-plugin.nvidia.com/gpu={uuid(3)}", [3]),
        ("runtime.nvidia.com/gpu=2", [2]),
        ("management.nvidia.com/gpu=all", [0, 1, 2, 3]),
        ("example.com/gpu=0,nvidia.com/mofed=all,nvidia.com/gpu=1", [1]),
        ("/no/such/folder", [0, 1, 2, 3]),
    ],
)
def test_each_form_of_the_container_runtimes_variable(sandbox, machine, devices, indices):
    check(in_pod(sandbox, devices), "kubernetes", indices)


def test_a_folder_of_volume_mounts_names_the_cards(sandbox, machine):
    folder = sandbox.folder / "nvidia-container-devices"
    for name in (uuid(1), "cdi/runtime.nvidia.com/gpu/3", "imex/0"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    check(in_pod(sandbox, folder), "kubernetes", [1, 3])


def mig_slices(*numbers):
    return [
        {"uuid": f"MIG-{n}", "profile": "1g.10gb", "gpu_instance": n, "memory_mib": 9984}
        for n in numbers
    ]


def uuids_in(answer):
    return [gpu["uuid"] for gpu in json.loads(answer.stdout)["gpus"]]


def test_slices_by_their_numbers(sandbox, machine):
    machine.change(2, mig=mig_slices(7, 8, 9))
    for devices in ("2:1", "nvidia.com/gpu=2:1", "nvidia.com/gpu=mig2:1", "nvidia.com/gpu=MIG-8"):
        assert uuids_in(in_pod(sandbox, devices)) == ["MIG-8"]
    assert "does not fit" in in_pod(sandbox, "2:3").stdout
    assert uuids_in(ask(sandbox, "SLURM_JOB_GPUS=4 CUDA_VISIBLE_DEVICES=MIG-9")) == ["MIG-9"]
    # As in a container, where the driver lists nothing else.
    machine.gpus = [machine.gpus[2]]
    machine.change(0, mig=mig_slices(8))
    for devices in ("2:1", f"MIG-{uuid(2)}/8/0"):
        assert uuids_in(in_pod(sandbox, devices)) == ["MIG-8"]


@pytest.mark.parametrize(
    "variables, is_set",
    [
        ("SLURM_JOB_ID=7 SLURM_JOB_GPUS=1", True),
        ("SLURM_JOB_ID=7 SLURM_JOB_GPUS=1 SLURM_NTASKS=2", False),
        ("JOB_ID=7 SGE_HGR_gpu=1 NHOSTS=2", False),
        ("KUBERNETES_SERVICE_HOST=x NVIDIA_VISIBLE_DEVICES=1", False),
    ],
)
def test_exec_sets_pytorchs_port_unless_peers_must_agree_on_it(sandbox, machine, variables, is_set):
    show = "echo $GPU_LEASE_PORT $MASTER_PORT $PET_MASTER_PORT"
    ports = ask(sandbox, variables, "exec", "sh", "-c", show).stdout.split()
    assert ports == [ports[0]] * (3 if is_set else 1)


def test_a_mig_slice(sandbox, machine):
    machine.change(
        2, mig=[{"uuid": "MIG-77", "profile": "1g.10gb", "gpu_instance": 1, "memory_mib": 9984}]
    )
    gpu = json.loads(ask(sandbox, "_CONDOR_AssignedGPUs=MIG-77").stdout)["gpus"][0]
    assert (gpu["uuid"], gpu["index"], gpu["minor"]) == ("MIG-77", 2, 2)


@pytest.mark.parametrize(
    "variables, words",
    [
        (
            "_CONDOR_AssignedGPUs=GPU-000000a1 CUDA_VISIBLE_DEVICES=2",
            ["_CONDOR_AssignedGPUs=", "CUDA_VISIBLE_DEVICES="],
        ),
        (
            "SLURM_JOB_GPUS=0 CUDA_VISIBLE_DEVICES=3",
            ["SLURM_JOB_GPUS='0'", "CUDA_VISIBLE_DEVICES='3'"],
        ),
        ("SLURM_JOB_GPUS=0 CUDA_VISIBLE_DEVICES=", ["SLURM_JOB_GPUS", "CUDA_VISIBLE_DEVICES"]),
        ("SGE_HGR_gpu=left", ["SGE_HGR_gpu='left'", "names no GPU"]),
        ("CUDA_VISIBLE_DEVICES=4", ["only 4 GPUs"]),
        ("SGE_JOB_SPOOL_DIR=/x", ["sge prolog"]),
        ("SLURM_JOB_ID=7 SLURM_GPUS_ON_NODE=2", ["not said which"]),
        ("", ["not inside a job"]),
    ],
)
def test_what_does_not_add_up_is_an_error(sandbox, machine, variables, words):
    answer = ask(sandbox, variables, "ids")
    assert answer.returncode != 0 and all(word in answer.stderr for word in words)


def test_what_cannot_be_known_is_said(sandbox, machine):
    machine.change(3, name="NVIDIA H200")
    assert "counts from the fastest" in ask(sandbox, "CUDA_VISIBLE_DEVICES=0", "ids").stderr
    check(ask(sandbox, "CUDA_VISIBLE_DEVICES=0 CUDA_DEVICE_ORDER=PCI_BUS_ID"), "environment", [0])
    machine.path.unlink()
    variables = "SLURM_JOB_GPUS=2 CUDA_VISIBLE_DEVICES=0"
    told = json.loads(ask(sandbox, variables).stdout)
    assert [told["gpus"][0][key] for key in ("index", "uuid", "minor")] == [2, None, None]
    assert "cannot be known" in told["notes"][0]
    for command in (["ids", "--as=uuid"], ["exec", "echo", "%{gpu.minor}"]):
        assert "cannot be known" in ask(sandbox, variables, *command).stderr


def test_with_no_driver_the_masks_order_and_plain_contradictions_still_count(sandbox, machine):
    machine.path.unlink()
    told = json.loads(ask(sandbox, "SLURM_JOB_GPUS=1,3 CUDA_VISIBLE_DEVICES=1,0").stdout)
    assert [gpu["index"] for gpu in told["gpus"]] == [3, 1]
    for variables in (
        f"_CONDOR_AssignedGPUs=GPU-000000a1 CUDA_VISIBLE_DEVICES={uuid(2)}",
        "SLURM_JOB_GPUS=1 SGE_HGR_gpu=2",
    ):
        assert "different GPUs" in ask(sandbox, variables, "ids").stderr


def test_exec_becomes_the_command(sandbox, machine):
    script = "echo $$ $FLAGS_gpu $CUDA_VISIBLE_DEVICES $0 $1; gpuq ids --as=minor; exit 7"
    words = [
        "--env",
        "FLAGS_gpu=%{gpu.local}",
        "--",
        "sh",
        "-c",
        script,
        "%{gpu.minor}",
        "%{job.id}",
    ]
    process = sandbox.spawn(
        ["gpu-lease", "exec", *words], env={"JOB_ID": "5", "SGE_HGR_gpu": "3 0"}
    )
    assert process.communicate()[0] == f"{process.pid} 0,1 3,0 0,1 5\n0,1\n"
    assert process.returncode == 7
    assert ask(sandbox, "SGE_HGR_gpu=0", "exec", "no-such").returncode == 127
    assert ask(sandbox, "", "exec", "true").returncode == 125


def test_our_job_and_one_that_inherited_its_variables(make_server):
    server = make_server(minors=MINORS)
    assert server.output("run", "--ids", 3, "gpuq", "exec", "echo", "%{gpu.minor}") == "0\n"
    inner = [
        "env",
        f"GPU_LEASE_SIMULATE={server.machine.path}",
        "SLURM_JOB_ID=9",
        "CUDA_VISIBLE_DEVICES=1",
    ]
    assert server.call("run", "--ids", 3, *inner, "gpuq", "ids", "--as=index").stdout == "1\n"


def test_the_manuals_htcondor_arguments_reach_the_program(sandbox, machine):
    """HTCondor's new syntax: in double quotes, words are split at blanks outside single ones."""
    manual = (BUILT.parents[2] / "docs/users/clusters.md").read_text()
    line = re.search(r'^arguments += "(.*)"$', manual, re.M)[1]
    assert '"' not in line and "$" not in line and "\\" not in line
    words = [word.replace("'", "") for word in re.findall(r"(?:'[^']*'|[^\s'])+", line)]
    (sandbox.folder / "caffe").write_text('#!/bin/sh\nprintf "[%s]" "$FLAGS_gpu" "$@"\n')
    (sandbox.folder / "caffe").chmod(0o755)
    answer = ask(sandbox, "_CONDOR_AssignedGPUs=GPU-000000a3,GPU-000000a1", *words)
    assert answer.stdout == "[0,1][train][-solver][my solver.prototxt][-gpu][0,1]"
