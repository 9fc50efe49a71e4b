#!/bin/bash
# Unpacks packages of conda-forge, without what they depend on. It needs no conda: its client comes from PyPI.
# Usage: mk/fetch_conda.sh FOLDER SPEC...
set -euo pipefail
client=$(mktemp -d)
trap 'rm -rf "$client"' EXIT
"${PYTHON:-python3}" -m venv "$client"
"$client/bin/pip" install --quiet --disable-pip-version-check --no-compile py-rattler
"$client/bin/python" "$(dirname "$0")/fetch_conda.py" "$@"
