# shellcheck shell=bash
# Each scenario runs on real Slurm and on the look-alikes, and must print its .out file on both.

# Ids, users, hosts and folders differ between the two, so these get names.
plain() {
  sed -E "s#$PWD#DIR#g; s/$USER/USER/g; s/\\b$(hostname -s)\\b/HOST/g; s/(by |UID=)$UID\\b/\\1UID/"
}
named() { sed -E "s/(^|slurm-|name-|array=|afterok:|job )$1([^0-9]|$)/\\1ID\\2/g" | plain; }

await() { until "$@"; do sleep 0.1; done; }
is_in() { [[ $(squeue -h -r -t all -j "$1" -o %T | sort -u) == "$2" ]]; }
has_ended() { [[ -z $(squeue -h -j "$1") ]]; }
# Accounts lag behind the queue, and Slurm 22.05 has a short job's name only some seconds later.
is_accounted() {
  sacct -nP -j "$1" -o State,JobName | awk '/RUNNING|PENDING|allocation/ { on = 1 } END { exit on || !NR }'
}
finish() {
  for job in "$@"; do await has_ended "$job" && await is_accounted "$job"; done
}
outcome() {
  finish "$1"
  sacct -nPX -j "$1" -o JobID,JobName,State,ExitCode | named "$1"
}
# The script is on standard input.
submit() {
  cat >job.sh
  sbatch --parsable "$@" job.sh
}
