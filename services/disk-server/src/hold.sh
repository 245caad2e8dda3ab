# Holds one disk's block device, and outlives the disk-server. The server writes this file into the disk's folder, has it
# started, and then sends it orders by the line. Later servers talk to it too, so orders are only ever added.
#
#   loop device -> nbdfuse -> qemu-nbd -> the server's socket
#
# nbdfuse cannot reconnect. qemu-nbd can, and sends again whatever was not answered.
cd "${0%/*}" && exec 2>log || exit
mkfifo -m 600 orders && exec 4<>orders 3<orders || exit
# The server's first line says that it has the pipe open. From then on, the pipe's end says that no server has.
read -r -t 30 -u 3 && exec 4>&- || exit

# glibc would map and unmap the buffer of every large request.
export MALLOC_MMAP_THRESHOLD_=4194304 MALLOC_TRIM_THRESHOLD_=8388608

# However this script ends, its programs end too, and all I/O to the device then fails.
tied() { exec setpriv --pdeathsig=KILL "$@" 3<&-; }

# Detaching a loop device that is open only marks it, to go when its last user does. With the FUSE mount let go as well,
# nbdfuse then ends by itself. The server must not be that last user: a close waits for writes that it has to answer.
make_device='
device=$(losetup --find --show --direct-io=on --sizelimit "$1" "$2")
exec 3<"$device"
losetup --detach "$device"
umount --lazy --no-canonicalize fuse
echo "$device" >device
exec sleep infinity'

# losetup cannot change the size limit of a device in use. These are LOOP_GET_STATUS64 and LOOP_SET_STATUS64. The second
# waits for I/O, so in the server's container it could keep that from ever ending.
set_size_limit='
open my $device, "<", $ARGV[0] or die $!;
ioctl $device, 0x4C05, my $status = "\0" x 232 or die $!;
substr $status, 32, 8, pack "Q", $ARGV[1];
ioctl $device, 0x4C04, $status or die $!'

# Fails all I/O. The device stays, or the next disk would get its number while a pod still has that.
cut() {
  kill -KILL $relay $fuse 2>/dev/null
  relay= fuse=
  : >fuse.pid
}

is_idle() {
  read -r device <device && read -r reads writes <"/sys/block/${device##*/}/inflight" && ((reads + writes == 0))
} 2>/dev/null

patience=60 heard=$SECONDS
while :; do
  if read -r -u 3 order argument; then
    heard=$SECONDS
    case $order in
      relay)
        tied qemu-nbd --pid-file=relay.pid --socket=/proc/self/cwd/relay.sock --discard=unmap --image-opts \
          "driver=nbd,server.type=unix,server.path=${PWD//,/,,}.sock,reconnect-delay=2000000000" &
        relay=$!
        ;;
      fuse)
        file=fuse/$argument
        tied nbdfuse --pidfile fuse.pid "$file" --unix relay.sock &
        fuse=$!
        ;;
      device)
        tied bash -ec "$make_device" bash "$argument" "$file" &
        keeper=$!
        ;;
      size) [ -z "$keeper" ] || tied perl -e "$set_size_limit" "$(<device)" "$argument" & ;;
      patience) patience=$argument ;;
      close)
        [ -z "$keeper" ] || kill "$keeper"
        keeper=
        echo yes >closed
        ;;
      cut) cut ;;
      end) exit ;;
    esac
    # Keeps bash's notices of their ends out of the log.
    disown -a
    [ -z "$relay" ] || kill -CONT "$relay" 2>/dev/null
  else
    # No server has the pipe open. Left running, qemu-nbd would lengthen its pauses between tries to 16 seconds.
    [ -z "$relay" ] || kill -STOP "$relay" 2>/dev/null
    { [ -z "$relay" ] || is_idle; } && heard=$SECONDS
    ((SECONDS - heard <= patience)) || { echo "I/O waited for ${patience}s while no disk-server ran" >&2; cut; }
    sleep 0.1
  fi
  for program in $relay $fuse; do kill -0 "$program" 2>/dev/null || cut; done
  [ -z "$keeper" ] || kill -0 "$keeper" 2>/dev/null || exit
  # Cut, with no device to keep.
  [ -e fuse.pid ] && [ -z "$relay$keeper" ] && exit
done
