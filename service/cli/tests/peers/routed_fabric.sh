#!/usr/bin/env bash
# Two leaves, four spines and eight hosts, as network namespaces: FRR's BGP, the kernel's ECMP, and uplinks
# shaped by tc. It balances four flows in both ways, and leaves what happened in the working directory,
# where weir.yaml must be. Run it as the first process of new network, mount and process namespaces.
set -euo pipefail
weir=$1 agent=$2 peers=$(dirname "$0")
switches=(leaf1 leaf2 spine{1..4})
export WEIR_SERVER=https://10.9.0.254:9740 WEIR_CA_FILE=cert.pem WEIR_TOKEN_FILE=on-call.token

inside() { ip netns exec "$@"; }
patiently() {
  local limit=$((SECONDS + 120))
  until "$@"; do
    ((SECONDS < limit)) || { echo "waited in vain for: $*" && ip -n leaf1 route && tail ./*.log && exit 1; } >&2
    sleep 0.1
  done
}
# The near end has the address .1 of the subnet, and the far end .2.
cable() {
  ip -n "$2" link add "$3" up type veth peer "$5" netns "$4"
  ip -n "$4" link set "$5" up
  ip -n "$2" address add "$1.1/30" dev "$3"
  ip -n "$4" address add "$1.2/30" dev "$5"
}
send() { python3 -B "$peers/udp_flows.py" "$@"; }
hops_to() { [[ $(ip -n "$1" route show "$2" | grep -c via) == "$3" ]]; }
converged() {
  for n in 1 2 3 4; do hops_to leaf1 "10.4.$n.0/30" "$1" || return; done
  [[ $(ip -n leaf1 route show proto 87 | wc -l) == "$2" ]]
}
serve() {
  "$weir" serve --config weir.yaml 2>>server.log >/dev/null &
  server=$!
}

trap 'tail ./*.log >&2' ERR
mount -t tmpfs tmpfs /run
mount -t tmpfs tmpfs /var/tmp
for node in "${switches[@]}" {a,b}{1..4}; do
  ip netns add "$node"
  ip -n "$node" link set lo up
  inside "$node" sysctl -qw net.ipv4.{ip_forward=1,fib_multipath_hash_policy=1,icmp_rate{limit,mask}=0} \
    net.ipv4.conf.{all,default}.rp_filter=0 net.ipv6.conf.default.disable_ipv6=1
  # Older kernels choose their own.
  inside "$node" sysctl -qew net.ipv4.fib_multipath_hash_seed=1
done
for n in 1 2 3 4; do
  cable "10.1.$n" leaf1 "up$n" "spine$n" down1
  cable "10.2.$n" leaf2 "up$n" "spine$n" down2
  cable "10.3.$n" leaf1 "swp$n" "a$n" eth0
  cable "10.4.$n" leaf2 "swp$n" "b$n" eth0
  ip -n "a$n" route add default via "10.3.$n.1"
  ip -n "b$n" route add default via "10.4.$n.1"
  tc -n leaf1 qdisc add dev "up$n" root tbf rate 10mbit burst 4k limit 8m
done

ip link set lo up
ip link add management up type bridge
ip address add 10.9.0.254/24 dev management
serve
number=0
for node in "${switches[@]}"; do
  number=$((number + 1)) state=/run/frr/$node
  ip link add "$node" up master management type veth peer eth0 netns "$node"
  ip -n "$node" address add "10.9.0.$number/24" dev eth0
  ip -n "$node" link set eth0 up
  if [[ $node == leaf* ]]; then neighbours=("10.$number".{1..4}.2); else neighbours=(10.{1,2}."${node#spine}".1); fi
  install -d -o frr -g frr /run/frr "$state"
  {
    printf '%s\n' "router bgp $((65000 + (number > 2 ? 3 : number)))" " bgp router-id 10.9.0.$number" \
      " no bgp ebgp-requires-policy" " coalesce-time 0"
    for neighbour in "${neighbours[@]}"; do
      printf " neighbor $neighbour %s\n" "remote-as external" "timers connect 1"
    done
    printf '%s\n' " address-family ipv4 unicast" "  redistribute connected"
  } >"$state/bgpd.conf"
  # With the kernel's groups of next hops, FRR 8.4 does not take a mended link back.
  echo "no zebra nexthop kernel enable" >"$state/zebra.conf"
  inside "$node" /usr/lib/frr/zebra -d -N "$node" -P 0 -f "$state/zebra.conf" 2>>frr.txt
  inside "$node" /usr/lib/frr/bgpd -d -N "$node" -P 0 -f "$state/bgpd.conf"
  inside "$node" "$agent" --tc --name "$node" --interval 250ms --allow routes --state-dir "$node" \
    --server "$WEIR_SERVER" --ca cert.pem --token-file "$node.token" 2>"$node.log" &
done
for n in 1 2 3 4; do
  patiently hops_to leaf1 "10.4.$n.0/30" 4
  patiently hops_to leaf2 "10.3.$n.0/30" 4
  patiently hops_to leaf1 "10.2.$n.0/30" 1
done
patiently "$weir" collect >/dev/null 2>&1
for draw in 1 2 3 4; do send "$draw" >"hashed-$draw.json"; done

probes=()
for n in 1 2 3 4; do
  inside "a$n" "$weir" probe "10.4.$n.2" >"probes-$n.csv"
  probes+=(--probes "probes-$n.csv")
done
"$weir" balance --workload flows.txt --by source-port --twin off --json "${probes[@]}" >ports.json
send ports.json >by-port.json

"$weir" balance --workload flows.txt --by destination --twin off --json >routes.json
plan=$(python3 -c 'import json; print(json.load(open("routes.json"))["plan"]["id"])')
"$weir" apply "$plan" >/dev/null
for draw in 1 2; do send "$draw" >"by-destination-$draw.json"; done
python3 -B "$peers/udp_flows.py" 1 steadily &
steady=$!
patiently test -e sending
sleep 1
"$weir" balance --workload flows.txt --by destination --twin off --json --confirm 4s >again.json
kill $steady

# Takes down a far link and then a near one, each of which leaves so many of Weir's routes.
survive() {
  local name=$1 ports=$2 whole=$3 left=$4
  kill -KILL $server
  for link in "spine1 down2 far" "leaf1 up2 near"; do
    read -r node port which <<<"$link"
    ip -n "$node" link set "$port" down
    patiently converged 3 "$left"
    send "$ports" >"$name-without-$which.json"
    ip -n "$node" link set "$port" up
    patiently converged 4 "$whole"
  done
}
survive by-destination 1 4 3
send 1 >mended.json
serve
patiently "$weir" collect >/dev/null 2>&1
"$weir" rollback "$plan" >/dev/null
survive by-port ports.json 0 0
