#!/usr/bin/env bash
# Runs the acceptance checks in ../shared, or in $SHARED, on all that shardmill supports.
#
#   tests/conformance.sh PATH_TO_SHARDMILL
#
# If $JAX_PYTHON names a Python that has JAX, XLA also runs what plan --stablehlo writes.
set -euo pipefail
shardmill=$(realpath "$1")
cd "$(dirname "$0")/.."
source tests/mpi-env.sh

shared=${SHARED:-../shared}
if [[ ! -f $shared/tools/check.py ]]; then
    echo "the conformance checks need $shared/tools/check.py, which is not there" >&2
    exit 1
fi
python=$(tests/python-venv.sh)/bin/python
status=0

check() {
    echo "check $*"
    "$python" "$shared/tools/check.py" "$@" --shardmill "$shardmill" --mpirun "$MPIRUN" || status=1
}

check opsharding "$shared"/opsharding/*.json
check cases "$shared/cases/models" --forms '*.hlo*' --ranks 0,2,3
check cases "$shared"/cases/{exports,reports} --forms '*.hlo*' --ranks 0,3
check cases "$shared/cases/ops" --forms '*.hlo.pb' --ranks 0
check cases "$shared/cases/ops" --forms gspmd.hlo --ranks 3 --shuffle 1
check cases "$shared/cases" --forms '*.mlir' --ranks 0
check traffic "$shared/cases" --forms '*.mlir'
check stablehlo "$shared/stablehlo/testdata.tar.xz"
check cases "$shared/cases/tensorflow" --ranks 0,2,3
check cases "$shared"/gaps/{results,inputs} --ranks 0,3
check cases "$shared/gaps/placement" --ranks 0,3
check traffic "$shared/gaps/placement"
tests/remedies.sh "$shardmill" "$shared"/cases/models/*/shardy.mlir || status=1
if [[ -n ${JAX_PYTHON:-} ]]; then # XLA judges the hand-over
    "$JAX_PYTHON" "$shared/tools/handover.py" "$shared"/cases/{models,ops} --shardmill "$shardmill" || status=1
fi
exit "$status"
