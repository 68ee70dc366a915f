# shellcheck shell=bash
# Completion for gpu-lease and gpuq. Commands and flags come from --help, so they are never stale.

_gpu_lease() {
  local current=${COMP_WORDS[COMP_CWORD]} path=() i choices help inner
  help=$("$1" --help 2>/dev/null)
  for ((i = 1; i < COMP_CWORD; i++)); do
    if [[ ${COMP_WORDS[i]} == -- ]]; then
      if declare -F _command_offset >/dev/null; then _command_offset $((i + 1)); fi
      return
    fi
    if [[ $help == *$'\nCommands'* && ${COMP_WORDS[i]} != -* ]] &&
      inner=$("$1" "${path[@]}" "${COMP_WORDS[i]}" --help 2>/dev/null); then
      path+=("${COMP_WORDS[i]}")
      help=$inner
    fi
  done
  if [[ $help == *$'\nCommands'* ]]; then
    choices=$(sed -n '/^Commands.*:$/,/^$/s/^  \([a-z-]*\) .*/\1/p' <<<"$help")
  elif [[ $current == -* ]]; then
    choices=$(grep -oE '^  (-[a-z-]+,? )+' <<<"$help" | tr -d ,)
  elif [[ ${COMP_WORDS[COMP_CWORD - 1]} == --after* || ${help%%$'\n'*} == *[\ []ID* ]] &&
    [[ -S ${GPU_LEASE_SOCKET:-/var/run/gpu-lease.sock} ]]; then
    choices=$("$1" job-completions "${path[*]}" 2>/dev/null)
  fi
  mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$current")
}
complete -o default -F _gpu_lease gpu-lease gpuq
