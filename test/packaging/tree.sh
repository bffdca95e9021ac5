# shellcheck shell=bash
# Checks of an installed tree that is not where it was built for. The caller sets $tree and $libdir.
# shellcheck disable=SC2154

own_entry='own u2.0 nonthreadsafe default libdaplsoft.so.2 dapl.2.0 "lo 0" ""'
consumer_source=$source_root/test/packaging/open_adapter.c
unset LD_LIBRARY_PATH DAT_OVERRIDE
# Only the tree's own dat.conf has this entry.
echo "$own_entry" >>"$tree/etc/dat.conf"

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
  sed 's|<dat2/|<dat/|' "$consumer_source" | cc -std=c99 -Wall -Werror -x c - "${flags[@]}" -o "$scratch/open_1_2"
  env -i "$scratch/open_1_2" own
}

check_c_program_builds_by_cmake() {
  local configure=(cmake -S "$source_root/test/packaging/consumer" "-DCMAKE_PREFIX_PATH=$tree")
  "${configure[@]}" -B "$scratch/cmake" -DWANTED=2.0
  cmake --build "$scratch/cmake"
  env -i "$scratch/cmake/open_adapter" own
  ! "${configure[@]}" -B "$scratch/cmake" -DWANTED=3.0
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
