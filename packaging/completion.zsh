#compdef gpu-lease gpuq
# Commands and flags come from --help, so they are never stale.

local program=$words[1] help inner word line flag
local -a chosen choices
local dashes=${words[(i)--]}
if (( dashes < CURRENT )); then
  shift $dashes words
  (( CURRENT -= dashes ))
  _normal
  return
fi

help=$($program --help 2>/dev/null)
for word in ${words[2,CURRENT-1]}; do
  if [[ $word != -* && $help == *$'\nCommands'* ]] &&
    inner=$($program $chosen $word --help 2>/dev/null); then
    chosen+=($word)
    help=$inner
  fi
done

if [[ $help == *$'\nCommands'* ]]; then
  choices=(${(f)"$(sed -n '/^Commands.*:$/,/^$/s/^  \([a-z-]*\)  */\1:/p' <<<$help)"})
  _describe command choices
elif [[ $PREFIX == -* ]]; then
  for line in ${(M)${(f)help}:#  -*}; do
    for flag in ${(M)${=${${line#  }%%  *}//,/}:#-*}; do choices+=("$flag:${line##*  }"); done
  done
  _describe flag choices
elif [[ $words[CURRENT-1] == --after* || ${help%%$'\n'*} == *(' '|'[')ID* ]] &&
  [[ -S ${GPU_LEASE_SOCKET:-/var/run/gpu-lease.sock} ]]; then
  compadd -- $($program job-completions "$chosen" 2>/dev/null)
else
  _files
fi
