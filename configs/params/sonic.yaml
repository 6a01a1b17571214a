# What a fabric runs out of the box: mlx5's firmware defaults, and the curve of SONiC's default QoS
# template (sonic-buildimage, files/build_templates/qos_config.j2).
version: 1
ecn:
  - {kmin: 1MiB, kmax: 2MiB, pmax: 5%}
