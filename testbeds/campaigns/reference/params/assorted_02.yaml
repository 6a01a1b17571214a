mlx5:
  dce_tcp_g: 900
  dce_tcp_rtt: 1
  rate_reduce_monitor_period: 4
  clamp_tgt_rate: 0
  rpg_min_rate: 200
  rpg_time_reset: 50
  rpg_threshold: 3
  rpg_ai_rate: 5
  rpg_hai_rate: 50
ecn:
  - {kmin: 300KB, kmax: 300KB, pmax: 100%}
