# shellcheck shell=bash
# Shared by the scripts that set a machine up: what each job needs, and how to get it.

# Job, Debian or Ubuntu package, and how to tell that it is there.
requirements='
build    g++                        program  c++
build    meson                      program  meson
build    ninja-build                program  ninja
build    pkg-config                 program  pkg-config
build    dpkg-dev                   libdir   dpkg-architecture
build    libboost-dev               header   boost/asio.hpp
build    libfmt-dev                 header   fmt/format.h
build    libcli11-dev               header   CLI/CLI.hpp
build    nlohmann-json3-dev         header   nlohmann/json.hpp
build    libgtest-dev               header   gtest/gtest.h
test     libibverbs-dev             header   infiniband/verbs.h
test     librdmacm-dev              header   rdma/rdma_cma.h
test     iproute2                   program  ip
test     valgrind                   program  valgrind
test     strace                     program  strace
test     spin                       program  spin
test     cmake                      program  cmake
test     git                        program  git
test     xz-utils                   program  xz
lab      qemu-system-x86            program  qemu-system-x86_64
lab      busybox-static             package  busybox-static
lab      ibverbs-providers          package  ibverbs-providers
lab      cpio                       program  cpio
lab      kmod                       program  depmod
lab      zstd                       program  zstd
test     environment-modules        program  modulecmd
rpm      rpm                        program  rpmbuild
deb      debhelper                  program  dh
arm64    g++-aarch64-linux-gnu      program  aarch64-linux-gnu-g++
arm64    qemu-system-arm            program  qemu-system-aarch64
arm64    cpio                       program  cpio
i386     g++-i686-linux-gnu         program  i686-linux-gnu-g++
ppc64el  g++-powerpc64le-linux-gnu  program  powerpc64le-linux-gnu-g++
ppc64el  qemu-system-ppc            program  qemu-system-ppc64
ppc64el  cpio                       program  cpio
lint     clang-format               program  clang-format
lint     clang-tidy                 program  clang-tidy
lint     shellcheck                 program  shellcheck
lint     flake8                     program  flake8
lint     mypy                       program  mypy
lint     mandoc                     program  mandoc
clang    clang                      program  clang++
clang    libclang-rt-dev            package  libclang-rt-dev
'
PATH=$PATH:/usr/sbin:/sbin

has_program() { command -v "$1" >/dev/null; }
has_header() { printf '#if !__has_include(<%s>)\n#error\n#endif\n' "$1" | "${CXX:-c++}" -E -x c++ - &>/dev/null; }
has_package() { [ "$(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null)" = installed ]; }
# Without this program Meson installs to lib64, where Debian's linker and pkg-config do not look.
has_libdir() { [ ! -e /etc/debian_version ] || has_program "$1"; }

install_packages() {
  local as_root=()
  [ "$EUID" = 0 ] || as_root=(sudo)
  if [ "$EUID" != 0 ] && ! has_program sudo; then
    echo "Missing, and there is no sudo here. As root, run: apt-get install $*" >&2
    return 1
  fi
  echo "Installing missing packages with ${as_root[*]:+sudo }apt-get: $*"
  "${as_root[@]}" apt-get update -qq || echo 'Going on with the package lists at hand.' >&2
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "$@" >/dev/null
}

# Installs what the named jobs need. Where there is no apt-get, it names what is missing and fails.
require() {
  local job package kind name packages=() descriptions=()
  while read -r job package kind name; do
    if [[ " $* " == *" ${job:-none} "* ]] && ! "has_$kind" "$name"; then
      packages+=("$package")
      descriptions+=("the $kind $name (Debian's package: $package)")
    fi
  done <<<"$requirements"
  [ ${#packages[@]} -gt 0 ] || return 0
  if ! has_program apt-get; then
    printf 'Missing: %s\n' "${descriptions[@]}" >&2
    return 1
  fi
  install_packages "${packages[@]}"
}

# Meson's options for one translation unit per target, which builds several times faster.
# shellcheck disable=SC2034
unity=(-Dunity=on -Dunity_size=100)
# Those of a build for testing: assertions, and just enough debug information for a stack trace.
# shellcheck disable=SC2034
for_testing=("${unity[@]}" -Db_ndebug=false -Ddebug=false '-Dcpp_args=-g1 -fno-omit-frame-pointer'
  -Dtests=enabled -Dconformance=true -Dverbs=enabled)

# Makes or updates a build folder, quietly unless that fails.
configure() { # FOLDER [MESON_OPTION...]
  local again=() output
  [ ! -e "$1/build.ninja" ] || again=(--reconfigure)
  output=$(meson setup "${again[@]}" "$@" 2>&1) || { echo "$output" >&2 && return 1; }
}

project_version() { sed -n "s/^  version: '\(.*\)',$/\1/p" "$(dirname "${BASH_SOURCE[0]}")/../meson.build"; }

downloads=${XDG_CACHE_HOME:-$HOME/.cache}/udapl
# Where conda-forge's packages put a C library, below their prefix.
# shellcheck disable=SC2034
conda_sysroot=x86_64-conda-linux-gnu/sysroot

require_micromamba() {
  has_program micromamba && return
  echo "micromamba is missing. It fetches the old C library and its compiler from conda-forge; put it on PATH." >&2
  return 1
}

# Prints the prefix that has these packages of conda-forge, installing them on first use.
conda_packages() ( # [MICROMAMBA_OPTION...] PACKAGE...
  prefix=$downloads/conda-$(cksum <<<"$*" | cut -d' ' -f1)
  mkdir -p "$downloads"
  exec 9>"$prefix.lock"
  flock 9
  if [ ! -e "$prefix/complete" ]; then
    echo "Installing from conda-forge (once, kept in $prefix): $*" >&2
    rm -rf "$prefix"
    micromamba create -q -y -p "$prefix" --override-channels -c conda-forge "$@" >&2 || exit
    touch "$prefix/complete"
  fi
  echo "$prefix"
)
