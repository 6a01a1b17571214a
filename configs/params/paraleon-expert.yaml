# What Paraleon+ calls the expert's setting.
version: 1
mlx5: {rpg_ai_rate: 50, rpg_hai_rate: 150, rate_reduce_monitor_period: 80, min_time_between_cnps: 96}
ecn:
  - {kmin: 1600KB, kmax: 6400KB, pmax: 20%}
