mlx5:
  dce_tcp_g: 900
  dce_tcp_rtt: 1
  rate_reduce_monitor_period: 20
  clamp_tgt_rate: 0
  rpg_min_rate: 1000
  rpg_time_reset: 20
  rpg_threshold: 3
  rpg_ai_rate: 200
  rpg_hai_rate: 1000
ecn:
  - {kmin: 10KB, kmax: 10KB, pmax: 100%}
