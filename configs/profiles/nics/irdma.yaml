# Intel E810. Names are those of Linux's hw/irdma/verbs.c and ice/ice_ethtool.c.
version: 1
drivers: [ice, i40e, idpf]
devices: [irdma]

counters:
  - {counter: rdma_rx_bytes, from: [hw_counters/ip4InOctets, hw_counters/ip6InOctets]}
  - {counter: rdma_tx_bytes, from: [hw_counters/ip4OutOctets, hw_counters/ip6OutOctets]}
  - {counter: ce_received, from: hw_counters/RxECNMrkd}
  - {counter: cnp_sent, from: hw_counters/cnpSent}
  - {counter: cnp_handled, from: hw_counters/cnpHandled}
  - {counter: cnp_ignored, from: hw_counters/cnpIgnored}

# Names that end in .nic are the physical port's. It does not count time paused.
statistics:
  - {counter: rx_bytes, from: rx_bytes.nic}
  - {counter: tx_bytes, from: tx_bytes.nic}
  - {counter: rx_packets, from: [rx_unicast.nic, rx_multicast.nic, rx_broadcast.nic]}
  - {counter: tx_packets, from: [tx_unicast.nic, tx_multicast.nic, tx_broadcast.nic]}
  - {counter: rx_drops, from: rx_dropped.nic}
  - {counter: rx_crc_errors, from: rx_crc_errors.nic}
  - {counter: rx_link_pause_frames, from: [link_xoff_rx.nic, link_xon_rx.nic]}
  - {counter: tx_link_pause_frames, from: [link_xoff_tx.nic, link_xon_tx.nic]}
  # Other vendors count resumes among their pause frames, so these do too.
  - {counter: rx_pause_frames, from: ["rx_priority_{priority}_xoff.nic", "rx_priority_{priority}_xon.nic"]}
  - {counter: tx_pause_frames, from: ["tx_priority_{priority}_xoff.nic", "tx_priority_{priority}_xon.nic"]}
