"""The environment that a job inherits works when the job starts."""

import json
import shutil
import socket
from pathlib import Path

import pytest
from conda_setup import CONDA, conda_variables
from harness import PYTHON

MODULES = Path("/usr/share/modules/init")
PRINT_ENVIRONMENT = [PYTHON, "-c", "import json, os; print(json.dumps(dict(os.environ)))"]


def write_script(sandbox, name, text):
    (sandbox.folder / name).write_text(f"#!/bin/bash\nset -eu\n{text}\n")
    (sandbox.folder / name).chmod(0o755)


def environment_of(server, job):
    assert server.wait(job) == 0
    return json.loads(server.logs(job))


@pytest.mark.skipif(not MODULES.exists(), reason="needs Environment Modules")
@pytest.mark.parametrize("shell", ["bash", "zsh", "tcsh"])
def test_module_load_works_whatever_the_callers_shell(plain_server, sandbox, shell):
    (sandbox.folder / "modules").mkdir()
    (sandbox.folder / "modules/cuda").write_text("#%Module\nsetenv CUDA_HOME /opt/cuda\n")
    write_script(sandbox, "job.sh", "ml cuda; echo $CUDA_HOME")
    (sandbox.folder / "login").write_text(
        f"source {MODULES}/{shell}\n"
        f"module use {sandbox.folder}/modules\n"
        "gpuq submit --quiet --command 'module load cuda && echo $CUDA_HOME'\n"
        "gpu-lease run --wait ./job.sh\n"
    )
    job, from_run = plain_server.call_program(shell, "login").stdout.split()
    assert plain_server.wait(job) == 0
    assert (plain_server.logs(job), from_run) == ("/opt/cuda\n", "/opt/cuda")


@pytest.mark.skipif(not CONDA.exists(), reason="needs conda; see scripts/install-conda")
@pytest.mark.parametrize("found_by", ["CONDA_EXE", "PATH", "home"])
def test_conda_activate_works_in_a_script_and_in_one_that_it_calls(plain_server, sandbox, found_by):
    for name in ("outer", "inner"):
        (sandbox.folder / f"envs/{name}/conda-meta").mkdir(parents=True)
        (sandbox.folder / f"envs/{name}/conda-meta/history").touch()
    write_script(sandbox, "outer.sh", "conda activate outer; sh -c ./inner.sh; echo $CONDA_PREFIX")
    write_script(sandbox, "inner.sh", "conda activate inner; echo $CONDA_PREFIX")
    env = conda_variables(sandbox, found_by, "miniconda3")
    job = plain_server.submit("./outer.sh", env=env)
    assert plain_server.wait(job) == 0, plain_server.logs(job, "--stderr")
    assert [Path(line).name for line in plain_server.logs(job).split()] == ["inner", "outer"]


@pytest.mark.skipif(not CONDA.exists(), reason="needs conda; see scripts/install-conda")
def test_a_script_that_looks_for_conda_itself_finds_the_program(plain_server, sandbox):
    env = {"PATH": f"{sandbox.environment['PATH']}:{CONDA}/bin"}
    write_script(sandbox, "find.sh", 'dirname "$(command -v conda)"')
    assert plain_server.output("run", "./find.sh", env=env) == f"{CONDA}/bin\n"
    without = ["run", "--env", "BASH_ENV=", "bash", "-c", "type -t conda"]
    assert plain_server.output(*without, env=env) == "file\n"


def test_a_script_is_otherwise_as_it_would_be(plain_server, sandbox):
    (sandbox.folder / "own").write_text("GREETING=hello")
    line = "echo $GREETING $#; command -v module || echo none"
    env = {"BASH_ENV": "$HOME/own"}
    alone = plain_server.call_program("bash", "-uxc", line, env=env)
    nested = plain_server.call("run", "gpu-lease", "run", "bash", "-uxc", line, env=env)
    assert alone.stdout.startswith("hello 0") and alone.stdout.endswith("none\n")
    assert nested.stdout == alone.stdout
    assert "gpu_lease" not in nested.stderr and "+ echo none" in nested.stderr


def test_variables_of_a_login_that_has_ended_are_dropped(plain_server, sandbox):
    login = sandbox.folder / "login"
    login.mkdir(mode=0o755)
    for name in ("agent", "bus", "ticket"):
        (login / name).touch()
    with socket.socket() as display:
        port = next(port for port in range(6150, 6250) if try_bind(display, port))
        env = {
            "XDG_RUNTIME_DIR": str(login),
            "SSH_AUTH_SOCK": f"{login}/agent",
            "DBUS_SESSION_BUS_ADDRESS": f"unix:path={login}/bus,guid=1",
            "KRB5CCNAME": f"FILE:{login}/ticket",
            "DISPLAY": f"localhost:{port - 6000}.0",
        }
        during = environment_of(plain_server, plain_server.submit(*PRINT_ENVIRONMENT, env=env))
        job = plain_server.submit("--hold", "--env", "TMUX=/gone", *PRINT_ENVIRONMENT, env=env)
    shutil.rmtree(login)
    plain_server.output("release", job)
    afterwards = environment_of(plain_server, job)
    assert env.items() <= during.items()
    assert not env.keys() & afterwards.keys() and afterwards["TMUX"] == "/gone"


def try_bind(listener, port):
    try:
        listener.bind(("127.0.0.1", port))
    except OSError:
        return False
    return True


def test_a_tmpdir_that_is_gone_is_made_again_or_dropped(plain_server, sandbox):
    for folder, used in ((f"{sandbox.folder}/a/b", True), ("/run/user/99999/tmp", False)):
        made = plain_server.result_of("mktemp --dry-run", env={"TMPDIR": folder})
        assert made.startswith(folder) == used and Path(made).parent.is_dir()
