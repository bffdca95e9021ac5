# shellcheck shell=bash
# Runs inside a guest: makes the RDMA device, then runs the job's command.

make_device() {
  local link=(link add lab0 type dummy)
  [ -z "${LAB_PEER:-}" ] || link=(link set eth0 name lab0)
  # The link-local address is GID 0, and is unusable until duplicate detection ends.
  echo 0 | tee /proc/sys/net/ipv6/conf/*/accept_dad >/dev/null
  ip -batch - <<LINKS
link set lo up
${link[*]}
link set lab0 mtu 9000 address 02:00:00:00:00:0$LAB_GUEST
address add $LAB_ADDRESS/24 dev lab0
link set lab0 up
LINKS
  rdma link add "${LAB_DEVICE:-rxe}0" type "${LAB_DEVICE:-rxe}" netdev lab0
}

run_and_end_children() {
  set -m
  "$@" </dev/null &
  set +m
  wait $!
  echo $? >/run/job/status
  kill -KILL -- -$! 2>/dev/null
}

guest_main() { # SECONDS_SINCE_1970 FOLDER COMMAND...
  date -s "@$1" >/dev/null
  ulimit -l unlimited -n 65536
  echo lab >/proc/sys/kernel/hostname
  echo "$LAB_ADDRESS lab" >>/etc/hosts
  make_device && cd "$2" || return
  [ -z "${LAB_PEER:-}" ] || lab-barrier booted
  run_and_end_children "${@:3}" 2>&1 | cat >>/run/job/output
}
