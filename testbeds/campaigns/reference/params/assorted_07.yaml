mlx5:
  dce_tcp_g: 992
  dce_tcp_rtt: 2
  rate_reduce_monitor_period: 2
  clamp_tgt_rate: 0
  rpg_min_rate: 200
  rpg_time_reset: 50
  rpg_threshold: 3
  rpg_ai_rate: 5
  rpg_hai_rate: 1000
ecn:
  - {kmin: 50KB, kmax: 50KB, pmax: 100%}
