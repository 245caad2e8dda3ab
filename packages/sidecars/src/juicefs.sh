# Runs inside a JuiceFS sidecar, and waits until the blocks that it has staged are uploaded.
# The pod's spec may not show whether write-back is on, so the mount's own counters are read.
has_writeback() {
  for process in /proc/[0-9]*; do
    case $(cat "$process/comm" 2>/dev/null) in *juicefs* | jfs*)
      tr '\0,' '\n\n' <"$process/cmdline" | grep -qE '(^| )-*writeback(=true| |$)' && return ;;
    esac
  done
  return 1
}

drain() {
  waited=0
  while :; do
    counts=$(cat "$1/.stats" "$1/.jfs.stats" 2>/dev/null | grep -E '^juicefs_staging(_writing)?_blocks(_.*)? ')
    if [ -z "$counts" ]; then
      has_writeback || return 0
      echo "JuiceFS's cache cannot be read" >&2
      exit 1
    fi
    printf '%s\n' "$counts" | grep -qv ' 0$' || return 0
    if [ $((waited += 1)) -gt 60 ]; then
      echo 'JuiceFS has uploads pending' >&2
      exit 1
    fi
    sleep 1
  done
}

while read -r _ point type _; do
  if [ "$type" = fuse.juicefs ]; then drain "$(printf %s "$point" | sed 's/\\040/ /g')"; fi
done </proc/mounts
