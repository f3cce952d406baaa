# What every script starts from: locations, failing, and becoming root.
# shellcheck shell=bash disable=SC2034
set -euo pipefail

REPO=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd -P)
CACHE=${MPIBOOTSTRAP_CACHE:-/var/cache/mpibootstrap}
TOOLS=$CACHE/tools
PATH=$PATH:/usr/sbin:/sbin

say() { echo "${0##*/}: $*" >&2; }
die() { say "$@"; exit 1; }

# The comment at the top of the calling script is its help text.
usage() { sed -n '2,/^[^#]/s/^# \?//p' "$0"; }

as_root() {
  if ((EUID == 0)); then
    "$@"
  else
    command -v sudo >/dev/null || die "'$1' needs root and there is no sudo; run this as root"
    sudo --preserve-env --set-home env "PATH=$PATH" "$@"
  fi
}

become_root() { # the script's arguments
  ((EUID == 0)) || { as_root "$0" "$@"; exit; }
}
