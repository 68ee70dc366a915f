# shellcheck shell=bash
cat >train.sh <<'END'
#!/bin/bash
# A comment, and then an empty line.

#SBATCH -J "my run" --account=lab  # What follows is a comment.
#SBATCH --time 90
#SBATCH --mem=200 --cpus-per-task 2
##SBATCH --gpus=4
#SBATCH --out=first.log
#SBATCH --comment='a # b' --partition=main
echo "$# [$1] [$2] $GREETING"
#SBATCH --gpus=3
echo "gpus=[$SLURM_JOB_GPUS] [$CUDA_VISIBLE_DEVICES]"
echo "$SLURM_JOB_NAME|$SLURM_JOB_ACCOUNT|$SLURM_MEM_PER_NODE|$SLURM_CPUS_PER_TASK|$SLURM_NTASKS"
echo to stderr >&2
END
job=$(GREETING=hello sbatch --hold -o 'second-%j.log' train.sh 'one two' '%{job.id}' | tee said)
job=${job##* }
named "$job" <said
echo 'echo changed' >train.sh
squeue -h -j "$job" -o '%j|%l|%m|%C|%a|%k|%P|%T|%t|%r|%R|%Z|%u|%M|%D|%o' | sed 's/train.sh.*/train.sh/' | plain
scontrol release "$job"
outcome "$job"
cat "second-$job.log"
ls first.log 2>/dev/null

for time in 5 0:05 2:30 1:00:00 0-2 0-1:30 0-0:1:1; do
  job=$(sbatch --parsable --hold --time "$time" --wrap true)
  echo "$time is $(squeue -h -j "$job" -o %l)"
  scancel "$job"
done
job=$(SBATCH_TIMELIMIT=7 SBATCH_ACCOUNT=from-variable submit --hold -A from-line <<'END'
#!/bin/sh
#SBATCH -t 3 -A from-script
END
)
squeue -h -j "$job" -o '%l %a'
scancel "$job"

for refused in '--time=soon' '--gpus=9' '--array=3-1' '--mem=much'; do
  sbatch "$refused" --wrap true 2>/dev/null || echo "$refused is refused"
done
echo 'echo no first line' >bare.sh
sbatch bare.sh 2>/dev/null
echo "a script without #! gives $?"
