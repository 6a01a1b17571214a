# Huawei: HUAWEI-XQoS-MIB and HUAWEI-ENTITY-EXTENT-MIB. They count no PFC frames or ECN marks, and
# tell of a PFC deadlock only by a trap.
version: 1
object_ids: [1.3.6.1.4.1.2011.2]

counters:
  # VLAN 0, and the queue counted from 1. Queue 9 is the sum of the others.
  - {counter: tx_bytes, oid: 1.3.6.1.4.1.2011.5.25.32.4.1.4.3.3.1.5, index: port.0.priority+1}
  - {counter: drops, oid: 1.3.6.1.4.1.2011.5.25.32.4.1.4.3.3.1.8, index: port.0.priority+1}
  # The MIB says 0.01 dBm. Some models are said to give microwatts: for those, `unit: watts, scale: 0.000001`.
  - {counter: rx_power_nw, oid: 1.3.6.1.4.1.2011.5.25.31.1.1.3.1.8, index: entity, unit: dbm, scale: 0.01}
  - {counter: tx_power_nw, oid: 1.3.6.1.4.1.2011.5.25.31.1.1.3.1.9, index: entity, unit: dbm, scale: 0.01}
