# SimAI's configuration, for 400G.
version: 1
mlx5: {rpg_ai_rate: 50, rpg_hai_rate: 100, rpg_time_reset: 900, rpg_min_rate: 100}
ecn:
  - {kmin: 800KB, kmax: 3200KB, pmax: 20%}
