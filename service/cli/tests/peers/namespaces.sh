#!/usr/bin/env bash
# Two spines, two leaves and two hosts, as network namespaces with real snmpd and lldpd. It leaves what
# Weir and tshark saw in the working directory. Run it as the first process of new network, mount and
# process namespaces, so that it can reach nothing else and leaves nothing behind.
set -euo pipefail
weir=$1 agent=$2
switches=(spine1 spine2 leaf1 leaf2)
export MIBS='' WEIR_SNMP_USERNAME=monitor WEIR_SNMP_PASSWORD=for-signing WEIR_SNMP_PRIVACY_PASSWORD=for-hiding

inside() { ip netns exec "$@"; }
patiently() {
  until "$@"; do
    ((SECONDS < 150))
    sleep 0.2
  done
}

# With fixed neighbours and no IPv6, a link carries only LLDP and what we send.
cable() {
  local net=$1 near=$2 near_port=$3 far=$4 far_port=$5
  ip -n "$near" link add "$near_port" address "02:00:00:00:0$net:01" type veth \
    peer "$far_port" address "02:00:00:00:0$net:02" netns "$far"
  plug "$near" "$near_port" "$net" 1 2
  plug "$far" "$far_port" "$net" 2 1
}
plug() {
  ip -n "$1" address add "10.0.$3.$4/24" dev "$2"
  ip -n "$1" link set "$2" up
  ip -n "$1" neighbour add "10.0.$3.$5" lladdr "02:00:00:00:0$3:0$5" dev "$2"
}

mount -t tmpfs tmpfs /run
for node in "${switches[@]}" gpu1 gpu2; do
  ip netns add "$node"
  inside "$node" sysctl -qw net.ipv4.ip_forward=1 net.ipv{4.conf.{all,default}.rp_filter=0,6.conf.default.disable_ipv6=1}
done
cable 1 gpu1 rdma0 leaf1 swp1
cable 2 leaf1 swp2 spine1 swp1
cable 3 leaf1 swp3 spine2 swp1
cable 4 leaf1 swp4 spine2 swp3
cable 5 spine1 swp2 leaf2 swp2
cable 6 spine2 swp2 leaf2 swp3
cable 7 leaf2 swp1 gpu2 rdma0
ip -n gpu1 route add default via 10.0.1.2
ip -n leaf1 route add 10.0.7.0/24 via 10.0.2.2
ip -n spine1 route add 10.0.7.0/24 via 10.0.5.2

ip link add management up type bridge
ip address add 10.1.0.254/24 dev management
targets=()
for node in "${switches[@]}"; do
  address=10.1.0.$((${#targets[@]} + 1))
  targets+=("snmp://$address")
  ip link add "$node" up master management type veth peer eth0 netns "$node"
  ip -n "$node" address add "$address/24" dev eth0
  ip -n "$node" link set eth0 up
  printf '%s\n' "sysName $node.example.net" "master agentx" "agentXSocket /run/$node.agentx" \
    "createUser monitor SHA-256 for-signing AES for-hiding" "rouser monitor priv" >"/run/$node.snmpd"
  SNMP_PERSISTENT_DIR=/run/$node.state inside "$node" snmpd -Lf /dev/null -C -c "/run/$node.snmpd" -I -smux
  patiently test -S "/run/$node.agentx"
done
# lldpd's own default is to give a port's MAC address as its id.
for node in "${switches[@]}" gpu1 gpu2; do
  printf '%s\n' "configure system hostname $node.example.net" "configure lldp tx-interval 1" \
    "configure lldp tx-hold 100" >"/run/$node.lldpd"
  [[ $node == spine* ]] && echo "configure lldp portidsubtype ifname" >>"/run/$node.lldpd"
  inside "$node" lldpd -x -X "/run/$node.agentx" -u "/run/$node.socket" -p "/run/$node.pid" \
    -O "/run/$node.lldpd" -I 'swp*,rdma*'
done

all_neighbours_seen() {
  [[ $("$weir" collect --json "${targets[@]}" | grep -o '"neighbor"' | wc -l) == 12 ]]
}
patiently all_neighbours_seen
"$weir" topology discover "${targets[@]}" >discovered.yaml

# snmpd serves a copy of the kernel's counters that is up to 3 s old.
record() {
  sleep 7
  "$weir" collect --json "${targets[@]}" >"switches-$1.json"
  inside gpu2 "$agent" --once --interfaces 'rdma*' >"host-$1.json"
}
for node in "${switches[@]}" gpu1 gpu2; do lldpcli -u "/run/$node.socket" pause >/dev/null; done
record before

inside gpu2 "$weir" collect --json --count 0 --interval 200ms mirror:rdma0 >mirror.json &
inside leaf2 tshark -q -i swp1 -s 128 -c 200 -f 'udp port 4791' -w - >capture.pcapng 2>tshark.log &
capture=$!
patiently test -s mirror.json
patiently grep -q 'Capture started' tshark.log
inside gpu1 python3 -B "$(dirname "$0")/roce_sender.py" 10.0.7.2
wait $capture
record after
tshark -r - -T fields -e ip.src -e udp.srcport -e infiniband.bth.destqp -e infiniband.bth.opcode \
  -e ip.dsfield.ecn -e frame.len <capture.pcapng >tshark.txt
