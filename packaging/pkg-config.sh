#!/usr/bin/env bash
# Prints shardmill.pc.
#
#   packaging/pkg-config.sh VERSION PREFIX LIBDIR INCLUDEDIR LIBS
set -euo pipefail

# So that programs start without LD_LIBRARY_PATH or ldconfig, wherever the library is.
rpath=" -Wl,-rpath,\${libdir}"
[[ $2 != /usr ]] || rpath=

# Open MPI's header would give C++ its obsolete bindings, which need one more library. What we link
# is not in Requires.private, since that would ask for the development files of all that it links.
cat <<END
prefix=${2// /\\ }
libdir=${3// /\\ }
includedir=${4// /\\ }

Name: shardmill
Description: Partitions tensor programs over devices, and runs them on MPI ranks
Version: $1
Requires: ompi-c
Cflags: -I\${includedir} -DOMPI_SKIP_MPICXX
Libs: -L\${libdir}$rpath -lshardmill
Libs.private: $5
END
