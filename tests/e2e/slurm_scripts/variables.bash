# shellcheck shell=bash
cat >show <<'END'
#!/bin/bash
names='JOB_(NAME|USER|UID|NODELIST|NUM_NODES|PARTITION|ACCOUNT|GPUS|CPUS_PER_NODE)|NODELIST|NNODES'
names+='|NTASKS(_PER_NODE|_PER_GPU)?|NPROCS|PROCID|LOCALID|NODEID|GTIDS|TASKS_PER_NODE|RESTART_COUNT'
names+='|CPUS_(ON_NODE|PER_TASK|PER_GPU)|GPUS(_ON_NODE|_PER_NODE)?|MEM_PER_.*|SUBMIT_(DIR|HOST)'
names+='|STEP_(ID|GPUS|NODELIST|NUM_NODES|NUM_TASKS|TASKS_PER_NODE)|OPEN_MODE'
[[ $SLURM_JOB_ID == "$SLURM_JOBID" && $SLURM_TASK_PID == "${1:-$$}" ]] || echo 'ids differ'
env | grep -E "^(SLURM_($names)|SLURMD_NODENAME|ENVIRONMENT|CUDA_VISIBLE_DEVICES)=." |
  sed s/^SLURM_// | sort | paste -sd' '
END
chmod +x show
for flags in '' '-n2 --gpus-per-task=1 --mem=1G -A lab --open-mode=append' \
  '-N1 --ntasks-per-node=2 --gres=gpu:2 --mem-per-cpu=50' \
  '--gpus=1 --cpus-per-gpu=2 --mem-per-gpu=50 --ntasks-per-gpu=2' '--gpus-per-node=h100:4 -n1 -c2'; do
  echo "== $flags"
  # shellcheck disable=SC2086
  job=$(submit $flags <<'END'
#!/bin/bash
./show $$
srun ./show | sort
END
  )
  finish "$job"
  plain <"slurm-$job.out"
done
echo '== srun alone'
srun -J alone -n2 --gres=gpu:2 ./show | sort | sed -E 's/ JOB_GPUS=[^ ]*//' | plain

export KEPT=kept DROPPED=dropped
for flag in ALL,NEW=a NEW=a,KEPT NONE ALL,KEPT=changed; do
  # shellcheck disable=SC2016
  job=$(sbatch --parsable --export="$flag" --wrap 'echo "[$NEW] [$KEPT] [$DROPPED]"')
  finish "$job"
  echo "$flag: $(tail -n1 "slurm-$job.out")"
done
