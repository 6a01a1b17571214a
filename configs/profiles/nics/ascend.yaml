# Huawei Ascend, from `hccn_tool -i CHIP -stat -g`. Names are those of hccn_tool/tool.c in hicann/driver.
version: 1

statistics:
  - {counter: rx_bytes, from: mac_rx_total_oct_num}
  - {counter: tx_bytes, from: mac_tx_total_oct_num}
  - {counter: rx_packets, from: mac_rx_total_pkt_num}
  - {counter: tx_packets, from: mac_tx_total_pkt_num}
  - {counter: rx_errors, from: mac_rx_bad_pkt_num}
  - {counter: tx_errors, from: mac_tx_bad_pkt_num}
  - {counter: rx_crc_errors, from: mac_rx_fcs_err_pkt_num}
  - {counter: rx_link_pause_frames, from: mac_rx_mac_pause_num}
  - {counter: tx_link_pause_frames, from: mac_tx_mac_pause_num}
  - {counter: rx_pause_frames, from: "mac_rx_pfc_pri{priority}_pkt_num"}
  - {counter: tx_pause_frames, from: "mac_tx_pfc_pri{priority}_pkt_num"}
  # The tool prints 64 bits. Yet in the captures of Ascend/mind-cluster the RoCE engine's packets
  # are 4 x 2^32 short of the MAC's, so its counters wrap.
  - {counter: rdma_rx_packets, from: roce_rx_all_pkt_num, bits: 32}
  - {counter: rdma_tx_packets, from: roce_tx_all_pkt_num, bits: 32}
  - {counter: cnp_sent, from: roce_tx_cnp_pkt_num, bits: 32}
  - {counter: cnp_handled, from: roce_rx_cnp_pkt_num, bits: 32}
  - {counter: out_of_sequence, from: roce_out_of_order_num, bits: 32}
  - {counter: retransmitted_packets, from: roce_new_pkt_rty_num, bits: 32}
