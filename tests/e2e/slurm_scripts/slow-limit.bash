# shellcheck shell=bash
# Slurm looks at limits twice a minute, so this takes up to 90 seconds.
late=$(sbatch --parsable -J late -t 1 --gpus=1 --wrap 'exec sleep 600')
warned=$(submit -J warned -t 2 --gpus=1 --signal=B:USR1@110 <<'END'
#!/bin/bash
trap 'echo warned; exit 0' USR1
sleep 600 &
wait
END
)
early=$(submit -J early -t 1 --gpus=1 --signal=USR2@90 <<'END'
#!/bin/bash
srun python3 -c 'import signal, sys; signal.signal(signal.SIGUSR2, lambda *_: sys.exit(7)); signal.pause()'
END
)
outcome "$warned"
head -n1 "slurm-$warned.out"
outcome "$early"
finish "$late"
sacct -nP -j "$late" -o JobID,State,ExitCode | named "$late"
squeue -h -t all -j "$late" -o '%t %r'
