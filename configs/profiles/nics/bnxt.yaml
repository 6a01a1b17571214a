# Broadcom. Names are those of Linux's hw/bnxt_re/hw_counters.c and bnxt/bnxt_ethtool.c.
version: 1
drivers: [bnxt_en]
devices: [bnxt_re]

counters:
  - {counter: rdma_rx_bytes, from: hw_counters/rx_bytes}
  - {counter: rdma_tx_bytes, from: hw_counters/tx_bytes}
  - {counter: rdma_rx_packets, from: hw_counters/rx_pkts}
  - {counter: rdma_tx_packets, from: hw_counters/tx_pkts}
  - {counter: ce_received, from: hw_counters/rx_ecn_marked_pkts}
  - {counter: cnp_sent, from: hw_counters/tx_cnp_pkts}
  - {counter: cnp_handled, from: hw_counters/rx_cnp_pkts}
  - {counter: out_of_sequence, from: hw_counters/oos_drop_count}
  - {counter: sequence_naks, from: hw_counters/seq_err_naks_rcvd}
  - {counter: ack_timeouts, from: hw_counters/to_retransmits}
  # Broadcom's own driver uses mlx5's names. Its rp_cnp_ignored and rx_icrc_encapsulated are
  # always 0, and so are left out.
  - {counter: rdma_rx_bytes, from: counters/port_rcv_data, unit: words}
  - {counter: rdma_tx_bytes, from: counters/port_xmit_data, unit: words}
  - {counter: ce_received, from: hw_counters/np_ecn_marked_roce_packets}
  - {counter: cnp_sent, from: hw_counters/np_cnp_sent}
  - {counter: cnp_handled, from: hw_counters/rp_cnp_handled}
  - {counter: out_of_sequence, from: hw_counters/out_of_sequence}
  - {counter: sequence_naks, from: hw_counters/packet_seq_err}
  - {counter: ack_timeouts, from: hw_counters/local_ack_timeout_err}
  - {counter: retries_exceeded, from: hw_counters/max_retry_exceeded}
  - {counter: out_of_buffer, from: hw_counters/out_of_buffer}

statistics:
  - {counter: rx_bytes, from: rx_bytes}
  - {counter: tx_bytes, from: tx_bytes}
  - {counter: rx_packets, from: rx_total_frames}
  - {counter: tx_packets, from: tx_total_frames}
  - {counter: rx_drops, from: rx_stat_discard}
  - {counter: rx_crc_errors, from: rx_fcs_err_frames}
  - {counter: symbol_errors, from: rx_pcs_symbol_err}
  - {counter: fec_corrected_bits, from: rx_corrected_bits}
  - {counter: fec_corrected_codewords, from: rx_fec_corrected_blocks}
  - {counter: fec_uncorrectable_codewords, from: rx_fec_uncorrectable_blocks}
  - {counter: link_downs, from: link_down_events}
  - {counter: rx_link_pause_frames, from: rx_pause_frames}
  - {counter: tx_link_pause_frames, from: tx_pause_frames}
  - {counter: pause_storms, from: continuous_roce_pause_events}
  - {counter: rx_bytes, from: "rx_bytes_pri{priority}"}
  - {counter: tx_bytes, from: "tx_bytes_pri{priority}"}
  - {counter: rx_pause_frames, from: "rx_pfc_ena_frames_pri{priority}"}
  - {counter: tx_pause_frames, from: "tx_pfc_ena_frames_pri{priority}"}
  - {counter: rx_pause_ns, from: "pfc_pri{priority}_rx_duration_us", unit: us}
  - {counter: tx_pause_ns, from: "pfc_pri{priority}_tx_duration_us", unit: us}
