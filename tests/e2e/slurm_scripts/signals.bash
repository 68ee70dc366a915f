# shellcheck shell=bash
cat >listen <<'END'
#!/usr/bin/env python3
import os, signal, sys, time
def note(number, frame):
    with open("heard", "a") as heard:
        print("task", os.environ["SLURM_PROCID"], signal.Signals(number).name, file=heard)
signal.signal(signal.SIGUSR1, note)
open("ready" + os.environ["SLURM_PROCID"], "w")
while not os.path.exists("done"):
    time.sleep(0.1)
END
chmod +x listen
job=$(submit -n2 <<'END'
#!/bin/bash
trap 'echo script USR1 >>heard' USR1
trap 'echo script USR2 >>heard; touch done; wait; exit 0' USR2
srun ./listen &
while true; do wait; done
END
)
await test -e ready0 -a -e ready1
scancel --signal=USR1 "$job"
# shellcheck disable=SC2016
await eval '[[ -e heard && $(wc -l <heard) == 2 ]]'
scancel --batch --signal=SIGUSR2 "$job"
outcome "$job"
sort heard
