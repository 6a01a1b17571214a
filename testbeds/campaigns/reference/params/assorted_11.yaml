mlx5:
  dce_tcp_g: 900
  dce_tcp_rtt: 1
  rate_reduce_monitor_period: 1
  clamp_tgt_rate: 1
  rpg_min_rate: 1000
  rpg_time_reset: 1
  rpg_threshold: 3
  rpg_ai_rate: 200
  rpg_hai_rate: 1000
ecn:
  - {kmin: 100KB, kmax: 100KB, pmax: 100%}
