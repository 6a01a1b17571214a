mlx5:
  dce_tcp_g: 992
  dce_tcp_rtt: 1
  rate_reduce_monitor_period: 20
  clamp_tgt_rate: 1
  rpg_min_rate: 100
  rpg_time_reset: 1
  rpg_threshold: 1
  rpg_ai_rate: 200
  rpg_hai_rate: 50
ecn:
  - {kmin: 300KB, kmax: 300KB, pmax: 100%}
