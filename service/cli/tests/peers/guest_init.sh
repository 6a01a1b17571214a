#!/bin/busybox sh
# shellcheck shell=dash
# The guest's first process. It gives each 400G port RED under PRIO, and runs /script.
/bin/busybox --install -s /bin
export PATH=/bin
mount -t proc proc /proc && mount -t sysfs sys /sys && mount -t devtmpfs dev /dev
for module in virtio_ring virtio virtio_pci_legacy_dev virtio_pci_modern_dev virtio_pci failover \
  net_failover virtio_net sch_prio sch_red; do
  insmod "/$module.ko"
done
cd /work || exit
(sleep 600 && poweroff -f) &

# The shell would take its own applets for ip and tc.
/bin/ip link set lo up
for n in 1 2; do
  /bin/ip link set "eth$((n - 1))" name "swp$n" mtu 9100 up
  /bin/tc qdisc add dev "swp$n" root handle 1: prio bands 2 priomap 0 0 0 1 0 0 0 0 0 0 0 0 0 0 0 0
  /bin/tc qdisc add dev "swp$n" parent 1:2 handle 13: red limit 4000000 min 100000 max 400000 \
    avpkt 1000 burst 200 probability 0.1 bandwidth 10gbit ecn
done
sh /script
poweroff -f
