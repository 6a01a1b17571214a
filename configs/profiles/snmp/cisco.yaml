# Cisco NX-OS: CISCO-PFC-EXT-MIB and CISCO-SWITCH-QOS-MIB, of which we have no capture. They have no
# ECN marks.
version: 1
object_ids: [1.3.6.1.4.1.9.12.3.1.3]
descriptions: [NX-OS]
sensors: 1.3.6.1.4.1.9.9.91.1.1.1.1

counters:
  - {counter: tx_pause_frames, oid: 1.3.6.1.4.1.9.9.813.1.2.1.2, index: port.priority}
  - {counter: rx_pause_frames, oid: 1.3.6.1.4.1.9.9.813.1.2.1.3, index: port.priority}
  - {counter: tx_pause_frames, oid: 1.3.6.1.4.1.9.9.813.1.1.1.1}
  - {counter: rx_pause_frames, oid: 1.3.6.1.4.1.9.9.813.1.1.1.2}
  - {counter: watchdog_storms, oid: 1.3.6.1.4.1.9.9.813.1.3.1.3, index: port.priority}
  - {counter: watchdog_restores, oid: 1.3.6.1.4.1.9.9.813.1.3.1.4, index: port.priority}
  - {counter: watchdog_drops, oid: 1.3.6.1.4.1.9.9.813.1.3.1.5, index: port.priority}
  - {counter: rx_pause_ns, oid: 1.3.6.1.4.1.9.9.813.1.4.1.2, index: port.priority, unit: us}
  - {counter: tx_pause_ns, oid: 1.3.6.1.4.1.9.9.813.1.4.1.3, index: port.priority, unit: us}
  # Egress, the QoS group, and the statistic.
  - {counter: tx_bytes, oid: 1.3.6.1.4.1.9.9.580.1.5.5.1.4, index: port.2.priority.2}
  - {counter: drops, oid: 1.3.6.1.4.1.9.9.580.1.5.5.1.4, index: port.2.priority.5}
