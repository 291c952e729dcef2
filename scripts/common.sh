# Shared by the scripts in this folder.
# shellcheck shell=bash
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
mkdir -p "$root/.tools/bin"
tools=$(cd "$root/.tools" && pwd -P)
PATH=$PATH:$tools/bin:/usr/sbin
# shellcheck disable=SC2034 # The scripts that include this one read it.
default_flink=2.4.0

say() { echo "$*" >&2; }
die() { say "error: $*"; exit 1; }
have() { command -v "$1" >/dev/null; }

# Installs a package with apt or Homebrew where that needs no password, and names it otherwise.
install_package() {
  local what=$1 debian=$2 homebrew=$3 sudo=()
  [[ $(id -u) == 0 ]] || sudo=(sudo -n)
  say "Installing $what"
  if have apt-get && "${sudo[@]}" true 2>/dev/null; then
    local apt=("${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
    "${apt[@]}" update >&2 || true
    "${apt[@]}" install -y --no-install-recommends "$debian" >&2 && return
  elif have brew; then
    brew install "$homebrew" >&2 && return
  fi
  die "$what is missing: install it (\`sudo apt install $debian\` or \`brew install $homebrew\`) and try again"
}

# once TARGET COMMAND...: unless TARGET exists, runs COMMAND in a scratch folder, where it creates
# TARGET's last component. The rename is atomic, so nobody sees half a tool.
once() {
  local target=$1 scratch
  shift
  [[ -e $target ]] && return
  (
    # Without flock, two runs do the same work and one result is dropped.
    exec 9>"$tools/.${target##*/}.lock"
    if have flock; then flock 9; fi
    [[ -e $target ]] && exit
    scratch=$(mktemp -d "$tools/.scratch.XXXXXX")
    trap 'rm -rf "$scratch"' EXIT
    cd "$scratch"
    "$@" >&2
    [[ -e $target ]] || mv "${target##*/}" "${target%/*}/"
  )
}

# The first port from the usual one on that can be bound.
free_port() {
  python3 - "$1" <<'PYTHON'
import socket, sys
for port in range(int(sys.argv[1]), 65536):
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        continue
    print(port)
    break
PYTHON
}
