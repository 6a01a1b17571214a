# Switches that stream OpenConfig over gNMI. Paths are those of github.com/openconfig/public, and for
# PFC, which it lacks, the vendors' own. docs/drivers.md names their sources.
version: 1

# The first must work. Each of the others is used if the switch has it.
subscriptions:
  - {path: /interfaces/interface/state}
  - {path: /interfaces/interface/ethernet}
  - {path: /qos/interfaces}
  - {path: /lldp/interfaces, every: 30s}
  - {path: /qos/queues, every: 30s, optional: true}
  # Junos
  - {path: /state/interfaces/interface/counters/errors, optional: true}

# Numbers for queues that have none in their name, and no `queue-id`: such as {AF3: 3, NC1: 7}.
queues: {}

# Paths leave out the interface's key, and have any other in brackets. A queue goes by its number.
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

  # Arista and Cumulus Linux
  - {counter: wred_drops, from: "qos/interfaces/interface/output/queues/queue[{priority}]/state/wred-dropped-pkts"}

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
  - {counter: rx_pause_ns, from: "qos/interfaces/interface/switch-priority[{priority}]/state/in-pause-duration", unit: us}
  - {counter: tx_pause_ns, from: "qos/interfaces/interface/switch-priority[{priority}]/state/out-pause-duration", unit: us}
  - {counter: rx_drops, from: "qos/interfaces/interface/switch-priority[{priority}]/state/counters/in-discards"}
  - {counter: queue_bytes, from: "qos/interfaces/interface/output/queues/queue[{priority}]/state/instant-queue-len"}
  - counter: drops
    from:
      - "qos/interfaces/interface/output/queues/queue[{priority}]/state/no-buffer-uc-dropped-pkts"
      - "qos/interfaces/interface/output/queues/queue[{priority}]/state/wred-dropped-pkts"
  - {counter: drops, from: "qos/interfaces/interface/output/queues/queue[{priority}]/state/no-buffer-uc-dropped-pkts"}

  # Junos. It counts marks for the whole port.
  - {counter: rx_pause_frames, from: "interfaces/interface/ethernet/state/counters/jnx-pfc-statistics[{priority}]/in-mac-pause-frames"}
  - {counter: tx_pause_frames, from: "interfaces/interface/ethernet/state/counters/jnx-pfc-statistics[{priority}]/out-mac-pause-frames"}
  - {counter: ecn_marked_packets, from: state/interfaces/interface/counters/errors/out-ecn-ce-marked-pkts}

  # Dell Enterprise SONiC
  - {counter: rx_pause_frames, from: "qos/interfaces/interface/pfc/pfc-priorities/pfc-priority[{priority}]/state/statistics/pause-frames-rx"}
  - {counter: tx_pause_frames, from: "qos/interfaces/interface/pfc/pfc-priorities/pfc-priority[{priority}]/state/statistics/pause-frames-tx"}
