# shellcheck shell=bash
# The lab's virtual machine, and how its image is made: the distribution's kernel, booted once and saved.

lab=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
cache=${LAB_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/udapl/lab}

# Some virtual machines have a /dev/kvm that never runs a guest; their processor lacks these flags.
if [ -w /dev/kvm ] && grep -qwE 'vmx|svm' /proc/cpuinfo && [ "${LAB_ACCEL:-}" != tcg ]; then
  processor=(-accel kvm -cpu host)
else
  # Later models add AVX, byte-wise string copies and five-level paging, all slow to emulate.
  processor=(-accel 'tcg,thread=multi' -cpu 'Nehalem,+rdrand')
fi

# With norandmaps, every process reuses the code that QEMU translated for the one before.
kernel_options='console=ttyS0 quiet panic=-1 mitigations=off norandmaps nokaslr nowatchdog tsc=reliable
  no_timer_check init_on_alloc=0 transparent_hugepage=madvise cryptomgr.notests audit=0 apparmor=0'
modules=(virtio_pci virtio_net 9pnet_virtio 9p overlay dummy veth 8021q macvlan bridge sch_netem crc32_generic
  crc32c_generic vmgenid rdma_rxe siw rdma_ucm)
[ "${LAB_DEVICE:-rxe}" = rxe ] || : "${LAB_KERNEL:=6.12}"
[ -n "${LAB_KERNEL:-}" ] || modules+=(vrf)

# Becomes QEMU. Saving and resuming need the same devices, so both come through here.
machine() { # JOB_FOLDER OUT_FOLDER LINK_OPTIONS QEMU_ARG...
  local share=local,security_model=none,multidevs=remap
  exec qemu-system-x86_64 "${processor[@]}" -smp 2 -m 4G -nodefaults -display none -no-reboot \
    -kernel "$image/vmlinuz" -initrd "$image/initrd" -append "${kernel_options//$'\n'/}" \
    -device vmgenid -device "virtio-net-pci,romfile=$3" -serial "file:$1/console" \
    -virtfs "$share,path=/,mount_tag=root,readonly=on" \
    -virtfs "$share,path=$1,mount_tag=job" -virtfs "$share,path=$2,mount_tag=out" "${@:4}" 2>"$1/qemu.log"
}

kernel_packages() {
  local meta=linux-image-${LAB_KERNEL:+$LAB_KERNEL-}amd64
  apt-cache show "$meta" >/dev/null 2>&1 || meta=linux-image-generic${LAB_KERNEL:+-$LAB_KERNEL}
  apt-cache depends --recurse --important "$meta" | grep -E '^linux-(image|binary|modules|modules-extra)-[0-9]'
}

# Debian leaves software iWARP out of its kernels, so it is built from their source.
build_siw() { # KERNEL_VERSION
  local release=${1%-*} headers=$PWD/build/usr/src/linux-headers package
  local source=linux-source-$LAB_KERNEL/drivers/infiniband/sw/siw
  apt-get download -qq "linux-source-$LAB_KERNEL" "linux-kbuild-$release" linux-headers-"$release"-{amd64,common} \
    2>log || { cat log; return 1; }
  for package in linux-{source,kbuild,headers}*.deb; do dpkg-deb -x "$package" build; done
  tar -C build -xf build/usr/src/linux-source-*.tar.xz --occurrence "$source"
  echo "include $headers-$release-common/Makefile" >"$headers-$1/Makefile"
  rm -f "$headers-$1/vmlinux" # Without it the build skips BTF, which would need pahole.
  MAKEFLAGS='' make -s -j2 -C "$headers-$1" M="$PWD/build/$source" CONFIG_RDMA_SIW=m modules >log 2>&1 ||
    { cat log; return 1; }
  strip -g -o "tree/lib/modules/$1/siw.ko" "build/$source/siw.ko"
}

# Leaves vmlinuz and modules/, numbered in loading order, in the current folder.
fetch_kernel() {
  local packages package version module file count=100
  mapfile -t packages < <(kernel_packages)
  apt-get download -qq "${packages[@]}" 2>log || { cat log; return 1; }
  for package in *.deb; do dpkg-deb -x "$package" tree; done
  [ -d tree/lib/modules ] || { mkdir -p tree/lib && ln -s ../usr/lib/modules tree/lib/modules; }
  version=$(ls tree/lib/modules)
  [ -z "${LAB_KERNEL:-}" ] || [ -n "$(find tree -name 'siw.ko*')" ] || build_siw "$version"
  depmod -b tree "$version"
  mkdir modules
  for module in "${modules[@]}"; do
    # Which of them exist, and which are built in, depends on the kernel.
    modprobe -q -d tree -S "$version" --show-depends "$module" || true
  done | awk '/^insmod/ && !seen[$2]++ {print $2}' | while read -r file; do
    case $file in
      *.xz) xz -dc "$file" ;;
      *.zst) zstd -dc "$file" ;;
      *) cat "$file" ;;
    esac >"modules/$((count++)).ko"
  done
  cp "$(find tree -type f -name 'vmlinuz*')" vmlinuz
  rm -rf tree build ./*.deb log
}

make_initrd() {
  mkdir -p root/{bin,dev,lower,scratch,host}
  cp "$(command -v busybox)" root/bin/
  cp -r "$kernel/modules" "$lab/init" root/
  (cd root && find . | cpio --quiet -o -H newc) >initrd
  rm -rf root
}

boot_and_save() {
  local image=$PWD guest deadline=$((SECONDS + 600))
  mkfifo monitor
  exec 8<>monitor
  machine "$PWD" "$PWD" '' -serial null -monitor stdio <monitor >/dev/null &
  guest=$!
  until grep -qs 'lab: ready to be saved' console; do
    if ! kill -0 "$guest" || ((SECONDS > deadline)); then
      kill "$guest"
      cat qemu.log console
      return 1
    fi
    sleep 0.1
  done
  # The monitor takes its next command only when the migration has ended.
  printf '%s\n' 'migrate_set_parameter max-bandwidth 10G' 'migrate "exec:cat >state"' quit >&8
  wait "$guest"
  [ -s state ]
}

make_image() {
  cp "$kernel/vmlinuz" .
  make_initrd
  boot_and_save
}

# Runs MAKER in a new folder, which takes the name FOLDER only once it is complete.
make_once() ( # FOLDER MESSAGE MAKER
  [ ! -d "$1" ] || exit 0
  mkdir -p "$cache"
  exec 9>"$cache/lock"
  flock 9
  [ ! -d "$1" ] || exit 0
  echo "lab: $2 (once, kept in $cache)"
  work=$(mktemp -d "$cache/new.XXXXXX")
  trap 'rm -rf "$work"' EXIT
  cd "$work" || exit
  "$3"
  mv "$work" "$1"
)

# Sets $image. A saved guest suits only the QEMU, processor and scripts that made it.
prepare_image() {
  local key
  key=$({
    qemu-system-x86_64 --version
    echo "${processor[*]} ${LAB_KERNEL:-}"
    grep -m1 'model name' /proc/cpuinfo
    cat "$lab/init" "$lab/image.sh"
  } | cksum)
  kernel=$cache/kernel-$(cksum <<<"${modules[*]} ${LAB_KERNEL:-}" | cut -d' ' -f1)
  image=$cache/image-${key%% *}
  make_once "$kernel" 'downloading a kernel' fetch_kernel >&2
  make_once "$image" 'booting the guest to save it' make_image >&2
}
