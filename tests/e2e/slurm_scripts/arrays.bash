# shellcheck shell=bash
job=$(submit --hold --array=1-3,7%1 -J sweep <<'END'
#!/bin/bash
echo "task $SLURM_ARRAY_TASK_ID of $SLURM_ARRAY_TASK_COUNT, $SLURM_ARRAY_TASK_MIN to $SLURM_ARRAY_TASK_MAX"
echo "array=$SLURM_ARRAY_JOB_ID"
exit $((SLURM_ARRAY_TASK_ID == 2 ? 5 : 0))
END
)
squeue -h -j "$job" -o '%i array=%F %K %T' | named "$job"
squeue -h -r -j "$job" -o '%i %K' | sort | named "$job"
await eval "sacct -n -j $job | grep -q PENDING"
sacct -o JobID,State,NodeList --parsable2 -j "$job" | named "$job"
scontrol release "$job"
await eval "[[ \$(sacct -nX -j $job | grep -c sweep) == 4 ]]"
outcome "$job"
sacct -nPX -j "${job}_2" -o JobID,State | named "$job"
tail -v slurm-*.out | named "$job"

job=$(sbatch --parsable --hold --array=0-20:10 -o 'padded-%3a' --wrap 'env | grep TASK_STEP')
scancel "${job}_10"
scontrol release "$job"
finish "$job"
tail -v padded-*

# shellcheck disable=SC2016
sbatch -Q --wait --array=0-2 -o /dev/null --wrap 'exit $((SLURM_ARRAY_TASK_ID * 2))'
echo "an array waited for gives $?"
