# Switches that stream OpenConfig over gNMI. Paths are those of github.com/openconfig/public, and for
# PFC, which it lacks, of aristanetworks/yang and Cumulus Linux's "gNMI Streaming".
version: 1

# The first must work. Each of the others is used if the switch has it.
subscriptions:
  - {path: /interfaces/interface/state}
  - {path: /interfaces/interface/ethernet}
  - {path: /qos/interfaces}
  - {path: /lldp/interfaces, every: 30s}

# Paths leave out the interface's key, and have any other in brackets.
counters:
  - {counter: rx_bytes, from: interfaces/interface/state/counters/in-octets}
  - {counter: tx_bytes, from: interfaces/interface/state/counters/out-octets}
  - {counter: rx_packets, from: interfaces/interface/state/counters/in-pkts}
  - {counter: tx_packets, from: interfaces/interface/state/counters/out-pkts}
  - counter: rx_packets
    from:
      - interfaces/interface/state/counters/in-unicast-pkts
      - interfaces/interface/state/counters/in-multicast-pkts
      - interfaces/interface/state/counters/in-broadcast-pkts
  - counter: tx_packets
    from:
      - interfaces/interface/state/counters/out-unicast-pkts
      - interfaces/interface/state/counters/out-multicast-pkts
      - interfaces/interface/state/counters/out-broadcast-pkts
  - {counter: rx_drops, from: interfaces/interface/state/counters/in-discards}
  - {counter: drops, from: interfaces/interface/state/counters/out-discards}
  - {counter: rx_errors, from: interfaces/interface/state/counters/in-errors}
  - {counter: tx_errors, from: interfaces/interface/state/counters/out-errors}
  - {counter: rx_crc_errors, from: interfaces/interface/state/counters/in-fcs-errors}
  - {counter: rx_crc_errors, from: interfaces/interface/ethernet/state/counters/in-crc-errors}
  # It counts every change of state.
  - {counter: link_downs, from: interfaces/interface/state/counters/carrier-transitions, unit: halves}
  - {counter: rx_link_pause_frames, from: interfaces/interface/ethernet/state/counters/in-mac-pause-frames}
  - {counter: tx_link_pause_frames, from: interfaces/interface/ethernet/state/counters/out-mac-pause-frames}

  - {counter: tx_bytes, from: "qos/interfaces/interface/output/queues/queue[{priority}]/state/transmit-octets"}
  - {counter: tx_packets, from: "qos/interfaces/interface/output/queues/queue[{priority}]/state/transmit-pkts"}
  - {counter: drops, from: "qos/interfaces/interface/output/queues/queue[{priority}]/state/dropped-pkts"}
  - {counter: peak_queue_bytes, from: "qos/interfaces/interface/output/queues/queue[{priority}]/state/max-queue-len"}
  - {counter: ecn_marked_packets, from: "qos/interfaces/interface/output/queues/queue[{priority}]/state/ecn-marked-pkts"}

  # Arista
  - {counter: rx_pause_frames, from: "interfaces/interface/ethernet/pfc/priorities/priority[{priority}]/state/in-frames"}
  - {counter: tx_pause_frames, from: "interfaces/interface/ethernet/pfc/priorities/priority[{priority}]/state/out-frames"}
  - {counter: rx_pause_ns, from: "interfaces/interface/ethernet/pfc/priorities/priority[{priority}]/state/pfc-on-total-rx-time"}
  - {counter: watchdog_storms, from: "interfaces/interface/ethernet/pfc/watchdog/tx-queues/tx-queue[{priority}]/state/stuck-count"}
  - {counter: watchdog_restores, from: "interfaces/interface/ethernet/pfc/watchdog/tx-queues/tx-queue[{priority}]/state/recovery-count"}

  # Cumulus Linux, from 5.14 and before it
  - {counter: rx_pause_frames, from: "qos/interfaces/interface/state/switch-priority[{priority}]/counters/in-pause-pkts"}
  - {counter: tx_pause_frames, from: "qos/interfaces/interface/state/switch-priority[{priority}]/counters/out-pause-pkts"}
  - {counter: rx_pause_frames, from: "qos/interfaces/interface/switch-priority[{priority}]/state/counters/in-pause-pkts"}
  - {counter: tx_pause_frames, from: "qos/interfaces/interface/switch-priority[{priority}]/state/counters/out-pause-pkts"}
