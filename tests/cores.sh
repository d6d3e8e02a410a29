# shellcheck shell=bash
# Sourced by scripts that run a background job on each core.

cores=$(nproc)

wait_for_a_core() {
    while (($(jobs -rp | wc -l) >= cores)); do
        wait -n || true
    done
}
