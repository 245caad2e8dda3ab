#!/bin/sh
# Keeps the sandbox's node inside its own network, mount, PID and cgroup namespaces.
#   namespaces.sh hold ADDRESS NAME   makes them, and removes every trace of them when standard input ends
#   namespaces.sh enter COMMAND...    runs a command inside
# Beside this script, `cgroups` has a line for each hierarchy: type, mount options, mount point, the node's own group.
set -eu
here=$(dirname "$0")

fail() {
  echo "$*" >&2
  exit 1
}

make_cgroups() {
  while read -r type options _ group; do
    case $group in *.scope) continue ;; esac # systemd makes it
    mkdir "$group"
    if [ "$type" = cgroup ] && [ -e "$group/cpuset.cpus" ]; then
      cat "$group/../cpuset.cpus" >"$group/cpuset.cpus"
      cat "$group/../cpuset.mems" >"$group/cpuset.mems"
    fi
  done <"$here/cgroups"
}

join_cgroups() {
  while read -r _ _ _ group; do
    if [ -d "$group/daemons" ]; then group=$group/daemons; fi
    echo $$ >"$group/cgroup.procs"
  done <"$here/cgroups"
}

# With cgroup v2, a group hands controllers down only once it holds no process. This is the only one in it so far.
hand_down_controllers() {
  while read -r _ _ point group; do
    if [ "$point" != /sys/fs/cgroup ]; then continue; fi
    mkdir "$group/daemons"
    echo $$ >"$group/daemons/cgroup.procs"
    for controller in cpu memory pids; do
      /bin/echo "+$controller" >"$group/cgroup.subtree_control" || fail "cannot enable $controller in the cgroup $group"
    done
  done <"$here/cgroups"
}

remove_cgroups() {
  while read -r _ _ _ group; do
    for _ in $(seq 100); do # the last processes take a moment to leave
      if [ ! -d "$group" ] || find "$group" -depth -type d -exec rmdir {} + 2>/dev/null; then break; fi
      sleep 0.1
    done
    if [ -d "$group" ]; then echo "the cgroup $group is still in use, and is left behind" >&2; fi
  done <"$here/cgroups"
}

mount_cgroups() {
  mount -t sysfs sysfs /sys
  mount -t tmpfs tmpfs /sys/fs/cgroup
  while read -r type options point _; do
    mkdir -p "$point"
    mount -t "$type" -o "$options" "$type" "$point"
    case $options in none,*) ;; *,*) for name in $(echo "$options" | tr , ' '); do ln -s "$point" "/sys/fs/cgroup/$name"; done ;; esac
  done <"$here/cgroups"
}

contain() {
  mount --make-rprivate /
  mount --make-rshared / # FUSE and CSI need propagation; the line above has cut it off from the host
  for path in /run /var/lib /var/log; do mount -t tmpfs tmpfs "$path"; done
  for path in /var/lib/kubelet /var/lib/containerd /var/log/pods; do
    mkdir -p "$path" "$here/root$path"
    mount --bind "$here/root$path" "$path"
  done
  mount_cgroups
  # The kubelet writes these host-wide settings, so it gets private copies.
  for setting in vm/overcommit_memory vm/panic_on_oom kernel/panic kernel/panic_on_oops \
    kernel/keys/root_maxkeys kernel/keys/root_maxbytes; do
    cat "/proc/sys/$setting" >"/run/${setting##*/}"
    mount --bind "/run/${setting##*/}" "/proc/sys/$setting"
  done
  echo "$2" >/proc/sys/kernel/hostname
  ip link set lo up
  ip link add cni0 type bridge
  ip address add "$1/24" dev cni0
  ip link set cni0 up
  ip route add default dev cni0
}

mounted_devices() { cat "$@" 2>/dev/null | cut -d' ' -f3 | sort -u; }

# Loop devices belong to no namespace. Ours are those over a file in this folder, or on a file system mounted inside,
# and those with which the kubelet holds the device of one of its pods.
detach_loop_devices() {
  inside=$(mounted_devices /proc/[0-9]*/mountinfo | grep -vxF "$host_devices")
  own_device=$(findmnt --noheadings --raw --output MAJ:MIN --target "$here" | tail -n 1)
  losetup --list --noheadings --raw --output NAME,BACK-MAJ:MIN,BACK-INO | sed 's/\\x20//g' | while read -r loop device inode; do
    if echo "$inside" | grep -qxF "$device" ||
      { [ "$device" = "$own_device" ] && [ -n "$(find "$here" -xdev -inum "$inode" -print -quit)" ]; }; then
      losetup --detach "$loop"
    fi
  done
  losetup --list --noheadings --raw --output NAME,BACK-FILE | while read -r loop file; do
    case $file in /var/lib/kubelet/*) if [ -b "$file" ]; then losetup --detach "$loop"; fi ;; esac
  done
}

verb=$1
shift
case $verb in
hold)
  trap '' HUP INT TERM
  trap remove_cgroups EXIT
  make_cgroups
  read -r _ _ _ group <"$here/cgroups"
  case $group in
  *.scope) systemd-run --quiet --collect --scope --slice=-.slice --unit="${group##*/}" --property=Delegate=yes sh "$0" join "$@" ;;
  *) sh "$0" join "$@" ;;
  esac
  ;;
join) # the group that a process is in becomes the root of its new cgroup namespace
  join_cgroups
  exec unshare --cgroup sh "$0" unshare "$@"
  ;;
unshare)
  hand_down_controllers
  exec unshare --net --mount --pid --uts --ipc --fork --kill-child sh "$0" init "$@"
  ;;
init)
  read -r host_pid _ </proc/self/stat # still the host's /proc
  host_devices=$(mounted_devices /proc/self/mountinfo)
  mount -t proc proc /proc
  contain "$@"
  echo "$host_pid" >"$here/pid"
  cat >/dev/null # meanwhile this shell, as process 1, reaps orphans
  set +e
  rm -f "$here/pid"
  detach_loop_devices
  ;; # every process and mount goes with process 1
enter)
  [ -e "$here/pid" ] || fail "the node in $here is not running"
  join_cgroups
  exec nsenter --target "$(cat "$here/pid")" --net --mount --pid --cgroup --uts --ipc "$@"
  ;;
esac
