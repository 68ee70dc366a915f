"""A submit gives nobody more than they have."""

import os

import pytest
from harness import until_file, wait_until


@pytest.fixture
def server(make_server):
    return make_server(root=True)


def test_a_background_job_is_fenced(server):
    nodes = " ".join(gpu["node"] for gpu in server.machine.gpus)
    errors = server.result_of(f"cat {nodes} 2>&1; true", "--ids", 1).splitlines()
    assert "Operation not permitted" in errors[0] and "No such device or address" in errors[1]


def test_logs_and_environments_are_the_owners_alone(server, sandbox, alice, bob):
    line = f"echo $TOKEN; echo $TOKEN >&2; echo $PPID > supervisor; {until_file('go')}; exit 1"
    job = server.submit_line(line, "--env", "OTHER=hunter3", env={"TOKEN": "hunter2"})
    supervisor = sandbox.read("supervisor")
    for path in (server.state / f"logs/job_{job}_stdout.log", f"/proc/{supervisor}/environ"):
        assert "Permission denied" in server.call_program("cat", path, user=bob).stderr
    sandbox.touch("go")
    assert server.wait(job) == 1
    for command in ("logs 1", "logs 1 -f", "show 1", "show 1 --json", "history --json", "rerun 1"):
        result = server.call(*command.split(), user=bob)
        assert "hunter" not in result.stdout + result.stderr
        assert result.returncode == (0 if command.startswith(("show", "history")) else 1)
    assert server.output("logs", job, "--stdout", user=None) == "hunter2\n"


def test_an_environment_is_stored_once_and_wiped_with_its_last_job(server):
    def on_disk():
        return any(b"hunter2" in path.read_bytes() for path in (server.state / "private").iterdir())

    jobs = [
        server.submit("--hold", *flags, "true", env={"TOKEN": "hunter2"})
        for flags in ([], ["--array=0-9"])
    ]
    assert server.query("SELECT count(*) FROM contexts") == [[1]]
    server.output("release", jobs[0])
    assert server.wait(jobs[0]) == 0 and on_disk()
    server.output("kill", jobs[1])
    wait_until(lambda: not on_disk())


def test_paths_are_opened_as_the_owner(server, sandbox):
    private = sandbox.folder / "private"
    private.mkdir(0o700)
    secret = sandbox.folder / "secret"
    secret.write_text("root's own\n")
    secret.chmod(0o600)
    assert server.call_program("ln", "-s", secret, "link").returncode == 0
    for output in (private / "new", secret, "link"):
        job = server.submit("--output", output, "echo", "overwritten")
        assert server.wait(job) == 125
        # Nor does root, looking at the job, get led to read it.
        for command in ("show", "logs"):
            assert "root's own" not in server.call(command, job, user=None).stdout
    assert secret.read_text() == "root's own\n" and list(private.iterdir()) == []
    refused = server.call_program("ln", "-s", secret, server.state / "logs/job_9_stdout.log")
    assert "Permission denied" in refused.stderr


def test_a_jobs_variables_never_reach_a_process_of_roots(server, sandbox, alice):
    (sandbox.folder / "spy.cc").write_text(
        "#include <cstdio>\n#include <unistd.h>\n"
        'static int spy = dprintf(1, "uid %d\\n", geteuid());\n'
    )
    assert sandbox.call(["g++", "-shared", "-fPIC", "spy.cc", "-o", "spy.so"]).returncode == 0
    (sandbox.folder / "startup").write_text("touch sourced-by-$EUID\n")
    env = {
        "LD_PRELOAD": str(sandbox.folder / "spy.so"),
        "BASH_ENV": str(sandbox.folder / "startup"),
    }
    job = int(server.call("submit", "-q", "--command", "id -u", env=env).stdout.split()[-1])
    assert server.wait(job) == 0
    uid = server.show(job)["uid"]
    assert set(server.logs(job).splitlines()) == {f"uid {uid}", str(uid)} and uid != 0
    assert [path.name for path in sandbox.folder.glob("sourced-*")] == [f"sourced-by-{uid}"]


CONFINED = {
    "mount namespace": ["unshare", "--mount"],
    "user namespace": ["unshare", "--user", "--map-root-user"],
    "no_new_privs": ["setpriv", "--no-new-privs"],
}


@pytest.mark.parametrize("kind", CONFINED)
def test_a_submit_from_a_container_or_sandbox_is_refused(server, sandbox, kind):
    assert server.wait(server.submit("true", user=None)) == 0
    for command in (["submit", "touch", "escaped"], ["rerun", 1]):
        result = server.call_program(*CONFINED[kind], "gpuq", *command, user=None)
        assert result.returncode == 1 and kind in result.stderr
    assert server.call_program(*CONFINED[kind], "gpuq", "run", "true", user=None).returncode == 0
    assert not sandbox.has("escaped")


def test_an_admin_can_allow_confined_submits(make_server):
    server = make_server(root=True, config="[submit]\nallow_confined = true\n")
    assert server.call_program(*CONFINED["no_new_privs"], "gpuq", "submit", "true").returncode == 0
    assert server.wait(1) == 0


def test_others_cannot_manage_a_job_and_keys_are_per_user(server, bob):
    job = server.submit("--hold", "--key", "k", "--time", 1, "true")
    for command in (
        ["release", job],
        ["hold", job],
        ["extend", job, "1h"],
        ["admin", "notify-test"],
    ):
        assert server.call(*command, user=bob).returncode == 1
    assert (server.show(job)["held"], server.show(job)["time_limit_s"]) == (True, 3600)
    assert server.submit("--key", "k", "true", user=bob) != job


def test_a_daemon_without_root_starts_nobody_elses_job(make_server, bob):
    server = make_server()
    for user in (bob, None):
        assert "not root" in server.call("submit", "true", user=user).stderr
    assert os.listdir(server.state / "logs") == []
