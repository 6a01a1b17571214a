# Huawei HiSilicon. Names are those of Linux's hw/hns/hns_roce_main.c and hisilicon/hns3.
# ecn_doorbell and the xoff_time counters are left out: their meaning and unit are not documented.
version: 1
drivers: [hns3]
devices: [hns]

counters:
  - {counter: rdma_rx_packets, from: hw_counters/rx_rc_pkt}
  - {counter: rdma_tx_packets, from: hw_counters/tx_rc_pkt}
  - {counter: cnp_sent, from: hw_counters/tx_cnp_pkt}
  - {counter: cnp_handled, from: hw_counters/rx_cnp_pkt}

statistics:
  - {counter: rx_bytes, from: mac_rx_total_oct_num}
  - {counter: tx_bytes, from: mac_tx_total_oct_num}
  - {counter: rx_packets, from: mac_rx_total_pkt_num}
  - {counter: tx_packets, from: mac_tx_total_pkt_num}
  - {counter: rx_crc_errors, from: mac_rx_fcs_err_pkt_num}
  - {counter: rx_pause_frames, from: "mac_rx_pfc_pri{priority}_pkt_num"}
  - {counter: tx_pause_frames, from: "mac_tx_pfc_pri{priority}_pkt_num"}
