# shellcheck shell=bash
job=$(submit -n2 --gpus=2 <<'END'
#!/bin/bash
srun --label sh -c 'echo "rank $SLURM_PROCID"; printf unended\\n' | sort
echo everyone | srun cat
srun sh -c 'exit $((SLURM_PROCID + 2))' 2>errors
echo "the highest status is $?"
sort errors
srun -n1 sh -c 'kill -9 $$' 2>/dev/null
echo "a signal gives $?"
srun -n1 no-such-program 2>/dev/null
echo "a missing program gives $?"
srun --kill-on-bad-exit sh -c '[ $SLURM_PROCID = 0 ] && exit 1; exec sleep 600' 2>/dev/null
echo "a bad exit has ended the step"
srun --gpus=3 true 2>/dev/null
echo "too many GPUs give $?"
scontrol show hostnames "$SLURM_JOB_NODELIST"

# Three steps on two GPUs: the first two run side by side, and the third waits its turn.
for step in 1 2 3; do
  srun --exact -n1 --gpus=1 sh -c "echo \$SLURM_STEP_GPUS >gpu$step; until [ -e go ]; do sleep 0.1; done" 2>/dev/null &
  [[ $step == 3 ]] || until [[ -s gpu$step ]]; do sleep 0.1; done
done
cat gpu? | sort
touch go
wait
cat gpu? | wc -l
END
)
outcome "$job"
plain <"slurm-$job.out"
srun -n2 sh -c 'exit 4' 2>/dev/null
echo "srun alone gives $?"
scontrol show hostnames 'a[08-10],b'
