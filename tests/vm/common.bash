# shellcheck shell=bash
# What the scripts inside the virtual machine share.
set -u
export HOME=/root

check() {
  local what=$1
  shift
  if "$@"; then
    echo "ok: $what"
  else
    echo "FAILED: $what"
    cat /last-output
    gpuq status --detailed
    journalctl --no-pager -n 30 -u gpu-lease -u gpu-lease-jobs
    exit 1
  fi
}
eventually() {
  for _ in $(seq 300); do
    "$@" && return
    sleep 0.2
  done
  return 1
}
as_bob() { runuser -l bob -c "$1" 2>&1; }
as_alice() { runuser -l alice -c "$1" 2>&1; }
says() {
  local wanted=$1 output
  shift
  output=$("$@" 2>&1)
  echo "$output" >/last-output
  [[ $output == *"$wanted"* ]]
}
is_in() { says "\"state\": \"$2\"" gpuq show --json "$1"; }

# Two users, and so many simulated GPUs with device files.
set_up_machine() {
  local gpu='{"uuid": "GPU-0000000N-0000-4000-8000-000000000000", "pci": "0000:1N:00.0", "minor": N, "memory_mib": 81559, "node": "/dev/nvidiaN", "cpus": "1"}'
  local gpus='' index
  useradd -m -s /bin/bash alice
  useradd -m -s /bin/bash bob
  mkdir -p /etc/systemd/system/gpu-lease.service.d
  printf '[Service]\nEnvironment=GPU_LEASE_SIMULATE=/etc/machine.json\n' >/etc/systemd/system/gpu-lease.service.d/simulate.conf
  for ((index = 0; index < $1; index++)); do
    echo "c /dev/nvidia$index 0666 root root - 60:$index" >>/etc/tmpfiles.d/nvidia.conf
    gpus+="${gpus:+, }${gpu//N/$index}"
  done
  systemd-tmpfiles --create /etc/tmpfiles.d/nvidia.conf
  echo "{\"gpus\": [$gpus]}" >/etc/machine.json
}
