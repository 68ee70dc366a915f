"""What a job is told, and how `run` ends."""

import json
import socket

import pytest
from harness import PYTHON


def variables(server, *flags, **options):
    lines = server.output("run", *flags, "--", "env", **options).splitlines()
    return dict(line.split("=", 1) for line in lines)


def test_a_healthy_run_prints_nothing_of_its_own(server):
    result = server.call("run", "--", "echo", "hello")
    assert (result.returncode, result.stdout, result.stderr) == (0, "hello\n", "")
    job = server.show(1)
    assert (job["state"], job["exit_code"], job["gpus"]) == ("succeeded", 0, [0])


def test_without_a_fence_the_mask_has_host_indices(make_server):
    server = make_server(minors=[1, 3, 2, 0])
    told = variables(server, "--ids", "3,1", env={"CUDA_VISIBLE_DEVICES": "2"})
    gpus = server.machine.gpus
    assert told["CUDA_VISIBLE_DEVICES"] == told["GPU_LEASE_INDICES"] == "3,1"
    assert told["CUDA_DEVICE_ORDER"] == "PCI_BUS_ID"
    assert told["GPU_LEASE_MINORS"] == "0,3"
    assert told["GPU_LEASE_UUIDS"] == f"{gpus[3]['uuid']},{gpus[1]['uuid']}"
    assert (told["GPU_LEASE_COUNT"], told["GPU_LEASE_JOB_ID"]) == ("2", "1")


@pytest.mark.parametrize(
    "ids", ["1", " 1 ", "GPU-000000a1", "gpu-000000A1-0000-4000-8000-000000000000", "18:00.0"]
)
def test_every_name_selects_the_same_card(plain_server, ids):
    assert variables(plain_server, "--ids", ids)["GPU_LEASE_INDICES"] == "1"


@pytest.mark.parametrize("flags", ["--count 2", "--gpus=2", "--num 2", "--ids 0,1 --count 2"])
def test_the_count_has_several_spellings(plain_server, flags):
    assert variables(plain_server, *flags.split())["GPU_LEASE_COUNT"] == "2"


def test_memory_picks_the_smallest_card_that_fits(make_server):
    server = make_server(gpus=3)
    server.machine.change(1, memory_mib=24000)
    server.machine.change(2, memory_mib=46000)
    server.status()
    for memory, index in [("80", "0"), ("40GB", "2"), ("512M", "1")]:
        assert variables(server, "--memory", memory)["GPU_LEASE_INDICES"] == index


def test_placeholders_are_filled_with_no_shell(plain_server):
    words = ["%{gpu.local}", "%{gpu.index.0}", "%%{gpu.uuid}", "%{other} 5% $HOME;", "", "--help"]
    printed = plain_server.output("run", "--ids", "1,0", "--", "printf", "[%s]", *words)
    assert printed == "[0,1][1][%{gpu.uuid}][%{other} 5% $HOME;][][--help]"
    told = variables(plain_server, "--env", "FLAGS_gpu=%{gpu.local}", "--env", "A=%{job.id}=b")
    assert (told["FLAGS_gpu"], told["A"]) == ("0", "2=b")


PORTS = "echo $GPU_LEASE_PORT $MASTER_PORT $PET_MASTER_PORT"


@pytest.mark.parametrize(
    "env, flags, expected",
    [
        ({}, [], "{0} {0}"),
        ({"MASTER_PORT": "1234"}, [], "1234 {0}"),
        ({}, ["--env", "PET_MASTER_PORT=1234"], "{0} 1234"),
        ({"GPU_LEASE_PORT": "9", "MASTER_PORT": "9", "PET_MASTER_PORT": "8"}, [], "{0} 8"),
        ({"GPU_LEASE_PORT": "9"}, ["--env", "MASTER_PORT=9"], "9 {0}"),
    ],
)
def test_pytorchs_port_is_the_jobs_unless_the_user_has_set_it(plain_server, env, flags, expected):
    for said in (
        plain_server.output("run", *flags, "sh", "-c", PORTS, env=env),
        plain_server.result_of(PORTS, *flags, env=env),
    ):
        port, pytorchs = said.strip().split(" ", 1)
        assert pytorchs == expected.format(port)


def test_a_job_started_from_a_job_has_another_port_for_pytorch(plain_server):
    line = f"{PORTS}; gpuq submit -q --output inner -- sh -c '{PORTS}' | xargs gpuq wait >/dev/null"
    outer = set(plain_server.output("run", "sh", "-c", line).split())
    inner = plain_server.sandbox.read("inner").split()
    assert len(outer) == 1 and inner == [inner[0]] * 3 and inner[0] not in outer


def test_each_job_has_its_own_free_port(plain_server):
    held = plain_server.show(plain_server.hold().job)["port"]
    with socket.socket() as neighbour:
        try:
            neighbour.bind(("127.0.0.1", held + 1))
        except OSError:
            pass  # Somebody else has it, which serves as well.
        script = (
            "import socket; socket.socket().bind(('127.0.0.1', %{job.port})); print(%{job.port})"
        )
        assert int(plain_server.output("run", "--", PYTHON, "-c", script)) not in (held, held + 1)


def test_the_mask_is_ours_even_against_env(plain_server):
    flags = ["--ids", "1", "--env", "CUDA_VISIBLE_DEVICES=0"]
    result = plain_server.call("run", *flags, "printenv", "CUDA_VISIBLE_DEVICES")
    assert result.stdout == "1\n"
    assert "is ignored" in result.stderr


def test_assigning_the_mask_gets_a_warning_only_without_a_fence(server):
    result = server.call("run", "--", "sh", "-c", "CUDA_VISIBLE_DEVICES=0 true")
    assert result.returncode == 0
    assert ("sets CUDA_VISIBLE_DEVICES" in result.stderr) == (not server.show(1)["fenced"])


def test_mps_clients_get_uuids(plain_server):
    told = variables(plain_server, env={"CUDA_MPS_PIPE_DIRECTORY": "/nowhere"})
    assert told["CUDA_VISIBLE_DEVICES"] == plain_server.machine.gpus[0]["uuid"]


@pytest.mark.parametrize(
    "script, status", [("exit 7", 7), ("exit 125", 125), ("kill -9 $$", 137), ("kill $$", 143)]
)
def test_the_exit_status_is_the_commands(server, script, status):
    result = server.call("run", "--", "sh", "-c", script)
    assert (result.returncode, result.stderr) == (status, "")
    assert (server.show(1)["state"], server.show(1)["exit_code"]) == ("failed", status)


def test_commands_that_cannot_be_executed(plain_server, sandbox):
    (sandbox.folder / "data").write_text("")
    (sandbox.folder / "broken").write_text("#!/no/such/interpreter\n")
    (sandbox.folder / "broken").chmod(0o755)
    for command, status, words in [
        ("no-such-program", 127, "'no-such-program' was not found"),
        ("echo a && echo b", 127, "needs a shell"),
        ("./data", 126, "Permission denied"),
        ("./broken", 127, "interpreter"),
    ]:
        result = plain_server.call("run", "--", command)
        assert result.returncode == status
        assert words in result.stderr
    assert plain_server.gpu_states() == ["free", "free"]


def test_a_script_with_no_first_line_runs_and_path_can_be_set(plain_server, sandbox):
    script = sandbox.folder / "bare"
    script.write_text('echo "ran $1"\n')
    script.chmod(0o755)
    assert plain_server.output("run", "--env", f"PATH={sandbox.folder}", "bare", "x") == "ran x\n"


BAD_INPUT = [
    ("--count 9 -- true", ["--count 9", "8 GPUs", "at most 8"]),
    ("--count 9 --wait -- true", ["--count 9"]),
    ("--count -1 -- true", ["--count -1", "0 or more"]),
    ("--count -1 -- true", ["--count -1"]),
    ("--count two -- true", ["'two'"]),
    ("--count 99999999999 -- true", ["'99999999999'"]),
    ("--count -- true", ["--count needs a value"]),
    ("--ids 99 -- true", ["'99'", "0,1,2,3,4,5,6,7"]),
    ("--ids 0,0 -- true", ["'0,0'", "once"]),
    ("--ids 0,GPU-000000a0 -- true", ["GPU 0 twice"]),
    ("--ids GPU-0000 -- true", ["'GPU-0000'", "whole UUID"]),
    ("--ids , -- true", ["','"]),
    ("--ids 0 --count 2 -- true", ["disagree"]),
    ("--memory 100 -- true", ["100 GB", "81,559 MiB", "ask for less"]),
    ("--memory lots -- true", ["'lots'", "40GiB"]),
    ("--time 1:30 -- true", ["'1:30'", "1h30m"]),
    ("--time 0 -- true", ["--time '0'"]),
    ("--wait-timeout soon -- true", ["--wait-timeout 'soon'"]),
    ("--wait=yes -- true", ["takes no value"]),
    ("--leftovers maybe -- true", ["'maybe'", "keep or stop"]),
    ("--env NAME -- true", ["'NAME'", "NAME=VALUE"]),
    ("--name " + "x" * 300 + " -- true", ["--name", "256"]),
    ("--cuont 2 -- true", ["'--cuont'", "--count"]),
    ("--cou 2 -- true", ["unknown flag '--cou'"]),
    ("--count 2", ["no command"]),
    ("--", ["no command"]),
    ("-- echo %{gpu.uid}", ["%{gpu.uid}", "%{gpu.uuid}"]),
    ("-- echo %{gpu.uuid.1}", ["%{gpu.uuid.1}", "--count"]),
    ("--env A=%{job.nope} -- true", ["%{job.nope}"]),
]


def test_bad_input_gets_one_line_and_changes_nothing(make_server):
    server = make_server(gpus=8)
    for arguments, words in BAD_INPUT:
        result = server.call("run", *arguments.split())
        assert (result.returncode, result.stdout) == (2, ""), arguments
        assert len(result.stderr.splitlines()) == 1, arguments
        assert all(word in result.stderr for word in words), result.stderr
    assert server.status()["jobs"] == []
    assert variables(server)["GPU_LEASE_JOB_ID"] == "1"


def test_within_visible_chooses_among_the_inherited_mask(make_server):
    server = make_server(gpus=4)
    uuid = server.machine.gpus[1]["uuid"]
    for mask, count, indices in [("3,2", 2, "2,3"), (uuid, 1, "1"), ("3,bad,0", 1, "3")]:
        told = variables(
            server, "--within-visible", "--count", count, env={"CUDA_VISIBLE_DEVICES": mask}
        )
        assert told["CUDA_VISIBLE_DEVICES"] == indices
    assert variables(server, "--within-visible", "--count", 4)["GPU_LEASE_INDICES"] == "0,1,2,3"

    server.hold("--ids", "2")
    for mask, flags, status in [
        ("2", [], 75),
        ("", [], 2),
        ("2", ["--num=2"], 2),
        ("2", ["--ids=0"], 2),
    ]:
        env = {"CUDA_VISIBLE_DEVICES": mask}
        assert server.call("run", "--within-visible", *flags, "true", env=env).returncode == status


def test_ids_inside_a_job_needs_no_daemon(make_server):
    server = make_server(minors=[1, 3, 2, 0])
    run = ["run", "--ids", "3,1", "--env", "GPU_LEASE_SOCKET=/nowhere", "--", "gpuq", "ids"]
    for kind, expected in [
        ("local", "0,1"),
        ("index", "3,1"),
        ("minor", "0,3"),
        ("pci", "0000:1a:00.0,0000:18:00.0"),
        ("path", "/dev/nvidia0,/dev/nvidia3"),
    ]:
        assert server.output(*run, "--as", kind) == expected + "\n"
    gpus = json.loads(server.output(*run, "--json"))["gpus"]
    assert [(gpu["local"], gpu["index"], gpu["minor"]) for gpu in gpus] == [(0, 3, 0), (1, 1, 3)]
    assert "2 simulated GPUs" in server.output(*run)
    outside = server.call("ids")
    assert outside.returncode == 1
    assert "not inside a job" in outside.stderr


def test_the_socket_flag_reaches_commands_inside_the_job(plain_server, sandbox):
    command = [
        "gpu-lease",
        "--socket",
        plain_server.socket,
        "run",
        "gpu-lease",
        "status",
        "--leases",
    ]
    assert sandbox.call(command, user=plain_server.client_user).stdout == "0 lease-1\n"
