# What a fabric runs out of the box: mlx5's firmware defaults, and the curve of `nv set qos roce`
# (NVIDIA Cumulus Linux 5.13, "Quality of Service"). The twin uses these where nothing is given.
version: 1
ecn:
  - {kmin: 150KB, kmax: 1500KB, pmax: 100%}
