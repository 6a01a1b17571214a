# AMD Pensando. The firmware names the RDMA counters; the rest are from Linux's ionic/ionic_stats.c.
version: 1
drivers: [ionic]
devices: [ionic]

counters:
  - {counter: rdma_rx_bytes, from: hw_counters/rx_rdma_ucast_bytes}
  - {counter: rdma_tx_bytes, from: hw_counters/tx_rdma_ucast_bytes}
  - {counter: rdma_rx_packets, from: hw_counters/rx_rdma_ucast_pkts}
  - {counter: rdma_tx_packets, from: hw_counters/tx_rdma_ucast_pkts}
  - {counter: ce_received, from: hw_counters/rx_rdma_ecn_pkts}
  - {counter: cnp_sent, from: hw_counters/tx_rdma_cnp_pkts}
  - {counter: cnp_handled, from: hw_counters/rx_rdma_cnp_pkts}
  # So the firmware spells it.
  - {counter: out_of_sequence, from: hw_counters/resp_rx_outouf_seq}
  - {counter: sequence_naks, from: hw_counters/req_rx_pkt_seq_err}
  - {counter: ack_timeouts, from: hw_counters/tx_rdma_ack_timeout}
  - {counter: retransmitted_packets, from: hw_counters/tx_rdma_retx_pkts}
  - {counter: out_of_buffer, from: hw_counters/resp_rx_outof_buf}

statistics:
  - {counter: rx_bytes, from: octets_rx_all}
  - {counter: tx_bytes, from: octets_tx_total}
  - {counter: rx_packets, from: frames_rx_all}
  - {counter: tx_packets, from: frames_tx_all}
  - {counter: rx_crc_errors, from: frames_rx_bad_fcs}
  # It counts PFC frames for the whole port only.
  - {counter: rx_pause_frames, from: frames_rx_pripause}
  - {counter: tx_pause_frames, from: frames_tx_pripause}
  - {counter: rx_pause_ns, from: "rx_pripause_{priority}_1us_count", unit: us}
  - {counter: tx_pause_ns, from: "tx_pripause_{priority}_1us_count", unit: us}
