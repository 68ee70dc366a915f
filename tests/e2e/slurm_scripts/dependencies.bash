# shellcheck shell=bash
good=$(sbatch --parsable --hold -J first --wrap 'echo good >>order')
bad=$(sbatch --parsable -d "afterok:$good" -J bad --wrap 'echo bad >>order; false')
after() { sbatch --parsable --kill-on-invalid-dep=yes -J "$1" -d "$2" --wrap "echo $1 >>order"; }
rescue=$(after rescue "afternotok:$bad")
always=$(after always "afterany:$bad:$rescue")
never=$(after never "afterok:$bad")
needless=$(after needless "afternotok:$good")
await eval "[[ \$(squeue -h -j $bad -o %r) == Dependency ]]"
squeue -h -j "$bad" -o '%T %R %E' | named "$good"
scontrol release "$good"
for job in "$good" "$bad" "$rescue" "$always" "$never" "$needless"; do outcome "$job"; done
cat order

first=$(sbatch --parsable --hold -J chain --wrap 'echo 1 >>chain')
second=$(sbatch --parsable -J chain -d singleton --wrap 'echo 2 >>chain')
await eval "[[ \$(squeue -h -j $second -o %r) == Dependency ]]"
scontrol release "$first"
finish "$first" "$second"
cat chain

later=$(sbatch --parsable --begin=now+1hour --wrap true)
squeue -h -j "$later" -o '%t %r'
scontrol hold "$later"
squeue -h -j "$later" -o '%t %r'
scancel "$later"
