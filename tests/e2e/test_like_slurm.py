"""The scenarios of slurm_scripts print the same on real Slurm and on the look-alikes."""

import getpass
import tempfile
from pathlib import Path

import pytest
from real_slurm import VERSIONS, Slurm

SCRIPTS = Path(__file__).with_name("slurm_scripts")
ALL = sorted(path.stem for path in SCRIPTS.glob("*.bash") if path.stem != "common")
QUICK = [name for name in ALL if not name.startswith("slow-")]
SLOW = [name for name in ALL if name not in QUICK]
MINUTES = [pytest.mark.slow, pytest.mark.timeout(600)]


def play(name, spawn, sandbox, user, **variables):
    folder = Path(tempfile.mkdtemp(dir=sandbox.folder))
    folder.chmod(0o777)
    text = (SCRIPTS / "common.bash").read_text() + (SCRIPTS / f"{name}.bash").read_text()
    env = {"USER": user or getpass.getuser(), **variables}
    shell = spawn("bash", "-c", text, user=user, cwd=folder, env=env)
    return shell.communicate(timeout=300 if name in SLOW else 100)


def expected(name):
    return (SCRIPTS / f"{name}.out").read_text()


@pytest.mark.parametrize("name", QUICK + [pytest.param(name, marks=MINUTES) for name in SLOW])
def test_on_the_look_alikes(make_server, sandbox, ordinary_user, name):
    server = make_server(gpus=4)
    for gpu in range(4):
        server.machine.change(gpu, name="NVIDIA H100")
    path = f"{server.output('slurm-path').strip()}:{sandbox.environment['PATH']}"
    printed, errors = play(name, server.spawn_program, sandbox, ordinary_user, PATH=path)
    assert printed == expected(name), errors


@pytest.mark.cluster
@pytest.mark.timeout(600)
@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("names", [QUICK, pytest.param(SLOW, marks=MINUTES)], ids=["quick", "slow"])
def test_on_real_slurm(request, sandbox, alice, version, names):
    slurm = Slurm(sandbox, alice, version, alone=True)
    request.addfinalizer(slurm.close)
    printed = {name: play(name, slurm.spawn, sandbox, alice)[0] for name in names}
    assert printed == {name: expected(name) for name in names}
