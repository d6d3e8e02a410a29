#!/usr/bin/env bash
# Runs the plugin's tests on the package that `make python-package` has staged.
#
#   tests/jax/run.sh PYTHON BUILD_FOLDER [PYTEST_OPTION...]
set -euo pipefail
cd "$(dirname "$0")/../.."
source tests/mpi-env.sh

python=$1
build=$(realpath "$2")
shift 2
export PYTHONPATH=$build/python${PYTHONPATH:+:$PYTHONPATH}
# The tests start many processes, each of which would otherwise compile JAX's sources again.
export PYTHONPYCACHEPREFIX=${PYTHONPYCACHEPREFIX:-$build/jax/pycache}
unset PYTHONDONTWRITEBYTECODE
export JAX_PLATFORMS=shardmill SHARDMILL_DEVICES=4 SHARDMILL_PLUGINS=$build/median.so
exec timeout --verbose -k 5 "${TEST_TIMEOUT:-600}" \
    "$python" -m pytest --quiet -p no:cacheprovider tests/jax "$@"
