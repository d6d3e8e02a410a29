#!/usr/bin/env bash
# Makes FOLDER/venv, a Python environment with tests/jax/requirements.txt.
#
#   tests/jax/environment.sh FOLDER
#
# JAX needs Python 3.12 or later. If the system has none, micromamba fetches one from conda-forge.
set -euo pipefail
folder=$(realpath -m "$1")

find_python() {
    local python
    for python in "$folder/python/bin/python" python3 python3.{14,13,12}; do
        "$python" -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 12))' 2>/dev/null &&
            echo "$python" && return
    done
    if ! command -v micromamba >/dev/null; then
        echo "JAX needs Python 3.12 or later, with venv; install one, or micromamba to fetch it" >&2
        return 1
    fi
    micromamba create --quiet --yes --no-pyc --prefix "$folder/python" \
        --override-channels --channel conda-forge python=3.12 >&2 || return
    echo "$folder/python/bin/python"
}

python=$(find_python)
"$python" -m venv --clear "$folder/venv"
"$folder/venv/bin/pip" install --quiet --disable-pip-version-check --no-compile \
    --requirement "$(dirname "$0")/requirements.txt"
