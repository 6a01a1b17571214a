# H3C and HPE Comware: HH3C-IFQOS2-MIB, HH3C-IF-EXT-MIB and HH3C-TRANSCEIVER-INFO-MIB. Its PFC table
# gives frames a second and no count, and so is left out. It has no ECN marks.
version: 1
object_ids: [1.3.6.1.4.1.25506.1, 1.3.6.1.4.1.25506.11.1]
pfc: {mode: 1.3.6.1.4.1.25506.2.40.2.3.2.1.11, priorities: 1.3.6.1.4.1.25506.2.40.2.3.2.1.12}

counters:
  - {counter: tx_bytes, oid: 1.3.6.1.4.1.25506.2.65.1.1.2.1.1.3, index: port.priority}
  - {counter: drops, oid: 1.3.6.1.4.1.25506.2.65.1.1.2.1.1.2, index: port.priority}
  - {counter: queue_bytes, oid: 1.3.6.1.4.1.25506.2.65.1.1.2.1.1.10, index: port.priority}
  - {counter: rx_power_nw, oid: 1.3.6.1.4.1.25506.2.70.1.1.1.12, unit: dbm, scale: 0.01}
  - {counter: tx_power_nw, oid: 1.3.6.1.4.1.25506.2.70.1.1.1.9, unit: dbm, scale: 0.01}
