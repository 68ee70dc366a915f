# shellcheck shell=bash
# Slurm keeps a requeued job waiting for two minutes.
script() {
  cat <<'END'
#!/bin/bash
echo "attempt ${SLURM_RESTART_COUNT:-0}"
[[ $SLURM_RESTART_COUNT ]] || { scontrol requeue "$SLURM_JOB_ID" && sleep 600; }
END
}
appended=$(script | submit --gpus=1 -o appended --open-mode=append)
emptied=$(script | submit --gpus=1 -o emptied)
refused=$(script | submit --gpus=1 -o refused --no-requeue)
for job in "$appended" "$emptied"; do
  await is_in "$job" COMPLETED
  await eval "sacct -nX -j $job | grep -q COMPLETED"
  outcome "$job"
  scontrol show job "$job" | grep -o 'Restarts=[0-9]*'
done
outcome "$refused"
grep attempt appended emptied refused
