# SONiC's agent (sonic-net/sonic-snmpagent), which serves two of Cisco's MIBs. Its whole-port PFC
# counters are priority 3's alone, and so are left out. It has no ECN marks.
version: 1
descriptions: [SONiC Software]
# Its ifName is the port's alias.
names_from_index: true

# It serves a cache that moves about every 5 s, of queue counters that move every 10 s.
counters:
  - {counter: rx_bytes, oid: 1.3.6.1.2.1.31.1.1.1.6, refresh: 5s}
  - {counter: tx_bytes, oid: 1.3.6.1.2.1.31.1.1.1.10, refresh: 5s}
  - {counter: tx_pause_frames, oid: 1.3.6.1.4.1.9.9.813.1.2.1.2, index: port.priority, refresh: 5s}
  - {counter: rx_pause_frames, oid: 1.3.6.1.4.1.9.9.813.1.2.1.3, index: port.priority, refresh: 5s}
  # Egress, the queue counted from 1, and the statistic.
  - {counter: tx_packets, oid: 1.3.6.1.4.1.9.9.580.1.5.5.1.4, index: port.2.priority+1.1, refresh: 10s}
  - {counter: tx_bytes, oid: 1.3.6.1.4.1.9.9.580.1.5.5.1.4, index: port.2.priority+1.2, refresh: 10s}
  - {counter: drops, oid: 1.3.6.1.4.1.9.9.580.1.5.5.1.4, index: port.2.priority+1.5, refresh: 10s}
