# shellcheck shell=bash
running=$(sbatch --parsable -J a-rather-long-name --gpus=4 -t 30 --mem=100M -A lab --wrap 'sleep 600')
await is_in "$running" RUNNING
waiting=$(sbatch --parsable -J next --gpus=1 -t 12:00:00 --wrap true)
await eval "[[ \$(squeue -h -j $waiting -o %r) == Resources ]]"
squeue | head -n1
squeue -l | sed -n 2p
squeue -o '%.9P %.8j|%6t|%10T|%.9l|%R|%N' | plain
squeue -O Name:6,State:.9,TimeLimit:'|',NumCPUs,Reason | plain
# As Nextflow and Snakemake ask.
squeue --noheader -o '%i %t' -t all -u "$USER" | named "$waiting" | grep ID
squeue --format='%i|%T' --states=all --noheader --name next | named "$waiting"
await eval "sacct -n -j $waiting | grep -q PENDING"
sacct -X --parsable2 --clusters all --noheader --format=JobIdRaw,State --starttime now-1hour --endtime now+1hour --name next | named "$waiting"
sacct -j "$running" | head -n2
sacct -j "$running" -o jobname,partition,account,alloccpus,state%-12,exitcode,timelimit,reqmem,nnodes,ntasks,end
sacct -nPX -j "$running" --units=G -o ReqMem,AllocNodes,MaxVMSize
sacct -nPX -j "$running" --units=K -o ReqMem
sacct -p -X -j "$running" -o User,TimelimitRaw,WorkDir,NodeList | plain
keys='JobName|Account|JobState|Reason|Requeue|Restarts|BatchFlag|ExitCode|TimeLimit|Partition'
keys+='|NumCPUs|NumTasks|MinMemoryNode|Command|WorkDir|StdIn|StdOut|StdErr|BatchHost'
scontrol show job "$running" | grep -oE "\\b($keys)=[^ ]*" | sort | named "$running"
scontrol -o show jobid -dd "$waiting" | grep -oE 'JobState=\w+'
sinfo | head -n1
sinfo -o '%P %a %D %N' | plain
scancel "$waiting" "$running"
finish "$running"
