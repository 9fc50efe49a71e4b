#!/bin/bash
# Installs what moonfuse needs to build, test and lint, and does nothing where it is all there.
# Usage: mk/setup.sh VENV [ORT_INCLUDE], through `make setup`.
set -euo pipefail
venv=$1
ort_include=${2:-}

packages=(
  build-essential pkg-config git
  lua5.4 liblua5.4-dev libprotobuf-c-dev protobuf-c-compiler uthash-dev libxxhash-dev libzip-dev libjansson-dev
  libedit-dev graphviz
  python3-dev python3-venv libdlpack-dev
  libcmocka-dev libluajit-5.1-dev locales lua-busted lua-check clang-format clang-tidy man-db chromium
)

as_root() {
  if [ "$(id -u)" = 0 ]; then
    "$@"
  elif command -v sudo >/dev/null; then
    sudo "$@"
  else
    echo "setup: there is no sudo here; run this as root, then try again: $*" >&2
    return 1
  fi
}

apt_install() {
  echo "setup: installing $*"
  as_root apt-get -qq update
  as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends "$@"
}

install_system_packages() {
  if ! command -v apt-get >/dev/null; then
    echo "setup: only Debian, Ubuntu and their kin are set up for you. Here, install the equivalents of:"
    echo "${packages[*]}" | fold -s -w 100 | sed 's/^/  /'
    pkg-config --exists lua5.4 libprotobuf-c libzip jansson libedit || return
    echo "setup: pkg-config finds the main libraries, so carrying on"
    return
  fi
  local package missing=()
  for package in "${packages[@]}"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) = installed* ]] || missing+=("$package")
  done
  [ ${#missing[@]} = 0 ] || apt_install "${missing[@]}"
}

# The environment keeps a copy of the lists that it was made from, and is made anew when they change.
install_python_packages() {
  local lists=(tests/requirements.txt tests/requirements-oldest.txt)
  cat "${lists[@]}" | cmp -s - "$venv/made-from.txt" && return
  echo "setup: installing the tests' Python packages in $venv"
  "${PYTHON:-python3}" -m venv --clear "$venv"
  local pip=("$venv/bin/pip" install --quiet --disable-pip-version-check --no-compile)
  "${pip[@]}" -r "${lists[0]}"
  "${pip[@]}" -r "${lists[1]}" --no-deps --target "$venv/oldest"
  cat "${lists[@]}" >"$venv/made-from.txt"
}

# Copies the C header, and the one that it includes, to a place where mk/plugins.mk looks.
copy_conda_ort_header() {
  local conda=$1 scratch=$2 to=/usr/local/include/onnxruntime
  [ -w /usr/local/include ] || to=$HOME/.local/include/onnxruntime
  "$conda" create --yes --quiet --no-deps --prefix "$scratch/env" --override-channels --channel conda-forge \
    'onnxruntime-cpp>=1.20=*cpu' &&
    find "$scratch/env/include" -name 'onnxruntime*_c_api.h' -exec install -D -m 644 -t "$to" {} + &&
    echo "setup: installed onnxruntime's C header in $to"
}

install_ort_header() {
  [ -z "$ort_include" ] || return 0
  if apt-cache show libonnxruntime-dev >/dev/null 2>&1; then
    apt_install libonnxruntime-dev
    return
  fi
  local conda scratch status=1
  conda=$(type -P micromamba mamba conda | head -n 1) || true
  if [ -n "$conda" ]; then
    scratch=$(mktemp -d)
    copy_conda_ort_header "$conda" "$scratch" && status=0
    rm -rf "$scratch"
  fi
  [ $status = 0 ] || echo "setup: onnxruntime's C header is not to be had from apt or conda, so all but the" \
    "onnxruntime plugin will be built. ORT_INCLUDE=DIR names a folder that has onnxruntime_c_api.h."
}

install_system_packages
install_python_packages
install_ort_header
