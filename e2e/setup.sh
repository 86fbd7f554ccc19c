# shellcheck shell=bash
# Sourced by run and bench/run: installs what is missing and leaves the shell in
# e2e/. Whatever is slow to make is kept in the user's cache folder under a hash
# of its inputs, so every clone shares it.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")"

export X402_E2E_DIR=$PWD
# The official SDK needs a newer Go than the product does.
sdk_toolchain=go1.27.3
cache=${XDG_CACHE_HOME:-$HOME/.cache}/x402-e2e
mkdir -p "$cache" build

digest() { cat "$@" | sha256sum | cut -c1-16; }

# once TARGET COMMAND... runs the command unless the target exists, one process at a time.
once() {
  local target=$1
  shift
  [ -e "$target" ] || (
    flock 9
    [ -e "$target" ] || "$@"
  ) 9>"$cache/lock" >&2
}

install_debian() {
  local sudo=()
  [ "$(id -u)" = 0 ] || sudo=(sudo)
  echo "Installing $*" >&2
  "${sudo[@]}" apt-get update -qq >&2
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq -y --no-install-recommends -o DPkg::Lock::Timeout=600 "$@" >&2
}

install_services() {
  local missing=()
  command -v npm >/dev/null || missing+=(nodejs npm)
  command -v dbus-daemon >/dev/null || missing+=(dbus)
  command -v gnome-keyring-daemon >/dev/null || missing+=(gnome-keyring)
  compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null || missing+=(postgresql)
  [ ${#missing[@]} = 0 ] || install_debian "${missing[@]}"
}

install_npm() {
  mkdir -p "$1"
  cp package.json package-lock.json .npmrc "$1"
  (cd "$1" && npm ci --ignore-scripts --loglevel=error)
  touch "$1/installed"
}

link() { [ "$(readlink "$2")" = "$1" ] || ln -sfn "$1" "$2"; }

# prepare_rig provides node_modules and build/assets.json.
prepare_rig() {
  install_services
  local packages assets
  packages=$cache/npm-$(digest package.json package-lock.json .npmrc)
  once "$packages/installed" install_npm "$packages"
  link "$packages/node_modules" node_modules
  assets=$packages/assets-$(digest prepare.mjs contracts/*.sol).json
  once "$assets" node prepare.mjs "$assets"
  link "$assets" build/assets.json
}
