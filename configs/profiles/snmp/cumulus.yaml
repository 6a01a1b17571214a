# NVIDIA Cumulus Linux: CUMULUS-COUNTERS-MIB. It has no ECN marks. Older releases have net-snmp's
# object id.
version: 1
object_ids: [1.3.6.1.4.1.40310]
descriptions: [Cumulus]

counters:
  - {counter: rx_link_pause_frames, oid: 1.3.6.1.4.1.40310.2.2.3.1.2}
  - {counter: tx_link_pause_frames, oid: 1.3.6.1.4.1.40310.2.2.3.1.3}
  - {counter: rx_pause_frames, oid: 1.3.6.1.4.1.40310.2.2.3.1.4, priority: 0}
  - {counter: tx_pause_frames, oid: 1.3.6.1.4.1.40310.2.2.3.1.5, priority: 0}
  - {counter: rx_pause_frames, oid: 1.3.6.1.4.1.40310.2.2.3.1.6, priority: 1}
  - {counter: tx_pause_frames, oid: 1.3.6.1.4.1.40310.2.2.3.1.7, priority: 1}
  - {counter: rx_pause_frames, oid: 1.3.6.1.4.1.40310.2.2.3.1.8, priority: 2}
  - {counter: tx_pause_frames, oid: 1.3.6.1.4.1.40310.2.2.3.1.9, priority: 2}
  - {counter: rx_pause_frames, oid: 1.3.6.1.4.1.40310.2.2.3.1.10, priority: 3}
  - {counter: tx_pause_frames, oid: 1.3.6.1.4.1.40310.2.2.3.1.11, priority: 3}
  - {counter: rx_pause_frames, oid: 1.3.6.1.4.1.40310.2.2.3.1.12, priority: 4}
  - {counter: tx_pause_frames, oid: 1.3.6.1.4.1.40310.2.2.3.1.13, priority: 4}
  - {counter: rx_pause_frames, oid: 1.3.6.1.4.1.40310.2.2.3.1.14, priority: 5}
  - {counter: tx_pause_frames, oid: 1.3.6.1.4.1.40310.2.2.3.1.15, priority: 5}
  - {counter: rx_pause_frames, oid: 1.3.6.1.4.1.40310.2.2.3.1.16, priority: 6}
  - {counter: tx_pause_frames, oid: 1.3.6.1.4.1.40310.2.2.3.1.17, priority: 6}
  - {counter: rx_pause_frames, oid: 1.3.6.1.4.1.40310.2.2.3.1.18, priority: 7}
  - {counter: tx_pause_frames, oid: 1.3.6.1.4.1.40310.2.2.3.1.19, priority: 7}
