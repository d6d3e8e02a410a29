# shellcheck shell=bash
# Sourced by scripts that start more ranks than this machine may have cores, perhaps as root.

export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
# mpirun itself need not probe displays and GPUs, nor wait a second after a rank fails.
export HWLOC_PLUGINS_PATH='' HWLOC_COMPONENTS=-gl OMPI_MCA_odls_base_sigkill_timeout=0
# QEMU and most containers do not let one process read another's memory.
export OMPI_MCA_btl_vader_single_copy_mechanism=none
export MPIRUN=${MPIRUN:-mpirun --oversubscribe --bind-to none --mca mpi_yield_when_idle 1}
