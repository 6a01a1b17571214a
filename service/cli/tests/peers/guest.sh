#!/usr/bin/env bash
# Boots Debian's kernel under QEMU, with no network, and runs guest_init.sh in it. What that prints is
# left in guest.log in the working directory.
set -euo pipefail
kernel=$1 weir=$2 agent=$3

mkdir -p root/{bin,dev,proc,sys,work}
with_libraries() {
  cp "$1" root/bin/
  ldd "$1" | grep -o '/[^ ]*' | xargs cp -L --parents -t root
}
for program in "$weir" "$agent" "$(command -v tc)" "$(command -v ip)"; do
  with_libraries "$program"
done
strip root/bin/weir root/bin/weir-agent
cp "$(command -v busybox)" root/bin/
find "$kernel" -name '*.ko' -exec cp {} root/ \;
cp "$(dirname "$0")/guest_init.sh" root/init
(cd root && find . | cpio --quiet -o -H newc) >initrd

timeout 300 qemu-system-x86_64 -accel tcg -cpu max -m 1024 -nic none -display none -monitor none \
  -serial file:guest.log -no-reboot -kernel "$kernel"/boot/vmlinuz-* -initrd initrd \
  -append 'console=ttyS0 quiet panic=-1'
