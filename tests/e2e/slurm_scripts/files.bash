# shellcheck shell=bash
mkdir logs elsewhere
job=$(submit -J name -n2 -o 'logs/%x-%j-%u-%N-%t-%%.out' -e 'logs/%x.err' <<'END'
#!/bin/bash
echo out; echo err >&2
srun -o 'logs/task%2t.out' sh -c 'echo rank $SLURM_PROCID; echo its error >&2'
srun -n1 -o 'logs/step-%s.out' -e logs/step.err sh -c 'echo second; echo apart >&2'
srun -o logs/both.out echo shared
END
)
finish "$job"
tail -v logs/* | named "$job"

echo old | tee emptied >kept
finish "$(sbatch --parsable -o emptied --wrap 'echo new')" \
  "$(sbatch --parsable -o kept --open-mode=append --wrap 'echo new')"
tail -v emptied kept

# shellcheck disable=SC2016
job=$(sbatch --parsable -D elsewhere --wrap 'pwd; echo "$SLURM_SUBMIT_DIR"; cat')
finish "$job"
plain <"elsewhere/slurm-$job.out"

job=$(printf '#!/usr/bin/env python3\nimport sys; print(open(sys.argv[0]).readline())' | sbatch --parsable)
outcome "$job"
cat "slurm-$job.out"
