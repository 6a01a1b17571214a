#!/bin/busybox sh
# shellcheck shell=dash
# The guest's first process: a port with RED under PRIO, and Weir changing it. Each line of results
# begins with a name and an equals sign.
/bin/busybox --install -s /bin
export PATH=/bin
mount -t proc proc /proc && mount -t sysfs sys /sys && mount -t devtmpfs dev /dev
for module in /*.ko; do insmod "$module"; done
cd /work || exit

# The shell would take its own applets for these.
ip() { /bin/ip "$@"; }
tc() { /bin/tc "$@"; }
kernel() { echo "$1=$(tc -j -d -s qdisc show dev swp1)"; }
apply() {
  echo "ecn: [$2]" >params.yaml
  id=$(weir plan --params params.yaml | sed -n 's/.*weir apply //p')
  weir apply "$id" >&2
  kernel "$1"
}

ip link set lo up
ip link add swp1 type veth peer name far
ip address add 10.0.0.1/24 dev swp1
ip link set swp1 up && ip link set far up
ip neighbour add 10.0.0.2 lladdr 02:00:00:00:00:02 dev swp1
tc qdisc add dev swp1 root handle 1: prio bands 2 priomap 0 0 0 1 0 0 0 0 0 0 0 0 0 0 0 0
tc qdisc add dev swp1 parent 1:2 handle 13: red limit 4000000 min 100000 max 400000 avpkt 1000 \
  burst 200 probability 0.1 bandwidth 10gbit ecn
printf 'targets: [{name: leaf, target: "tc:"}]\nwrite: {allow: [ecn], bounds: {kmin: [1KB, 5MB], kmax: [1KB, 5MB]}}\n' >weir.yaml
export WEIR_CONFIG=weir.yaml

kernel before
echo "read=$(weir-agent --tc --once --name leaf)"
apply raised '{kmin: 500KB, kmax: 900KB, pmax: 100%}'
weir rollback "$id" >&2
kernel restored
apply lowered '{kmin: 3KB, kmax: 9KB, pmax: 1%}'
echo 'ecn: [{kmin: 3MB, kmax: 5MB}]' >params.yaml
echo "beyond=\"$(weir plan --params params.yaml 2>&1 | head -1)\""

# A lease that a dead agent left behind.
mkdir lease
curve() { echo "{\"kmin_bytes\": $1, \"kmax_bytes\": $2, \"pmax_ppb\": $3}"; }
echo "{\"version\": 1, \"taken\": \"2020-01-01T00:00:00Z\", \"until\": \"2020-01-01T00:10:00Z\", \"changes\": [
  {\"part\": {\"profile\": \"swp1:13\"}, \"setting\": \"ecn\", \"old\": $(curve 100000 400000 100000000), \"new\": $(curve 3000 9000 10000000)}]}" >lease/lease.json
weir-agent --tc --name leaf --allow ecn --state-dir lease --listen 127.0.0.1:0 &
for _ in $(seq 60); do [ -e lease/lease.json ] && sleep 1; done
kernel lapsed
poweroff -f
