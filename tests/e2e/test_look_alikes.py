"""What the look-alikes do beyond, or otherwise than, Slurm. test_like_slurm.py has the rest."""

import os
import signal
from pathlib import Path

import pytest
from harness import open_result, until_file, wait_until
from look_alikes import Shell

SCRIPT = "#!/bin/bash\n#SBATCH --gpus=1 --job-name=café\necho $SLURM_JOB_NAME $SLURM_GPUS\n"


@pytest.fixture
def shell(plain_server):
    return Shell(plain_server)


def test_the_folder_has_the_seven_commands_and_is_not_on_path_unasked(plain_server):
    folder = Path(plain_server.output("slurm-path").strip())
    names = ["sacct", "sbatch", "scancel", "scontrol", "sinfo", "squeue", "srun"]
    assert sorted(path.name for path in folder.iterdir()) == names
    assert str(folder) not in plain_server.result_of("echo $PATH")
    for name in names:
        assert f"Usage: {name}" in plain_server.call_program(folder / name, "--help").stdout
    # A job that one of them has started needs the others, wherever it was called from.
    plain_server.call_program(folder / "sbatch", "-W", "-o", "found", "--wrap", "command -v srun")
    assert plain_server.sandbox.read("found") == str(folder / "srun")


def test_the_slurm_back_end_and_the_look_alikes_never_call_each_other(shell):
    backend = {"GPU_LEASE_BACKEND": "slurm"}
    assert "its back end here is a real Slurm" in shell.refusal("sbatch --wrap true", env=backend)
    only_ours = f"PATH=$(gpuq slurm-path) {shell.server.sandbox.programs}/gpuq submit /bin/true"
    assert "sbatch is not on PATH" in shell.call(only_ours, env=backend).stderr
    assert shell.server.status()["jobs"] == []


def test_a_batch_job_is_an_ordinary_job(server):
    shell = Shell(server)
    body = f"gpu-lease ids --as index; echo oops >&2; touch begun; {until_file('go')}; exit 3"
    job = shell.sbatch("-J train --gpus 1 -t 90 --mem 1G -e errors", body)
    wait_until(lambda: server.sandbox.has("begun"))
    view = server.job_named("train")
    assert (view["id"], view["gpus"], view["time_limit_s"], view["ram_mib"]) == (
        job,
        [0],
        5400,
        1024,
    )
    server.sandbox.touch("go")
    assert server.wait(job) == 3
    assert (server.logs(job), server.logs(job, "--stderr")) == ("0\n", "oops\n")
    shown = server.output("show", job)
    assert "oops" in shown and "SLURM_" not in shown
    again = int(server.output("rerun", "--quiet", job))
    assert server.wait(again) == 3
    assert server.sandbox.read(f"slurm-{again}.out") == "0"


def test_other_jobs_are_listed_and_can_be_signalled_and_requeued(shell):
    line = f"trap 'echo > heard' USR1; echo > try-$GPU_LEASE_ATTEMPT; {until_file('go')}"
    job = shell.server.submit_line(line, "--name", "plain")
    shell.server.sandbox.read("try-1")
    assert shell.output("squeue -h -o '%i %j %T %b'") == f"{job} plain RUNNING gres/gpu:1"
    assert shell.output("sinfo -h -O StateCompact:4,GresUsed:6,Time:") == "mix gpu:1 1-00:00:00"
    shell.output(f"scancel -s USR1 {job}")
    shell.server.sandbox.read("heard")
    shell.output(f"scontrol requeue {job}")
    shell.server.sandbox.read("try-2")
    foreground = shell.server.hold().job
    assert "not a background job" in shell.refusal(f"scontrol requeue {foreground}")


@pytest.mark.parametrize(
    "flags, words",
    [
        ("--exclusive", "--exclusive cannot be honoured"),
        ("-C a100", "--constraint cannot be honoured"),
        ("-N 2", "--nodes '2' cannot be honoured"),
        ("-w elsewhere", "--nodelist 'elsewhere' cannot be honoured"),
        ("-x $(hostname -s)", "--exclude"),
        ("--gres=gpu:1,lscratch:10", "--gres 'gpu:1,lscratch:10' cannot be honoured"),
        ("--container=x", "'--container' is not a flag"),
        ("--job-nmae=x", "did you mean --job-name?"),
        ("-d aftercorr:1", "--dependency 'aftercorr:1' cannot be honoured"),
        ("-d afterok:", "--dependency 'afterok:' is not a kind with jobs"),
        ("-d afterok:99", "--dependency: there is no job 99"),
        ("--gpus 3", "--gpus 3 can never be met"),
        ("--mem 900T", "--mem '900T' is not a size"),
        ("--mem 200T", "--mem of"),
        ("-c 4000", "--cpus-per-task = 4000 can never be met"),
        ("-t 2-0", "--time 48h is above the maximum of 24h; ask for less\n"),
        ("-t UNLIMITED", "--time is unlimited, and the maximum is 24h"),
        ("-o " + "9" * 2000, "--output and --error may have 1024 bytes"),
        ("-D missing", "does not exist"),
    ],
)
def test_a_flag_that_cannot_be_honoured_is_refused_by_name(shell, flags, words):
    assert words in shell.refusal(f"sbatch {flags} --wrap true")
    assert shell.server.status()["jobs"] == []


@pytest.mark.parametrize(
    "saved",
    [
        SCRIPT.replace("\n", "\r\n").encode(),
        SCRIPT.replace("\n", "\r").encode(),
        SCRIPT.encode("utf-8-sig"),
        SCRIPT.replace("#SBATCH ", "#SBATCH\u00a0").encode(),
        SCRIPT.rstrip().encode(),
    ],
    ids=["windows", "mac", "bom", "nbsp", "unended"],
)
def test_a_script_as_people_save_it_runs_like_a_clean_one(shell, saved):
    shell.write("job.sh", saved)
    assert shell.output("sbatch -Q -W -o out job.sh; cat out") == "café 1"


@pytest.mark.parametrize(
    "saved, words",
    [
        (SCRIPT.encode("utf-16"), "is UTF-16"),
        (SCRIPT.replace("--gpus", "\u2013gpus").encode(), "its dash is a pasted one"),
        (SCRIPT.replace("café", "my run").encode(), "line 2 of the script: 'run' is not a flag"),
        (SCRIPT.encode() + b"#" * 600_000, "is over 512 KiB"),
    ],
    ids=["utf-16", "dash", "space", "long"],
)
def test_a_script_that_cannot_be_read_says_why(shell, saved, words):
    shell.write("job.sh", saved)
    assert words in shell.refusal("sbatch job.sh")


def test_an_empty_id_or_an_unknown_user_chooses_no_job(shell):
    job = shell.sbatch("-H", "true")
    for command in [
        "scancel --me",
        "scancel -u $USER",
        "scontrol release",
        "sacct -j",
        "squeue -j",
    ]:
        assert "a job's id is empty" in shell.refusal(f'{command} "$UNSET"')
    assert "is not a user of this machine" in shell.refusal("scancel -u nobdy")
    assert shell.output("squeue -h -o '%i %r'") == f"{job} JobHeldUser"


def test_squeue_sorts_numbers_as_numbers(shell):
    shell.server.hold("--count", 2)
    for name, flags in [("a", "--mem 500M --nice=16"), ("b", "--mem 1G --nice=4"), ("c", "-H")]:
        shell.sbatch(f"-J {name} --gpus 1 {flags}", "true")
    for key, order in [("m", "cab"), ("y", "cba"), ("P,t,-p", "bac"), ("Q", "cab")]:
        assert shell.output(f"squeue -h -t PD -o %j --sort={key}").split() == list(order)


def test_sacct_drops_no_field_silently(shell):
    array = shell.sbatch("-H -a 7", "true")
    assert shell.output("sacct -P -o ALL | head -n1").split("|") == shell.output("sacct -e").split()
    assert shell.output("sacct -nP -o 'JobName%20 State'") == "job.sh|PENDING"
    for fields in ["JobID,%20", "JobID%wide"]:
        assert "a field with its width" in shell.refusal(f"sacct -o {fields}")
    advice = f"sacct -X --array -o JobIDRaw -j {array}_7"
    assert advice in shell.server.call("logs", f"{array}_7").stderr
    assert shell.output(advice).split()[-1] == str(array + 1)
    shell.output(f"scontrol release JobId={array}")
    assert shell.server.wait(array) == 0


def test_a_login_shell_keeps_the_look_alikes(shell):
    shell.write("job.sh", "#!/bin/bash -l\ncommand -v srun > found\n")
    assert shell.output("sbatch -Q -W job.sh; cat found") == shell.output("command -v srun")


def test_text_stays_text(shell):
    name = "a\x1b[31m\n%{job.id}"
    shell.output(
        'sbatch -H -J "$NAME" -o out --wrap \'printf %s "$SLURM_JOB_NAME"\'', env={"NAME": name}
    )
    for command in ["squeue -o %j", "squeue", "sacct -P", "scontrol show job"]:
        assert "\x1b" not in shell.output(command)
    shell.output("scontrol release 1")
    assert shell.server.wait(1) == 0
    assert (shell.folder / "out").read_text() == name


def test_only_its_owner_reads_or_changes_a_batch_job(make_server, bob):
    server = make_server(root=True)
    shell = Shell(server)
    job = shell.sbatch(
        "--export=ALL,KEY=hunter2", f"TOKEN=hunter2; touch begun; {until_file('go')}"
    )
    wait_until(lambda: server.sandbox.has("begun"))
    assert "hunter2" in server.output("show", job, "--json", "--full")
    assert "hunter2" not in server.output("show", job, "--json", "--full", user=bob)
    for command in ["scancel", "scancel -s USR1", "scontrol requeue"]:
        assert "belongs to" in shell.refusal(f"{command} {job}", user=bob)
        assert "--any-user" in shell.refusal(f"{command} {job}", user=None)
    assert "--name is empty" in shell.refusal("scancel --name=")
    assert server.show(job)["phase"] == "command"
    shell.output(f"scancel --any-user {job}", user=None)
    assert server.wait(job) == 143


def test_steps_are_fenced_onto_their_own_gpus(make_server):
    server = make_server(root=True, minors=[1, 0, 2])
    nodes = " ".join(gpu["node"] for gpu in server.machine.gpus)
    shell = Shell(server)
    seen = shell.result_of("--gpus 2", f"cat {nodes}; srun --gpus 1 cat {nodes}; true")
    assert open_result(seen) == ["open", "open", "fenced", "open", "fenced", "fenced"]
    line = "srun -l sh -c 'echo $CUDA_VISIBLE_DEVICES $(gpu-lease ids --as minor)' | sort"
    assert shell.result_of("-n2 --gpus-per-task 1", line) == "0: 0 1\n1: 1 0\n"
    assert open_result(shell.result_of("", f"cat {nodes}; true")) == ["fenced"] * 3


def test_a_job_submitted_from_a_batch_job_is_not_taken_for_it(shell):
    inner = "echo [$SLURM_NTASKS] [$SLURM_JOB_NAME]"
    body = (
        f"sbatch -Q -J next -o second --wrap '{inner}'; gpuq submit -q --output third -c '{inner}'"
    )
    shell.result_of("-n2 -J first", body)
    assert shell.server.sandbox.read("second") == "[] [next]"
    assert shell.server.sandbox.read("third") == "[] []"


def test_a_script_can_submit_itself_and_choose_its_own_descriptors(shell):
    body = 'exec 3>a 4>b 5>c 9>d 200>e; [[ $1 ]] && echo $1 > again || sbatch -Q "$0" second'
    shell.result_of("", body)
    assert shell.server.sandbox.read("again") == "second"


def test_a_step_leaves_nothing_behind_and_passes_signals_on(shell):
    body = "srun -l sh -c 'sleep 600 & echo $! > pid'; kill -0 $(cat pid) 2>/dev/null || echo gone"
    assert shell.result_of("", body) == "gone\n"
    task = 'trap "echo > heard$SLURM_PROCID; exit 6" TERM; echo > ready$SLURM_PROCID; '
    task += until_file("go")
    srun = shell.spawn(f"exec srun -n2 sh -c '{task}'")
    for rank in (0, 1):
        shell.server.sandbox.read(f"ready{rank}")
    srun.send_signal(signal.SIGTERM)
    assert srun.wait(30) == 6
    assert shell.server.sandbox.has("heard0") and shell.server.sandbox.has("heard1")


def test_srun_leaves_the_shells_other_children_alone(shell):
    body = (
        "srun seq 300000 > >(sleep 0.2; wc -l > counted); until [ -s counted ]; do sleep 0.1; done"
    )
    shell.result_of("", body)
    assert shell.server.sandbox.read("counted") == "300000"


COUNTER = """
import os, signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGRTMIN, signal.SIGRTMAX])
print(os.getpgrp(), file=open("group", "w"), flush=True)
count = 0
while signal.sigwait([signal.SIGRTMIN, signal.SIGRTMAX]) == signal.SIGRTMIN:
    count += 1
    open(f"got{count}", "w").close()
print(count)
"""


def test_a_task_gets_each_signal_once(shell):
    """Real-time signals are counted, where others would merge."""
    shell.write("counter.py", COUNTER)
    body = (
        "trap '' RTMIN; srun python3 counter.py > >(cat > count) & echo $! > srun; wait; sleep 600"
    )
    job = shell.sbatch("", body)
    sandbox = shell.server.sandbox
    group, srun = int(sandbox.read("group")), int(sandbox.read("srun"))
    os.killpg(group, signal.SIGRTMIN)
    shell.output(f"scancel -s {signal.SIGRTMIN:d} {job}; scancel -f -s {signal.SIGRTMIN:d} {job}")
    # The daemon answers before it sends them, so the last signal could overtake the others.
    wait_until(lambda: sandbox.has("got3"))
    os.kill(srun, signal.SIGRTMAX)
    assert sandbox.read("count") == "3"


def test_an_arrays_script_is_kept_once_and_serves_its_reruns(shell):
    server = shell.server
    body = "echo $SLURM_ARRAY_TASK_ID; test -e fixed\n" + "#" * 100_000
    server.output("kill", shell.sbatch("-H -a 1-10000", body))
    array = shell.sbatch("-H -a 4,5", body)
    server.crash()
    server.start()
    shell.output(f"scontrol release {array}")
    assert server.wait(array) == 1
    assert server.query("SELECT count(*) FROM batch_scripts") == [[2]]
    server.sandbox.touch("fixed")
    copy = int(server.output("rerun", "--quiet", array + 2))
    server.output("rerun", "--failed", array)
    assert server.wait(copy, array) == 0 and server.logs(copy) == "5\n"


def test_tasks_divide_the_processors(shell):
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("needs two processors")
    line = "srun --cpu-bind=cores sh -c 'echo $OMP_NUM_THREADS $(nproc)'"
    assert shell.result_of("-n2", "echo $OMP_NUM_THREADS; " + line) == "2\n1 1\n1 1\n"
    assert "needs 1 GPU, and its job has 0" in shell.result_of("", "srun --gpus 1 true; true")
    assert "its job has 1" in shell.result_of("", "srun -n2 true; true")


def test_srun_gives_a_shell_its_terminal(plain_server, open_terminal):
    terminal = open_terminal(plain_server)
    terminal.type("$(gpuq slurm-path)/srun --gpus 1 --pty bash --norc\n")
    terminal.type("srun sh -c 'echo step $SLURM_STEP_ID on $(tty | cut -c1-8)'; exit 5\n")
    terminal.expect("step 1 on /dev/pts")
    assert plain_server.await_job(1, state="failed")["exit_code"] == 5


def test_srun_need_not_wait(shell):
    shell.server.hold("--count", 2)
    assert "GPU" in shell.refusal("srun -I --gpus 1 true")


RESTARTER = """
echo ${SLURM_RESTART_COUNT:-0} >> tries
[[ $SLURM_RESTART_COUNT ]] && exit 0
"""


def test_a_script_can_requeue_itself_as_its_time_ends(server):
    shell = Shell(server)
    body = (
        RESTARTER
        + "trap 'scontrol requeue $SLURM_JOB_ID; exit' TERM; echo > ready; sleep 600 & wait"
    )
    job = shell.sbatch("", body)
    server.sandbox.read("ready")
    server.end_soon(job)
    assert server.wait(job) == 0
    assert server.sandbox.read("tries") == "0\n1"


def test_a_requeue_outlasts_a_crash_and_a_cancel_overrides_it(make_either):
    server = make_either(config='[jobs]\ngrace = "5m"\n')
    shell = Shell(server)
    body = f"trap '' TERM; echo > ready$SLURM_JOB_ID; {until_file('go')}; echo $SLURM_RESTART_COUNT"
    kept, cancelled = (shell.sbatch("--gpus 1", body) for _ in range(2))
    for job in (kept, cancelled):
        server.sandbox.read(f"ready{job}")
    shell.output(f"scontrol requeue {kept},{cancelled}; scancel {cancelled}")
    assert shell.output("squeue -h -o %t") == "CG\nCG"
    assert "stopped for good" in shell.refusal(f"scontrol requeue {cancelled}")
    server.crash()
    server.start()
    server.sandbox.touch("go")
    assert (server.wait(kept), server.wait(cancelled)) == (0, 143)
    assert server.logs(kept) == "1\n"
    assert (server.show(cancelled)["attempt"], server.show(cancelled)["reason"]) == (
        1,
        "its owner killed it",
    )


def test_only_a_job_with_requeue_begins_again_after_a_reboot(shell):
    server = shell.server
    body = "[[ $SLURM_RESTART_COUNT ]] && exit; echo $PPID $$ > pids$SLURM_JOB_ID; exec sleep 600"
    jobs = [shell.sbatch(flags, body) for flags in ("--gpus 1 --requeue", "--gpus 1")]
    pids = [int(pid) for job in jobs for pid in server.sandbox.read(f"pids{job}").split()]
    server.crash()
    for pid in pids:
        os.kill(pid, signal.SIGKILL)
    server.forget_boot()
    server.start()
    assert [server.wait(job) for job in jobs] == [0, 125]
    assert shell.output("sacct -nPX -o State") == "COMPLETED\nNODE_FAIL"


def test_a_job_over_its_memory_is_out_of_memory(shell):
    job = shell.sbatch(
        "--mem 32M", "exec python3 -c 'import time; x = b\"x\" * 2**27; time.sleep(600)'"
    )
    shell.server.wait(job)
    assert shell.output(f"sacct -nPX -j {job} -o State") == "OUT_OF_MEMORY"


def test_a_dependency_on_failure_outlasts_a_restart(shell):
    first = shell.sbatch("-H", "test -e fixed")
    second = shell.sbatch(f"-d afternotok:{first}", "true")
    shell.server.crash()
    shell.server.start()
    assert "has yet to fail" in shell.server.output("why", second)
    shell.output(f"scontrol release {first}")
    assert shell.server.wait(second) == 0
    shell.server.sandbox.touch("fixed")
    copies = shell.server.output("rerun", "--quiet", first, second).split()
    assert [shell.server.wait(copy) for copy in copies] == [0, 143]


def test_mail_types_choose_whether_a_success_is_told(make_server, sandbox):
    sendmail = sandbox.folder / "sendmail"
    sendmail.write_text(f"#!/bin/sh\ngrep ^Subject >> {sandbox.folder}/mail\n")
    sendmail.chmod(0o755)
    shell = Shell(make_server(config=f'[email]\nsendmail = "{sendmail}"\n'))
    for name, types, body in [
        ("quiet", "FAIL", ":"),
        ("bad", "FAIL", "false"),
        ("good", "END", ":"),
    ]:
        shell.server.wait(
            shell.sbatch(f"-J {name} --mail-user=a@example.com --mail-type={types}", body)
        )
    wait_until(lambda: "good" in sandbox.read("mail") and "bad" in sandbox.read("mail"))
    assert "quiet" not in sandbox.read("mail")
