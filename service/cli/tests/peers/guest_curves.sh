# shellcheck shell=dash
# For guest.sh: Weir changes the queues' curves. Each line of results begins with a name and an equals sign.
kernel() { echo "$1=$(/bin/tc -j -d -s qdisc show dev swp1)"; }
apply() {
  echo "ecn: [$2]" >params.yaml
  id=$(weir plan --params params.yaml | sed -n 's/.*weir apply //p')
  weir apply "$id" >&2
  kernel "$1"
}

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
