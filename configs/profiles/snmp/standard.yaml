# Any switch: IF-MIB, EtherLike-MIB, IEEE8021-PFC-MIB and ENTITY-SENSOR-MIB. These rules follow a
# vendor's own, and the first rule that gives a counter is the one used.
#
# `index` says what a row's index holds, and is `port` (the ifIndex) if left out. In every PFC MIB,
# requests are frames sent and indications are frames received.
version: 1
sensors: 1.3.6.1.2.1.99.1.1.1

counters:
  - {counter: rx_bytes, oid: 1.3.6.1.2.1.31.1.1.1.6}
  - {counter: tx_bytes, oid: 1.3.6.1.2.1.31.1.1.1.10}
  # With 32 bits, these give no rate on a fast port.
  - {counter: rx_bytes, oid: 1.3.6.1.2.1.2.2.1.10}
  - {counter: tx_bytes, oid: 1.3.6.1.2.1.2.2.1.16}
  - {counter: rx_packets, oid: 1.3.6.1.2.1.31.1.1.1.7, plus: [1.3.6.1.2.1.31.1.1.1.8, 1.3.6.1.2.1.31.1.1.1.9]}
  - {counter: tx_packets, oid: 1.3.6.1.2.1.31.1.1.1.11, plus: [1.3.6.1.2.1.31.1.1.1.12, 1.3.6.1.2.1.31.1.1.1.13]}
  - {counter: rx_drops, oid: 1.3.6.1.2.1.2.2.1.13}
  - {counter: rx_errors, oid: 1.3.6.1.2.1.2.2.1.14}
  - {counter: drops, oid: 1.3.6.1.2.1.2.2.1.19}
  - {counter: tx_errors, oid: 1.3.6.1.2.1.2.2.1.20}
  - {counter: rx_crc_errors, oid: 1.3.6.1.2.1.10.7.11.1.2}
  - {counter: rx_crc_errors, oid: 1.3.6.1.2.1.10.7.2.1.3}
  - {counter: rx_link_pause_frames, oid: 1.3.6.1.2.1.10.7.10.1.5}
  - {counter: tx_link_pause_frames, oid: 1.3.6.1.2.1.10.7.10.1.6}
  - {counter: rx_link_pause_frames, oid: 1.3.6.1.2.1.10.7.10.1.3}
  - {counter: tx_link_pause_frames, oid: 1.3.6.1.2.1.10.7.10.1.4}
  # For the whole port, with no priority.
  - {counter: tx_pause_frames, oid: 1.3.111.2.802.1.1.21.1.1.1.2}
  - {counter: rx_pause_frames, oid: 1.3.111.2.802.1.1.21.1.1.1.3}
