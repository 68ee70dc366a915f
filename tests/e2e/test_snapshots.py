"""--snapshot, with the real git."""

import shutil
from pathlib import Path

import pytest
from harness import PYTHON, until_file

SET_UP = """
mkdir -p project/code project/data project/empty shared; cd project
echo first > code/version; echo gone > deleted; echo samples > data/set; echo beside > ../shared/set
printf 'data/\\n*.ckpt\\n' > .gitignore
git init -q; git add .; git -c user.name=test -c user.email=test@example.com commit -qm All
git rev-parse HEAD
"""


class Project:
    def __init__(self, server):
        self.server = server
        self.folder = server.sandbox.folder / "project"
        self.commit = server.call_program("sh", "-ec", SET_UP).stdout.strip()

    def shell(self, line):
        result = self.server.call_program("sh", "-ec", line, cwd=self.folder)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def submit(self, line, *flags, folder=".", **options):
        cwd = self.folder / folder
        return self.server.submit_line(line, "--snapshot", *flags, cwd=cwd, **options)

    def finish(self, job):
        self.server.output("release", job)
        assert self.server.wait(job) == 0, self.server.output("show", job)

    def age(self, job):
        copy = Path(self.server.show(job)["snapshot"])
        self.shell(f"touch -d '15 days ago' {copy.parents[1]}")
        return copy


@pytest.fixture
def project(plain_server):
    return Project(plain_server)


def test_every_task_runs_the_tree_as_it_was_at_submit(server):
    project = Project(server)
    project.shell("echo edited > code/version; echo new > code/untracked; rm deleted")
    line = "cat version untracked ../data/set ../../shared/set; ls ..; git rev-parse HEAD"
    sweep = project.submit(line, "--array", "1-2", "--hold", folder="code")
    project.shell("echo later > code/version; git stash -uq; echo more >> data/set")
    project.finish(sweep)
    for task in (sweep + 1, sweep + 2):
        assert server.logs(task).split() == [
            *"edited new samples more beside code data empty".split(),
            project.commit,
        ]
    assert server.show(sweep)["commit"] == server.show(sweep + 1)["commit"] == project.commit
    assert f"{project.commit}, with uncommitted changes" in server.output("show", sweep)
    assert project.shell("git status --porcelain") == ""


def test_results_reach_the_working_tree_before_a_dependent_starts(project):
    line = "mkdir -p out; echo %{task.index} | tee out/%{task.index} data/%{task.index} > a.ckpt"
    sweep = project.submit(line, "--array", "1-4", "--output", "logs/%{job.id}", "--hold")
    plain = project.server.submit_line("cat out/*", "--after", sweep, cwd=project.folder)
    copied = project.submit("cat out/*", "--after", sweep)
    project.finish(sweep)
    assert project.server.wait(plain, copied) == 0
    assert project.server.logs(plain) == project.server.logs(copied) == "1\n2\n3\n4\n"
    assert all((project.folder / name).exists() for name in ("data/4", "a.ckpt", "logs/2"))
    assert not (project.folder / "out").is_symlink()


def test_a_result_never_replaces_an_edit_and_a_stopped_job_keeps_its_results(project, sandbox):
    line = "echo job | tee code/version deleted partial; echo > $HOME/begun; " + until_file("x")
    job = project.submit(line)
    sandbox.read("begun")
    project.shell("echo mine > code/version")
    project.server.output("kill", job)
    assert project.server.wait(job) == 143
    kept = project.shell("cat code/version code/version.snapshot-* deleted partial")
    assert kept.split() == ["mine", "job", "job", "job"]
    assert "version is code/version.snapshot-" in project.server.logs(job, "--stderr")


def test_python_imports_the_copy_and_not_the_tree(project):
    project.shell(
        "mkdir -p src/kit lib site; touch pyproject.toml; echo $PWD/src > site/editable.pth;"
        "echo 'A = 1' > src/kit/__init__.py; echo 'B = 1' > lib/tool.py"
    )
    script = f"import site; site.addsitedir('{project.folder}/site'); import kit, tool"
    line = f'{PYTHON} -c "{script}; print(kit.A, tool.B)"'
    job = project.submit(line, "--hold", env={"PYTHONPATH": str(project.folder / "lib")})
    project.shell("echo 'A = 22' > src/kit/__init__.py; echo 'B = 22' > lib/tool.py")
    project.finish(job)
    assert project.server.logs(job) == "1 1\n"


def test_a_copy_expires_unless_a_job_needs_it_and_takes_no_result_along(project):
    server = project.server
    ended = project.submit("echo kept > result; echo unwanted > scratch")
    held = project.submit("true", "--hold")
    assert server.wait(ended) == 0
    project.shell(f"rm scratch; cd {server.show(ended)['snapshot']}; echo late > late; rm result")
    old, needed = project.age(ended), project.age(held)
    project.submit("true")
    assert (old.exists(), needed.exists()) == (False, True)
    assert project.shell("cat result late data/set").split() == ["kept", "late", "samples"]
    assert not (project.folder / "scratch").exists()
    assert "has expired" in server.call("rerun", ended).stderr


def test_a_rerun_keeps_its_snapshot_unless_it_is_given_a_new_one(project):
    server = project.server
    sweep = project.submit("grep second code/version", "--array", "1-2")
    assert server.wait(sweep) == 1
    project.shell("echo second > code/version")
    assert "add --snapshot" in server.call("rerun", "--failed", sweep).stderr
    assert server.wait(sweep) == 1
    server.output("rerun", "--failed", "--snapshot", sweep)
    assert server.wait(sweep) == 0
    assert server.show(sweep)["snapshot"] == server.show(sweep + 1)["snapshot"]


def test_what_a_snapshot_cannot_hold_is_told(project, sandbox):
    def submit(*words, cwd=project.folder):
        return project.server.call("submit", "--snapshot", *words, cwd=cwd)

    assert "not a git repository" in submit("true", cwd=sandbox.folder).stderr
    assert "git ignores" in submit("true", cwd=project.folder / "data").stderr
    assert submit("--gpus", 9, "true").returncode == 2
    assert list(project.folder.glob(".git/gpu-lease-snapshots-*/*")) == []
    assert "not in the snapshot" in submit("cat", project.folder / "code/version").stderr
    project.shell("truncate -s 40M weights")
    assert "links to 1 file above 32 MiB" in submit("true").stderr
    project.shell("for i in $(seq 40); do truncate -s 30M part$i; done")
    assert "more than 1 GiB" in submit("true").stderr


def test_a_job_whose_copy_is_gone_says_so(project):
    job = project.submit("true", "--hold")
    shutil.rmtree(project.folder / ".git")
    project.server.output("release", job)
    assert project.server.wait(job) == 125
    assert "expired or been removed" in project.server.show(job)["reason"]


def test_results_show_in_mid_sweep_and_what_a_running_task_renames_leaves_nothing(project, sandbox):
    slow = (
        "mkdir run; echo 1 | tee run/epoch1 > model.tmp; echo > $HOME/begun;"
        f"{until_file('$HOME/release')}; rm run/epoch1; echo 2 > run/epoch2; mv model.tmp model"
    )
    (sandbox.folder / "runs").write_text(f"{slow}\n{until_file('$HOME/begun')}; echo a > score\n")
    sweep = project.server.submit("--snapshot", "--file", "../runs", cwd=project.folder)
    assert project.server.wait(sweep + 2) == 0
    assert project.shell("cat score run/epoch1").split() == ["a", "1"]
    sandbox.touch("release")
    assert project.server.wait(sweep) == 0
    assert project.shell("git status -su").split()[1::2] == ["model", "run/epoch2", "score"]
    assert project.shell("find . -name .git -prune -o -type l -print") == ""


def test_a_later_attempt_finds_rotates_and_appends_to_the_results(project):
    line = (
        "echo $GPU_LEASE_ATTEMPT >> log; ls run > seen; rm -rf run; mkdir run;"
        "echo > run/$GPU_LEASE_ATTEMPT; mv last.ckpt prev.ckpt; "
        "echo $GPU_LEASE_ATTEMPT > last.ckpt;"
        "[ $GPU_LEASE_ATTEMPT = 2 ]"
    )
    project.shell("echo 0 > last.ckpt")
    project.finish(project.submit(line, "--retries", 1, "--hold"))
    assert project.shell("cat log seen prev.ckpt last.ckpt; ls run").split() == list("121122")


def test_a_result_is_the_users_alone_once_the_job_has_ended(project):
    server = project.server
    job = project.submit("echo $GPU_LEASE_JOB_ID > result")
    assert server.wait(job) == 0
    project.shell("mv result kept")
    again = int(server.call("rerun", "-q", job).stdout)
    assert server.wait(again) == 0
    assert project.shell("cat kept result; stat -c %h kept").split() == [str(job), str(again), "1"]


def test_ignored_files_survive_what_a_job_does_to_their_links(project):
    project.shell("echo old | tee a.ckpt b.ckpt data/other")
    line = "cp -a a.ckpt t; mv t a.ckpt; rm b.ckpt; rm -rf data; mkdir data; echo new > data/set"
    project.finish(project.submit(line, "--hold"))
    assert project.shell("cat *.ckpt data/other data/set").split() == ["old"] * 3 + ["new"]


def test_clashes_and_outdated_inputs_are_told(project):
    server = project.server
    first = project.submit("echo 1 | tee table > code/version", "--hold")
    second = project.submit("echo 2 >> table", "--hold")
    third = project.submit("true", "--after", first)
    project.finish(first)
    project.finish(second)
    assert "the job's version is table.snapshot-" in server.output("wait", second)
    assert server.wait(third) == 0
    assert "later changes to code/version" in server.logs(third, "--stderr")


def test_git_in_the_copy_sees_a_clean_tree_and_its_submodule(project):
    who = "-c user.name=test -c user.email=test@example.com"
    inner = project.shell(
        f"git init -q lib; cd lib; echo x > x; git add x; git {who} commit -qm X; cd ..;"
        f"git add lib 2> /dev/null; git {who} commit -qm Lib; git -C lib rev-parse HEAD"
    )
    job = project.submit("git status -s; git -C lib rev-parse HEAD", "--hold")
    project.finish(job)
    assert project.server.logs(job) == inner
