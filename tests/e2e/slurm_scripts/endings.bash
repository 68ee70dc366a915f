# shellcheck shell=bash
# shellcheck disable=SC2016
for line in true 'exit 3' 'exit 137' 'kill -9 $$' 'sleep 600 & exit 0'; do
  sbatch --wait --parsable --wrap "$line" >id
  echo "'$line' waited for gives $?"
  finish "$(<id)"
  sacct -nP -j "$(<id)" -o JobID,JobName,State,ExitCode | named "$(<id)"
done

running=$(sbatch --parsable --wrap 'touch begun; exec sleep 600')
held=$(sbatch --parsable --hold --wrap true)
await test -e begun
scancel "$running" "$held" 999999
echo "scancel gives $?"
outcome "$held"
finish "$running"
sacct -nP -j "$running" -o JobID,State,ExitCode | named "$running"
squeue -h -t all -j "$running" -o '%t %T'
squeue -j 999999 2>&1 | grep -o 'Invalid job id specified'
scontrol show job 999999 2>&1 | grep -o 'Invalid job id specified'
scancel 2>/dev/null
echo "scancel of nothing gives $?"

for name in one one other; do sbatch -Q --hold -J "$name" --wrap true; done
scancel --name one
squeue -h --me -o %j
scancel -u "$USER" -t PENDING
squeue -h -u "$USER" | wc -l
