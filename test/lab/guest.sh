# shellcheck shell=bash
# Runs inside a guest: makes the RDMA device, then runs the jobs that the host gives it.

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
  rdma link add "${LAB_DEVICE}0" type "$LAB_DEVICE" netdev lab0
}

# Prints all that one job could leave behind for the next: the network, devices, settings, files and processes.
describe_guest() {
  local process
  ip -batch - <<<$'link\naddress\nroute show table all\nrule\nneighbour show nud permanent'
  rdma link
  grep -rs '' /proc/sys/{net,vm,user,kernel/{hostname,tainted}} /proc/mounts /sys/class/infiniband/*/ports/1/gids/?
  stat -f -c '%f %d' / /run /dev/shm
  for process in /proc/[0-9]*; do [ ! -e "$process/exe" ] || echo process; done
}

run_and_end_children() {
  local status=0
  set -m
  bash /run/job/job </dev/null 3<&- &
  set +m
  wait $! || status=$?
  kill -KILL -- -$! 2>/dev/null
  return $status
}

# The host sends a line when it has left a job. It ends an idle guest by removing that guest's folder.
await_job() {
  local deadline=$((SECONDS + 3600))
  until [ -e /run/job/job ]; do
    [ -e /run/job/command ] && ((SECONDS < deadline)) || return
    read -rt 2 _ <&3 || true # A job may have come just as the time ran out.
  done
}

guest_main() { # SECONDS_SINCE_1970
  local status at_first=''
  date -s "@$1" >/dev/null
  ulimit -l unlimited -n 65536
  echo lab >/proc/sys/kernel/hostname
  echo "$LAB_ADDRESS lab" >>/etc/hosts
  touch /tmp # The overlay copies it now, so that a job's temporary files leave no trace.
  make_device || return
  exec 3</dev/ttyS1
  while await_job; do
    if [ -n "${LAB_PEER:-}" ]; then
      ip neighbour flush all # Each job has to find its peer anew.
      LAB_RUN=$(</run/job/run) lab-barrier ready
    fi
    [ -z "${LAB_POOL:-}" ] || : "${at_first:=$(describe_guest)}"
    run_and_end_children 2>&1 | cat >>/run/job/output
    status=${PIPESTATUS[0]}
    rm /run/job/job
    if [ -n "$at_first" ] && [ "$(describe_guest)" = "$at_first" ]; then : >/run/job/unchanged; fi
    echo "$status" >/run/job/status
  done
}
