# NVIDIA mlx5. Names and widths are those of the Linux drivers: drivers/infiniband/core/sysfs.c,
# hw/mlx5/counters.c and cong.c, and Documentation/networking/.../mlx5/counters.rst.
version: 1
drivers: [mlx5_core]
devices: [mlx5]

# Files under /sys/class/infiniband/<device>/ports/<n>/.
counters:
  # In 4-byte words, whatever the number of lanes. They leave out TCP and other functions' traffic.
  - {counter: rdma_rx_bytes, from: counters/port_rcv_data, unit: words}
  - {counter: rdma_tx_bytes, from: counters/port_xmit_data, unit: words}
  - {counter: rdma_rx_packets, from: counters/port_rcv_packets}
  - {counter: rdma_tx_packets, from: counters/port_xmit_packets}
  # InfiniBand's narrow counters stop at their highest value.
  - {counter: rx_errors, from: counters/port_rcv_errors, bits: 16, saturates: true}
  - {counter: drops, from: counters/port_xmit_discards, bits: 16, saturates: true}
  - {counter: link_downs, from: counters/link_downed, bits: 8, saturates: true}
  - {counter: buffer_overruns, from: counters/excessive_buffer_overrun_errors, bits: 4, saturates: true}
  # These four exist only where the firmware allows congestion queries.
  - {counter: ce_received, from: hw_counters/np_ecn_marked_roce_packets}
  - {counter: cnp_sent, from: hw_counters/np_cnp_sent}
  - {counter: cnp_handled, from: hw_counters/rp_cnp_handled}
  - {counter: cnp_ignored, from: hw_counters/rp_cnp_ignored}
  - {counter: icrc_errors, from: hw_counters/rx_icrc_encapsulated}
  # The driver widens these to 64 bits without accumulating, so they wrap.
  - {counter: out_of_sequence, from: hw_counters/out_of_sequence, bits: 32}
  - {counter: sequence_naks, from: hw_counters/packet_seq_err, bits: 32}
  - {counter: ack_timeouts, from: hw_counters/local_ack_timeout_err, bits: 32}
  - {counter: retries_exceeded, from: hw_counters/req_transport_retries_exceeded, bits: 32}
  - {counter: out_of_buffer, from: hw_counters/out_of_buffer, bits: 32}
  - {counter: rx_read_requests, from: hw_counters/rx_read_requests, bits: 32}
  - {counter: rx_write_requests, from: hw_counters/rx_write_requests, bits: 32}

# `ethtool -S`. Its plain rx_bytes and tx_bytes are counted in software, without RDMA.
statistics:
  - {counter: rx_bytes, from: rx_bytes_phy}
  - {counter: tx_bytes, from: tx_bytes_phy}
  - {counter: rx_packets, from: rx_packets_phy}
  - {counter: tx_packets, from: tx_packets_phy}
  - {counter: rx_drops, from: rx_discards_phy}
  - {counter: drops, from: tx_discards_phy}
  - {counter: rx_crc_errors, from: rx_crc_errors_phy}
  - {counter: symbol_errors, from: rx_pcs_symbol_err_phy}
  - {counter: fec_corrected_bits, from: rx_corrected_bits_phy}
  - {counter: link_downs, from: link_down_events_phy}
  - {counter: rx_link_pause_frames, from: rx_global_pause}
  - {counter: tx_link_pause_frames, from: tx_global_pause}
  - {counter: pause_storms, from: tx_pause_storm_warning_events}
  - {counter: pcie_stalls, from: [outbound_pci_stalled_rd_events, outbound_pci_stalled_wr_events]}
  - {counter: pcie_drops, from: outbound_pci_buffer_overflow}
  - {counter: rx_bytes, from: "rx_prio{priority}_bytes"}
  - {counter: tx_bytes, from: "tx_prio{priority}_bytes"}
  - {counter: rx_drops, from: "rx_prio{priority}_discards"}
  # These exist only for priorities with PFC on.
  - {counter: rx_pause_frames, from: "rx_prio{priority}_pause"}
  - {counter: tx_pause_frames, from: "tx_prio{priority}_pause"}
  - {counter: rx_pause_ns, from: "rx_prio{priority}_pause_duration", unit: us}
  - {counter: tx_pause_ns, from: "tx_prio{priority}_pause_duration", unit: us}

# ofed: under /sys/class/net/<interface>/ecn/. debugfs: under /sys/kernel/debug/mlx5/<pci>/cc_params/.
knobs:
  dce_tcp_g: {ofed: roce_rp/dce_tcp_g, debugfs: rp_dce_tcp_g}
  dce_tcp_rtt: {ofed: roce_rp/dce_tcp_rtt, debugfs: rp_dce_tcp_rtt}
  initial_alpha_value: {ofed: roce_rp/initial_alpha_value, debugfs: rp_initial_alpha_value}
  rate_to_set_on_first_cnp: {ofed: roce_rp/rate_to_set_on_first_cnp, debugfs: rp_rate_to_set_on_first_cnp}
  rpg_gd: {ofed: roce_rp/rpg_gd, debugfs: rp_gd}
  rpg_min_dec_fac: {ofed: roce_rp/rpg_min_dec_fac, debugfs: rp_min_dec_fac}
  rpg_min_rate: {ofed: roce_rp/rpg_min_rate, debugfs: rp_min_rate}
  rate_reduce_monitor_period: {ofed: roce_rp/rate_reduce_monitor_period, debugfs: rp_rate_reduce_monitor_period}
  clamp_tgt_rate: {ofed: roce_rp/clamp_tgt_rate, debugfs: rp_clamp_tgt_rate}
  clamp_tgt_rate_after_time_inc: {ofed: roce_rp/clamp_tgt_rate_after_time_inc, debugfs: rp_clamp_tgt_rate_ati}
  rpg_time_reset: {ofed: roce_rp/rpg_time_reset, debugfs: rp_time_reset}
  rpg_byte_reset: {ofed: roce_rp/rpg_byte_reset, debugfs: rp_byte_reset}
  rpg_threshold: {ofed: roce_rp/rpg_threshold, debugfs: rp_threshold}
  rpg_ai_rate: {ofed: roce_rp/rpg_ai_rate, debugfs: rp_ai_rate}
  rpg_hai_rate: {ofed: roce_rp/rpg_hai_rate, debugfs: rp_hai_rate}
  rpg_max_rate: {ofed: roce_rp/rpg_max_rate, debugfs: rp_max_rate}
  min_time_between_cnps: {ofed: roce_np/min_time_between_cnps, debugfs: np_min_time_between_cnps}
  cnp_dscp: {ofed: roce_np/cnp_dscp, debugfs: np_cnp_dscp}
  # Writing the priority also clears the mode, which no undo could restore. So while the mode is
  # set, the priority is left alone.
  cnp_802p_prio: {ofed: roce_np/cnp_802p_prio, debugfs: np_cnp_prio, locked_by: np_cnp_prio_mode}

# The lowest and highest value with published results on NVIDIA NICs. `weir tune` searches these by
# default, and `weir plan` holds to them whatever `write.bounds` leaves open. Each range is for one
# setting: their corners have not run together. The curve is that of links within a site.
tested:
  rpg_time_reset: {range: [55, 7000], source: "Zhu et al., SIGCOMM 2015 (55); HPE's PTX10008 scale-across tests (7000)"}
  rate_reduce_monitor_period: {range: [4, 50], source: "NVIDIA's default (4); Zhu et al., SIGCOMM 2015 (50)"}
  dce_tcp_rtt: {range: [1, 55], source: "NVIDIA's default (1); Zhu et al., SIGCOMM 2015 (55)"}
  min_time_between_cnps: {range: [4, 50], source: "NVIDIA's default (4); Zhu et al., SIGCOMM 2015 (50)"}
  rpg_ai_rate: {range: [1, 50], source: "one laboratory's report of mlx5 against a marking rate limiter (second hand)"}
  rpg_hai_rate: {range: [10, 500], source: "one laboratory's report of mlx5 against a marking rate limiter (second hand)"}
  dce_tcp_g: {range: [1019, 1020], source: "NVIDIA's default (1019); Zhu et al., SIGCOMM 2015 (1020)"}
  rpg_min_dec_fac: {range: [50, 95], source: "NVIDIA's default (50); HPE's PTX10008 scale-across tests (95)"}
  rpg_threshold: {range: [1, 5], source: "NVIDIA's default (1); Zhu et al., SIGCOMM 2015 (5)"}
  clamp_tgt_rate: {range: [0, 1], source: "NVIDIA's default (0); HPE's PTX10008 scale-across tests (1)"}
  rpg_min_rate: {range: [1, 1000], source: "NVIDIA's default (1); the experiments of Li et al., SIGCOMM 2019 (1000, known only from their simulator)"}
  initial_alpha_value: {range: [1023, 1023], source: "NVIDIA's default"}
  rpg_gd: {range: [11, 11], source: "NVIDIA's default"}
  clamp_tgt_rate_after_time_inc: {range: [1, 1], source: "NVIDIA's default"}
  rate_to_set_on_first_cnp: {range: [0, 0], source: "NVIDIA's default"}
  rpg_byte_reset: {range: [32767, 32767], source: "NVIDIA's default"}
  rpg_max_rate: {range: [0, 0], source: "NVIDIA's default"}
  kmin: {range: [5KB, 5MB], source: "Zhu et al., SIGCOMM 2015 (5KB); Gangidi et al., SIGCOMM 2024 (5MB)"}
  kmax: {range: [200KB, 5MB], source: "Zhu et al., SIGCOMM 2015 (200KB); Gangidi et al., SIGCOMM 2024 (5MB)"}
  pmax: {range: [1%, 100%], source: "Zhu et al., SIGCOMM 2015 (1%); NVIDIA's default for Cumulus Linux (100%)"}
