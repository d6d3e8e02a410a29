# shellcheck shell=bash
# Sourced by scripts that start more ranks than this machine may have cores, perhaps as root.

export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
# Generated code is kept with the build, and not in the user's own cache.
export SHARDMILL_CACHE=${SHARDMILL_CACHE-$(realpath -m "$(dirname "${BASH_SOURCE[0]}")/../build/code-cache")}
# mpirun need not wait a second after a rank fails.
export OMPI_MCA_odls_base_sigkill_timeout=0
# Half of a short job's time would go to probing buses, displays and GPUs, to sharing what was
# found, and to loading parts of MPI that no test uses.
export HWLOC_PLUGINS_PATH='' HWLOC_COMPONENTS=-gl,-pci,-linux:pci,-linux:io
export PMIX_MCA_gds=hash OMPI_MCA_rtc=^hwloc
export OMPI_MCA_osc=sm OMPI_MCA_coll=basic,inter,libnbc,self,tuned
# QEMU and most containers do not let one process read another's memory.
export OMPI_MCA_btl_vader_single_copy_mechanism=none
# MPIRUN_QUIET keeps the launcher in MPIRUN from printing banners.
export MPIRUN_QUIET=--quiet
if [[ -z ${MPIRUN:-} ]]; then
    MPIRUN=mpirun
    if command -v prterun >/dev/null; then
        MPIRUN=$(realpath "$(dirname "${BASH_SOURCE[0]}")/open-mpi-5.sh")
    else
        # Open MPI 4's jobs share this folder, and the one that empties it removes it. A job that
        # starts at that moment fails, so the folder is never left empty.
        (umask 077 && mkdir -p "${TMPDIR:-/tmp}/ompi.${HOSTNAME%%.*}.$EUID/kept")
    fi
    export MPIRUN+=' --oversubscribe --bind-to none --mca mpi_yield_when_idle 1'
elif [[ $MPIRUN == *mpich* ]]; then
    MPIRUN_QUIET=
fi
