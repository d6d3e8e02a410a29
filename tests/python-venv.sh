#!/usr/bin/env bash
# Prints the path of a Python environment with the linters, and NumPy for the conformance checks.
set -euo pipefail
cd "$(dirname "$0")/.."
source tests/cache.sh

install_packages() {
    local venv=$1
    shift
    python3 -m venv "$venv"
    "$venv/bin/pip" install --quiet --disable-pip-version-check "$@"
}

cached venv install_packages ruff==0.17.8 mypy==2.5.0 numpy==2.3.5
