#!/bin/bash
# Installs what some goals of the Makefile need, and does nothing where it is all there. Without goals, it installs
# what all of them need but test-arm.
# Usage: mk/setup.sh VENV ORT_INCLUDE [GOAL...], through `make setup [GOAL...]`.
set -euo pipefail
venv=$1
ort_include=$2
shift 2

# The system's packages for each need. "header" is onnxruntime's, and "venv" the Python packages of the tests.
declare -A packages_for=(
  [build]="gcc libc6-dev pkg-config lua5.4 liblua5.4-dev libprotobuf-c-dev protobuf-c-compiler uthash-dev libxxhash-dev
    libminizip-dev zlib1g-dev libjansson-dev libedit-dev"
  [header]="python3-venv"
  [python]="python3-dev libdlpack-dev"
  [venv]="python3-venv"
  [test-c]="libcmocka-dev locales"
  [test-lua]="lua-busted"
  [test-python]="graphviz chromium"
  [test-install]="g++ git man-db libluajit-5.1-dev"
  [test-arm]="gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user locales"
  [lint]="clang-format clang-tidy lua-check libcmocka-dev"
)

needs_of() {
  case $1 in
    demo | test-rules | types | clean | uninstall | docs/*) ;;
    all | install | plugin) echo header ;;
    python) echo header python ;;
    test-c | test-lua | test-arm) echo "$1" ;;
    dist | conformance*) echo header python venv ;;
    test-python | test-install) echo header python venv "$1" ;;
    test | sanitize*) echo header python venv test-c test-lua test-python ;;
    lint* | format) echo header python venv lint ;;
    *) echo header python venv test-c test-lua test-python test-install lint ;;
  esac
}

needs=(build $(for goal in "${@:-everything}"; do needs_of "$goal"; done))
is_needed() { [[ " ${needs[*]} " = *" $1 "* ]]; }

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

install_system_packages() {
  local need package packages missing=()
  packages=($(for need in "${needs[@]}"; do printf '%s\n' ${packages_for[$need]}; done | sort -u))
  if ! command -v apt-get >/dev/null; then
    echo "setup: only Debian, Ubuntu and their kin are set up for you. Here, install the equivalents of:"
    echo "${packages[*]}" | fold -s -w 100 | sed 's/^/  /'
    pkg-config --exists lua5.4 libprotobuf-c minizip jansson libedit || return
    echo "setup: pkg-config finds the main libraries, so carrying on"
    return
  fi
  for package in "${packages[@]}"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) = installed* ]] || missing+=("$package")
  done
  [ ${#missing[@]} != 0 ] || return 0
  echo "setup: installing ${missing[*]}"
  as_root apt-get -qq update
  as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends "${missing[@]}"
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

# Neither Debian nor onnxruntime's wheel has a header that is new enough, but conda-forge does. It goes to a place
# where mk/plugins.mk looks.
install_ort_header() {
  local scratch to=/usr/local/include/onnxruntime
  [ -w /usr/local/include ] || to=$HOME/.local/include/onnxruntime
  scratch=$(mktemp -d)
  if mk/fetch_conda.sh "$scratch" 'onnxruntime-cpp >=1.24 *cpu' &&
    find "$scratch/include" -name 'onnxruntime*_c_api.h' -exec install -D -m 644 -t "$to" {} +; then
    echo "setup: installed onnxruntime's C headers in $to"
  else
    echo "setup: cannot get onnxruntime's C headers from conda-forge, so all but the provider and the plugin will" \
      "be built. ORT_INCLUDE=DIR names a folder that has onnxruntime_c_api.h, of release 1.24 or later."
  fi
  rm -rf "$scratch"
}

install_system_packages
if is_needed venv; then install_python_packages; fi
if is_needed header && [ -z "$ort_include" ]; then install_ort_header; fi
