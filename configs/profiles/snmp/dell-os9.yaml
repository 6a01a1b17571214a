# Dell OS9: DELL-NETWORKING-FPSTATS-MIB, of which we have no capture. It numbers priorities from 1 to 8.
version: 1
object_ids: [1.3.6.1.4.1.6027.1]

counters:
  - {counter: tx_pause_frames, oid: 1.3.6.1.4.1.6027.3.27.1.11.1.2, index: port.priority+1}
  - {counter: rx_pause_frames, oid: 1.3.6.1.4.1.6027.3.27.1.11.1.3, index: port.priority+1}
