# What Paraleon+ calls the default, for 100G.
version: 1
ecn:
  - {kmin: 400KB, kmax: 1600KB, pmax: 20%}
