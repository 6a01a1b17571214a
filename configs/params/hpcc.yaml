# The simulator of the HPCC paper (SIGCOMM 2019), scaled to 100G as it does.
version: 1
mlx5: {rpg_ai_rate: 20, rpg_hai_rate: 200, dce_tcp_g: 1020, rpg_min_rate: 1000}
ecn:
  - {kmin: 400KB, kmax: 1600KB, pmax: 20%}
