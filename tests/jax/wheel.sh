#!/usr/bin/env bash
# Installs the last commit in a new environment, from a wheel and then from a git URL. Each time it
# deletes the sources, and runs the training example on two ranks.
#
#   tests/jax/wheel.sh PYTHON
set -euo pipefail
cd "$(dirname "$0")/../.."
source tests/mpi-env.sh
read -ra launcher <<<"$MPIRUN"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
project=$PWD
cp examples/train.py examples/requirements.txt LICENSE "$work"
"$1" -m venv "$work/venv"
cd "$work"
unset PYTHONPATH MAKEFLAGS BUILD
pip=(venv/bin/pip --quiet --disable-pip-version-check)

check_installed() {
    rm -rf source
    venv/bin/shardmill --version
    JAX_PLATFORMS='' venv/bin/python -c 'import jax; assert jax.default_backend() != "shardmill"'
    JAX_PLATFORMS=shardmill "${launcher[@]}" -n 2 venv/bin/python train.py LICENSE --steps 5 |
        grep 'step 5: training loss'
    "${pip[@]}" uninstall --yes shardmill
    echo "ok     installed from $1"
}

git clone --quiet "$project" source
"${pip[@]}" wheel --no-deps --wheel-dir wheels ./source
"${pip[@]}" install --no-compile wheels/*.whl --requirement requirements.txt
check_installed "a wheel"

git clone --quiet "$project" source
"${pip[@]}" install --no-compile "git+file://$work/source"
check_installed "a git URL"
