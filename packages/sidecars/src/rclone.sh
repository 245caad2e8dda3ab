# Runs inside an rclone sidecar. `drain` waits for its write-back cache to be uploaded, and `unmount` ends its own mounts.
# The pod's spec may not show rclone's settings, so they are read from the running process.
words() { tr '\0' '\n' <"$process/$1"; }
setting() { { words environ; words cmdline | sed "/^$2\$/{N;s/\n/=/;}"; } | sed -n -e "s/^$1=//p" -e "s/^$2=//p" | tail -n 1; }

drain() {
  cache=$(setting RCLONE_CACHE_DIR --cache-dir)
  base=$(setting XDG_CACHE_HOME XDG_CACHE_HOME)
  cache=${cache:-${base:-$(setting HOME HOME)/.cache}/rclone}
  case $cache in /*) items=$process/root$cache/vfsMeta ;; *) items=$process/cwd/$cache/vfsMeta ;; esac
  if [ ! -d "$items" ]; then
    case $(setting RCLONE_VFS_CACHE_MODE --vfs-cache-mode) in '' | off) return ;; esac
    echo "rclone's cache cannot be read" >&2
    exit 1
  fi
  waited=0
  while :; do
    # Anything but a clean answer counts as pending: a file that is being rewritten, or one that cannot be read.
    pending=$(grep -rL '"Dirty": false' "$items" 2>&1)
    [ $? -le 1 ] && [ -z "$pending" ] && return
    if [ $((waited += 1)) -gt 60 ]; then
      echo 'rclone has uploads pending' >&2
      exit 1
    fi
    sleep 1
  done
}

# Only what its command names: a mount of another rclone may have been propagated into the container.
unmount() {
  point=$(words cmdline | sed -n 's,^\(/.*[^/]\)/*$,\1,p' | while IFS= read -r word; do
    grep -qF " $(printf %s "$word" | sed 's/ /\\040/g') fuse.rclone " /proc/mounts && printf '%s\n' "$word"
  done | tail -n 1)
  [ -n "$point" ] || return 0
  found=yes
  umount "$point" || fusermount3 -u "$point" || fusermount -u "$point" || exit
}

for process in /proc/[0-9]*; do
  if [ "$(cat "$process/comm" 2>/dev/null)" = rclone ]; then "$1"; fi
done
if [ "$1" = unmount ] && [ -z "$found" ]; then
  echo "rclone's command names no mount by its absolute path" >&2
  exit 1
fi
