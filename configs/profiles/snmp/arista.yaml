# Arista EOS: ARISTA-PFC-MIB, ARISTA-QUEUE-MIB and ARISTA-QOS-MIB.
version: 1
object_ids: [1.3.6.1.4.1.30065.1]

counters:
  - {counter: tx_pause_frames, oid: 1.3.6.1.4.1.30065.3.11.1.1.1.3, index: port.priority}
  - {counter: rx_pause_frames, oid: 1.3.6.1.4.1.30065.3.11.1.1.1.4, index: port.priority}
  # A queue's type is 0 for unicast, or 2 where unicast and multicast share it.
  - {counter: watchdog_storms, oid: 1.3.6.1.4.1.30065.3.11.1.2.1.4, index: port.0.priority}
  - {counter: watchdog_restores, oid: 1.3.6.1.4.1.30065.3.11.1.2.1.5, index: port.0.priority}
  - {counter: tx_bytes, oid: 1.3.6.1.4.1.30065.3.6.1.2.1.5, index: port.priority.0}
  - {counter: tx_bytes, oid: 1.3.6.1.4.1.30065.3.6.1.2.1.5, index: port.priority.2}
  - {counter: drops, oid: 1.3.6.1.4.1.30065.3.6.1.2.1.6, index: port.priority.0}
  - {counter: drops, oid: 1.3.6.1.4.1.30065.3.6.1.2.1.6, index: port.priority.2}
  # It reads 0 until `random-detect ecn count` is set, so it counts only where column 3 is 1.
  - counter: ecn_marked_packets
    oid: 1.3.6.1.4.1.30065.3.13.1.9.1.4
    enabled: 1.3.6.1.4.1.30065.3.13.1.9.1.3
    index: port.priority
