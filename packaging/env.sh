# shellcheck shell=bash disable=SC2128
# Source this file to use the udapl that it came with. A shell other than bash or zsh does not tell a sourced
# file its own name: there, change to its folder first.
udapl_root='@fixed_root@'
[ -n "$udapl_root" ] || udapl_root=$(CDPATH='' cd -- "$(dirname -- "${BASH_SOURCE:-$0}")" >/dev/null && pwd -P)
[ -e "@libdir@/libdat2.so.2" ] || udapl_root=$(pwd -P)
if [ ! -e "@libdir@/libdat2.so.2" ]; then
  echo 'env.sh: cannot tell where udapl is; change to the folder of this file and source it again' >&2
  unset udapl_root
  return 1
fi

export UDAPL_ROOT="$udapl_root"
export PATH="@bindir@${PATH:+:$PATH}"
export LD_LIBRARY_PATH="@libdir@${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
export PKG_CONFIG_PATH="@libdir@/pkgconfig${PKG_CONFIG_PATH:+:$PKG_CONFIG_PATH}"
export CMAKE_PREFIX_PATH="$udapl_root${CMAKE_PREFIX_PATH:+:$CMAKE_PREFIX_PATH}"
# An empty element stands for the system's own manual.
export MANPATH="@mandir@:${MANPATH:-}"
unset udapl_root
