"""What `submit` can know is wrong before the job has waited."""

import pytest


@pytest.fixture
def server(plain_server, sandbox):
    files = {
        "plain.sh": "true\n",
        "train.py": "",
        "dos.sh": "#!/bin/sh\r\ntrue\r\n",
        "odd.sh": "#!/no/such/shell\n",
        "slurm.sh": "#!/bin/sh\n#SBATCH --gres=gpu:2\n#SBATCH -t 90\n#SBATCH -p all\ntrue\n",
    }
    for name, text in files.items():
        (sandbox.folder / name).write_text(text)
        (sandbox.folder / name).chmod(0o755 if text.startswith("#!") else 0o644)
    return plain_server


@pytest.mark.parametrize(
    "words, told",
    [
        (["--", "pyhton", "train.py"], "'pyhton' was not found"),
        (["./missing"], "'./missing' was not found"),
        (["./plain.sh"], "chmod +x"),
        (["train.py"], "write python 'train.py'"),
        (["./dos.sh"], "Windows line endings"),
        (["./odd.sh"], "'/no/such/shell'"),
        (["/usr"], "not a program"),
        (["python3 train.py --lr 1"], "a whole command in one word"),
        (["--hold", "--", "python3 train.py"], "a whole command in one word"),
        (["SEED=1", "python3", "train.py"], "--env NAME=VALUE"),
        (["\u2013gpus", "2", "true"], "a dash from a document"),
        (["--gpus", "2", "\u2014", "true"], "a dash from a document"),
        (["-\u2013gpus", "2", "true"], "a dash from a document"),
        (["cd", "/usr", "&&", "true"], "after --command"),
        (["--output", "/usr", "true"], "is a folder"),
        (["--output", "train.py/log", "true"], "needs a folder"),
        (["--array", "0-9%2", "true"], "--max-parallel"),
        (["--env", "PATH=/nowhere", "true"], "'true' was not found"),
    ],
)
def test_a_job_that_is_sure_to_fail_is_refused(server, words, told):
    result = server.call("submit", *words)
    assert (result.returncode, result.stdout) == (2, "") and told in result.stderr
    assert server.status()["jobs"] == [] and server.call("show", 1).returncode == 1


@pytest.mark.parametrize(
    "words, told",
    [
        (["--command", "pyhton train.py"], "'pyhton' was not found"),
        (["--command", "cd /usr && SEED=1 pyhton x"], "'pyhton' was not found"),
        (["--command", "cd /usr && python3 train.py"], "no file '/usr/train.py'"),
        (["--command", "cd porj && true"], "no folder 'porj/'"),
        (["--file", "slurm.sh"], "#SBATCH"),
        (["--param", "lr=1", "--name", "%{param.rl}", "true"], "no task fills"),
        (["python3", "train.py", "-g", "2"], "-g after the command"),
        (["python3", "-u", "trian.py"], "no file 'trian.py'"),
        (["python3", "train.py", "--gpus", "1", "--time=4"], "--gpus, --time after the command"),
        (["--", "python3", "train.py", "--gpus", "2"], "--gpus after the command"),
        (["--", "python3", "train.py", "\u2013lr", "1"], "a dash from a document"),
        (["./slurm.sh"], "#SBATCH lines of './slurm.sh' are ignored; give --gpus, --time to"),
        (["--command", "bash slurm.sh > log"], "#SBATCH"),
        (["--param", "layers=[64,64],[128,128]", "true"], "one value is '[64'"),
        (["--begin", "+1h", "./missing"], "was not found"),
    ],
)
def test_a_likely_mistake_gets_a_warning(server, words, told):
    result = server.call("submit", "-q", *words)
    assert (result.returncode, result.stdout) == (0, "1\n")
    assert result.stderr.count("warning:") == 1 and told in result.stderr


@pytest.mark.parametrize(
    "words",
    [
        ["--", "python3", "train.py", "--name", "run", "--output", "out", "--gpus", "0"],
        ["--gpus", "2", "python3", "train.py", "--gpus", "2"],
        ["python3", "-m", "this"],
        ["--param", "tool=true,false", "%{param.tool}"],
        ["--command", "cd /usr && ./bin/true"],
        ["--command", "conda activate x; SEED=1 true"],
        ["--command", "$SHELL -c true"],
        ["echo", "a", "\u2014", "b"],
    ],
)
def test_a_sound_submit_gets_no_word(server, words):
    assert server.submit(*words) == 1


def test_a_program_that_an_earlier_job_builds_is_only_warned_of(make_server, sandbox):
    server = make_server(gpus=1)
    server.hold()
    build = server.submit("cp", "/bin/true", "built")
    results = [server.call("submit", "-q", *flags, "./built") for flags in ([], ["--after", build])]
    assert all("warning: the program './built'" in result.stderr for result in results)
    sandbox.touch("release")
    assert server.wait(*(result.stdout for result in results)) == 0


def test_a_dependency_that_has_failed_is_told_at_once(server):
    failed = server.submit("false")
    server.wait(failed)
    result = server.call("submit", "--after", failed, "true")
    assert f"cancelled at once, as its dependency, job {failed}, did not" in result.stderr
    assert "It waits" not in result.stdout
    assert server.wait(server.submit("--after-any", failed, "true")) == 0


def test_the_folder_of_the_output_is_made(server, sandbox):
    sweep = server.submit("--array", "3", "--output", "runs/%{task.index}/log", "echo", "made")
    assert server.wait(sweep) == 0
    assert sandbox.read("runs/3/log") == "made"
