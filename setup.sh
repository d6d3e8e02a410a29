#!/usr/bin/env bash
# Installs what shardmill needs on Debian, and builds it. Run it as root, or as a user with sudo.
set -euo pipefail
cd "$(dirname "$0")"

usage() {
    cat <<END
usage: ./setup.sh [COMMAND]
  deps    install the packages that are missing, and stop
  build   install the packages that are missing, and build (the default)
  demo    build, then plan an example, run it on several ranks and check the result
  test    build, then run the tests
  tools   install the linters and the ARM64 cross tools as well; build nothing
  bench   install the plotting library and SimGrid as well, and build
  systems install MPICH and debootstrap as well; build nothing
  fuzz    install clang and libFuzzer as well; build nothing
END
}

build_packages=(gcc libc6-dev make pkgconf openmpi-bin libopenmpi-dev protobuf-c-compiler
    libprotobuf-c-dev libhwloc-dev libjansson-dev libsleef-dev libzip-dev zlib1g-dev libcmocka-dev
    libopenblas-serial-dev libllvm19 jq python3-jsonschema python3-numpy)
tool_packages=(clang-format clang-tidy shellcheck python3-venv qemu-user git g++ groff-base
    iproute2 llvm-19)
bench_packages=(python3-matplotlib libsimgrid-dev)
if [[ $(uname -m) != aarch64 ]]; then
    tool_packages+=(gcc-aarch64-linux-gnu libc6-dev-arm64-cross)
fi

fail() {
    echo "setup.sh: $*" >&2
    exit 1
}

install_missing() {
    command -v dpkg-query >/dev/null ||
        fail "this script needs Debian; elsewhere, install the equivalents of these and run make: $*"
    local package missing=() as_root=()
    for package in "$@"; do
        if [[ $(dpkg-query -W -f '${db:Status-Abbrev}' "$package" 2>/dev/null) != *[ih]i\ * ]]; then
            missing+=("$package")
        fi
    done
    ((${#missing[@]} > 0)) || return 0
    if ((EUID != 0)); then
        command -v sudo >/dev/null || fail "root or sudo is needed to install ${missing[*]}"
        as_root=(sudo)
    fi
    echo "Installing ${missing[*]}"
    "${as_root[@]}" apt-get -qq update
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get -qq -o DPkg::Lock::Timeout=120 install --no-install-recommends "${missing[@]}"
}

build() {
    install_missing "${build_packages[@]}"
    make --jobs="$(nproc)" "$@"
}

show() {
    printf '\n$ %s\n' "$*"
    "$@"
}

demo() {
    local example=configs/examples/mlp launcher
    source tests/mpi-env.sh
    read -ra launcher <<<"$MPIRUN"
    [[ ${launcher[0]} != */open-mpi-5.sh ]] || launcher[0]=mpirun # show what a user would type
    show build/shardmill plan $example/step.hlo
    show "${launcher[@]}" -n 4 build/shardmill run $example/step.hlo \
        --inputs $example/inputs.npz --expect $example/expected.npz
}

(($# <= 1)) || { usage >&2 && exit 2; }
case ${1:-build} in
deps) install_missing "${build_packages[@]}" ;;
build) build all ;;
demo) build all && demo ;;
test) build all test ;;
tools) install_missing "${build_packages[@]}" "${tool_packages[@]}" ;;
bench) install_missing "${build_packages[@]}" "${bench_packages[@]}" && build all ;;
systems) install_missing "${build_packages[@]}" mpich libmpich-dev debootstrap git ;;
fuzz) install_missing "${build_packages[@]}" clang libclang-rt-dev ;;
-h | --help) usage ;;
*) usage >&2 && exit 2 ;;
esac
