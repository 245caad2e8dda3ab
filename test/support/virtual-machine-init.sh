#!/bin/busybox sh
# Process 1 of the virtual machine's initramfs. It makes a root from the host's folders, and hands over to systemd.
set -e
/bin/busybox --install -s /bin
mkdir -p /proc /dev /new
mount -t proc proc /proc
mount -t devtmpfs devtmpfs /dev
for module in virtio_pci virtio_blk 9pnet_virtio 9p crc32c_generic ext4 fuse loop overlay br_netfilter; do
  modprobe $module
done
mount -t ext4 -o nobarrier,noinit_itable /dev/vda /new
cd /new
mkdir -p dev etc exchange lib proc root run sys tmp var/lib var/log
chmod 1777 tmp
ln -s ../run var/run

share() { mount -t 9p -o "trans=virtio,version=9p2000.L,msize=512000,$3" "$1" "$2"; }
share exchange /new/exchange cache=none
while read -r tag folder; do
  mkdir -p "/new$folder" "/$tag" /empty
  share "$tag" "/$tag" ro,cache=loose
  # 9p asks the host each time for a file that is not there, and overlayfs remembers.
  mount -t overlay -o "ro,lowerdir=/$tag:/empty" overlay "/new$folder"
done </shares

ln -s usr/bin usr/sbin usr/lib64 .
cp -a /lib/modules lib/
for entry in usr/lib/*; do [ -e "lib/${entry##*/}" ] || ln -s "/$entry" lib/; done
cp -a /guest/. .
cp /bin/busybox etc/modprobe
echo /etc/modprobe >/proc/sys/kernel/modprobe
ip link set lo up
umount /proc /dev
exec switch_root /new /bin/sh /etc/start-systemd
