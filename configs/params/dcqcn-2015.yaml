# Zhu et al., "Congestion Control for Large-Scale RDMA Deployments" (SIGCOMM 2015), for 40G. Its byte
# counter of 10 MB is more than the knob can hold.
version: 1
mlx5:
  rpg_ai_rate: 40
  rpg_time_reset: 55
  rate_reduce_monitor_period: 50
  dce_tcp_rtt: 55
  dce_tcp_g: 1020
  rpg_threshold: 5
  clamp_tgt_rate: 1
  min_time_between_cnps: 50
ecn:
  - {kmin: 5KB, kmax: 200KB, pmax: 1%}
