# Junos: JUNIPER-COS-MIB, JUNIPER-IF-MIB and JUNIPER-DOM-MIB. They have no ECN marks. Queue depths
# are left out, since a platform that lacks them reports 0.
version: 1
object_ids: [1.3.6.1.4.1.2636.1.1.1]

counters:
  - {counter: tx_pause_frames, oid: 1.3.6.1.4.1.2636.3.15.11.1.3, index: port.priority}
  - {counter: rx_pause_frames, oid: 1.3.6.1.4.1.2636.3.15.11.1.4, index: port.priority}
  - {counter: tx_bytes, oid: 1.3.6.1.4.1.2636.3.15.4.1.9, index: port.priority}
  - {counter: drops, oid: 1.3.6.1.4.1.2636.3.15.4.1.53, index: port.priority}
  - {counter: drops, oid: 1.3.6.1.4.1.2636.3.15.4.1.11, plus: [1.3.6.1.4.1.2636.3.15.4.1.13], index: port.priority}
  - {counter: rx_crc_errors, oid: 1.3.6.1.4.1.2636.3.3.1.1.32}
  - {counter: rx_power_nw, oid: 1.3.6.1.4.1.2636.3.60.1.2.1.1.6, index: port.lane, unit: dbm, scale: 0.01}
  - {counter: rx_power_nw, oid: 1.3.6.1.4.1.2636.3.60.1.1.1.1.5, unit: dbm, scale: 0.01}
  - {counter: tx_power_nw, oid: 1.3.6.1.4.1.2636.3.60.1.1.1.1.7, unit: dbm, scale: 0.01}
