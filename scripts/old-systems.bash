# shellcheck shell=bash
# What the scripts that build for older systems share. They source it.

# Makes a folder for what is kept between runs. Programs are run from it, so it must be the caller's.
make_cache() {
  mkdir -p "$1"
  if [[ ! -O $1 || -L $1 ]]; then
    echo "$1 is a link or another user's; set GPU_LEASE_CACHE to a folder of yours" >&2
    return 1
  fi
}

# Outside the checkout, so that one checkout's compiled files serve another's.
cache=${GPU_LEASE_CACHE:-/var/tmp/gpu-lease-conda-build-$EUID}
make_cache "$cache"
export CCACHE_DIR=$cache/ccache

# Installs conda-forge's packages in a folder of the cache, unless that has been done.
conda_folder() {
  local folder=$cache/$1 program
  shift
  [[ $(cat "$folder/asked-for" 2>/dev/null) != "$*" ]] || return 0
  for program in micromamba mamba conda; do
    command -v "$program" >/dev/null || continue
    rm -rf "$folder"
    "$program" create --yes --prefix "$folder" --override-channels --channel conda-forge "$@" >&2
    echo "$*" >"$folder/asked-for"
    return
  done
  echo "none of micromamba, mamba and conda is on PATH; install one of them" >&2
  return 1
}

debian_mirror() {
  # shellcheck disable=SC2016  # apt fills it in.
  apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p | grep . && return
  echo "apt knows no mirror of Debian; run this on Debian, after 'apt-get update'" >&2
  return 1
}
