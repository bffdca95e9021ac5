# shellcheck shell=bash disable=SC2128
# Source this file to use the udapl that it lies in. A shell other than bash or zsh does not tell a sourced
# file its own name: there, change to its folder first.
udapl_tree=$(CDPATH='' cd -- "$(dirname -- "${BASH_SOURCE:-$0}")" >/dev/null && pwd -P)
[ -e "$udapl_tree/lib/libdat2.so.2" ] || udapl_tree=$(pwd -P)
if [ ! -e "$udapl_tree/lib/libdat2.so.2" ]; then
  echo 'env.sh: cannot tell where udapl is; change to the folder of this file and source it again' >&2
  unset udapl_tree
  return 1
fi

export UDAPL_ROOT="$udapl_tree"
export PATH="$UDAPL_ROOT/bin${PATH:+:$PATH}"
export LD_LIBRARY_PATH="$UDAPL_ROOT/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
export PKG_CONFIG_PATH="$UDAPL_ROOT/lib/pkgconfig${PKG_CONFIG_PATH:+:$PKG_CONFIG_PATH}"
export CMAKE_PREFIX_PATH="$UDAPL_ROOT${CMAKE_PREFIX_PATH:+:$CMAKE_PREFIX_PATH}"
# An empty element stands for the system's own manual.
export MANPATH="$UDAPL_ROOT/share/man:${MANPATH:-}"
unset udapl_tree
