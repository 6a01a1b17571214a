# shellcheck shell=dash
# For guest.sh: the agent of a switch named spine, and each second the kernel's own view of its queues.
/bin/ip address add 10.0.2.15/24 dev eth2
/bin/ip link set eth2 up
# The agent sends its token without TLS only to loopback.
nc -ll -p 9740 -e nc 10.0.2.100 9740 &
weir-agent --tc --name spine --allow ecn --interval 1s --server http://127.0.0.1:9740 --token-file spine.token &
while sleep 1; do
  echo "kernel=$(/bin/tc -j -d qdisc show)"
done
