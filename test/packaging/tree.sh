# shellcheck shell=bash
# Checks of an installed tree that is not where it was built for. The caller sets $tree and $libdir.
# shellcheck disable=SC2154

own_entry='own u2.0 nonthreadsafe default libdaplsoft.so.2 dapl.2.0 "lo 0" ""'
consumer_source=$source_root/test/packaging/open_adapter.c
unset LD_LIBRARY_PATH DAT_OVERRIDE
as_installed=$(ls "$tree/etc")
# Only the tree's own dat.conf has this entry.
echo "$own_entry" >>"$tree/etc/dat.conf"

check_dat_conf_is_installed_only_as_an_example() { expect_equal "$as_installed" dat.conf.example; }
check_datconform_runs() { env -i "$tree/bin/datconform" own '--gtest_filter=*Sends.MayBeEmpty*' | grep ' 1 passed'; }

# Debian's dtest knows nothing of the tree.
uses_the_tree() { # SHELL COMMANDS
  local dtest
  dtest=$("$source_root/scripts/debian-dapl")/usr/bin/dtest
  env -i PATH=/usr/bin:/bin "$1" -euc "$2; datinfo --check own; pkg-config --exists dat2; ldd $dtest" |
    grep -F "=> $(realpath "$libdir")/libdat2.so.2"
}
check_env_sh_sets_up_bash() { uses_the_tree bash ". $tree/env.sh"; }
check_env_sh_sets_up_a_plain_shell() { uses_the_tree sh "cd $tree; . ./env.sh; cd /"; }
check_the_module_loads_through_a_link() {
  mkdir -p "$scratch/modules/udapl"
  ln -s "$tree"/share/modulefiles/udapl/* "$scratch/modules/udapl"
  uses_the_tree bash "eval \"\$(MODULEPATH=$scratch/modules modulecmd bash load udapl)\""
}

check_datinfo_runs() { env -i "$tree/bin/datinfo" --check own; }
check_datperf_runs() { env -i "$tree/bin/datperf" own -t latency -o send -s 8 -n 100 --wait block; }

check_tools_take_the_trees_libraries() {
  env -i LD_DEBUG=libs "$tree/bin/datinfo" --check own &>"$scratch/loader.log"
  grep -F "calling init: $tree/" "$scratch/loader.log" | grep libdat2.so.2
  grep -F "calling init: $tree/" "$scratch/loader.log" | grep libdaplsoft.so.2
}

check_c_program_builds_by_pkg_config() {
  local flags
  export PKG_CONFIG_PATH=$libdir/pkgconfig
  pkg-config --atleast-version=2.0 dat2
  expect_equal "$(realpath "$(pkg-config --variable=includedir dat2)")" "$(realpath "$tree/include")"
  read -ra flags < <(pkg-config --cflags --libs dat2)
  cc -std=c99 -Wall -Werror "$consumer_source" "${flags[@]}" -o "$scratch/open_adapter"
  env -i "$scratch/open_adapter" own
  ! env -i "$scratch/open_adapter" unlisted
}

check_dat_1_2_program_builds_by_pkg_config() {
  local flags
  read -ra flags < <(PKG_CONFIG_PATH=$libdir/pkgconfig pkg-config --cflags --libs dat)
  cc -std=c99 -Wall -Werror -DFOR_DAT_1_2 "$consumer_source" "${flags[@]}" -o "$scratch/open_1_2"
  env -i "$scratch/open_1_2" own
}

check_c_program_builds_by_cmake() {
  local configure=(cmake -S "$source_root/test/packaging/consumer" "-DCMAKE_PREFIX_PATH=$tree")
  "${configure[@]}" -B "$scratch/cmake" -DWANTED=2.0
  cmake --build "$scratch/cmake"
  env -i "$scratch/cmake/open_adapter" own
  env -i "$scratch/cmake/open_adapter_1_2" own
  readelf -d "$scratch/cmake/open_adapter_1_2" | grep -F '[libdat.so.1]'
  ! "${configure[@]}" -B "$scratch/cmake" -DWANTED=3.0
}

check_headers_and_pkg_config_tell_the_release() {
  local release package
  release=$("$tree/bin/datinfo" --version | cut -d' ' -f2)
  for package in dat dat2; do
    expect_equal "$(PKG_CONFIG_PATH=$libdir/pkgconfig pkg-config --variable=udapl_version $package)" "$release"
    expect_equal "$(echo UDAPL_VERSION UDAPL_VERSION_{MAJOR,MINOR,PATCH} |
      cc -E -P "-I$tree/include" -include $package/udat.h -x c - | tail -n 1)" "\"$release\" ${release//./ }"
  done
}

# The two remedies of docs/migrating.md for a program whose RPATH names a libdat2 of its own.
check_a_solvers_own_libdat2_can_be_replaced() {
  local solver=$scratch/solver
  mkdir -p "$solver/lib"
  echo 'int dat_ia_openv(void) { return 1; } int dat_ia_close(void) { return 1; }' |
    cc -shared -fPIC -x c - -Wl,-soname,libdat2.so.2 -o "$solver/lib/libdat2.so.2"
  cc "-I$tree/include" "$consumer_source" "$solver/lib/libdat2.so.2" \
    "-Wl,--disable-new-dtags,-rpath,$solver/lib" -o "$solver/run"
  if env -i "LD_LIBRARY_PATH=$libdir" "$solver/run" own; then fail 'RPATH should beat LD_LIBRARY_PATH'; fi
  env -i "LD_PRELOAD=$libdir/libdat2.so.2" "$solver/run" own
  ln -sf "$libdir/libdat2.so.2" "$solver/lib"
  env -i "$solver/run" own
}

# A provider built against a newer library than the host has.
check_a_missing_symbol_version_is_named() {
  local folder=$scratch/versions version
  mkdir "$folder"
  for version in NEEDED_9.9 OLD_1.0; do
    echo "$version { global: call; };" >"$folder/map"
    echo 'void call(void) {}' |
      cc -shared -fPIC -x c - "-Wl,--version-script=$folder/map" -o "$folder/libneeded.so"
    [ $version = OLD_1.0 ] || echo 'void call(void); void dat_provider_init(void) { call(); }' |
      cc -shared -fPIC -x c - -x none "$folder/libneeded.so" -o "$folder/libprovider.so"
  done
  echo "${own_entry/libdaplsoft.so.2/$folder/libprovider.so}" >"$folder/dat.conf"
  env -i "DAT_OVERRIDE=$folder/dat.conf" "$tree/bin/datinfo" own >"$folder/said" || true
  grep NEEDED_9.9 "$folder/said"
  grep 'update the library' "$folder/said"
}
