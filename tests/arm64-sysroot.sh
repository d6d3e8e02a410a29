#!/usr/bin/env bash
# Prints the path of a folder with Debian's ARM64 libraries, to cross-build against and to run under
# QEMU. It comes from this machine's apt sources, and changes no installed package.
set -euo pipefail
cd "$(dirname "$0")/.."
source tests/cache.sh

for tool in aarch64-linux-gnu-gcc qemu-aarch64; do
    if ! command -v "$tool" >/dev/null; then
        echo "the program $tool is missing; ./setup.sh tools installs it" >&2
        exit 1
    fi
done

unpack() {
    local root=$1 state=$1/.apt
    shift
    mkdir -p "$state/lists/partial" "$state/archives/partial"
    touch "$state/status"
    local apt=(apt-get -qq -oAPT::Architecture=arm64 -oAPT::Architectures=arm64
        -oDir::State="$state" -oDir::State::status="$state/status" -oDir::Cache="$state"
        -oAPT::Sandbox::User="$(id -un)")
    "${apt[@]}" update
    # The name of Open MPI's library differs between releases of Debian.
    local mpi
    mpi=$(apt-cache "${apt[@]:2}" depends libopenmpi-dev |
        sed -n 's/.*Depends: \(libopenmpi[0-9]\)/\1/p')
    "${apt[@]}" install -y --download-only --no-install-recommends "$mpi" "$@"
    # By itself, since it depends on a Fortran compiler.
    (cd "$state/archives" && "${apt[@]}" download libopenmpi-dev)
    for package in "$state"/archives/*.deb; do
        dpkg -x "$package" "$root"
    done
    rm -rf "$state"
    # From Debian 13 on, packages have nothing in /lib, where programs still look for their loader.
    [[ -e $root/lib ]] || ln -s usr/lib "$root/lib"
    # The links that update-alternatives makes on installation.
    local name lib=$root/usr/lib/aarch64-linux-gnu
    for name in blas lapack; do
        ln -sr "$lib/$name/lib$name".so{,.3} "$lib"
        ln -s "$name-netlib.pc" "$lib/pkgconfig/$name.pc"
    done
    # Absolute links would lead to this machine's own files.
    find "$root" -type l -lname '/*' | while read -r link; do
        ln -sfnr "$root$(readlink "$link")" "$link"
    done
}

cached arm64-sysroot unpack libc6-dev libprotobuf-c-dev libhwloc-dev libjansson-dev \
    libcmocka-dev libllvm19 libsleef-dev libzip-dev zlib1g-dev liblapack-dev
