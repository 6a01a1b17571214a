mlx5:
  dce_tcp_g: 992
  dce_tcp_rtt: 1
  rate_reduce_monitor_period: 50
  clamp_tgt_rate: 1
  rpg_min_rate: 100
  rpg_time_reset: 50
  rpg_threshold: 3
  rpg_ai_rate: 5
  rpg_hai_rate: 1000
ecn: []
