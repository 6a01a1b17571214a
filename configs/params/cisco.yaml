# Cisco's blueprint for AI fabrics, known to us at second hand.
version: 1
ecn:
  - {kmin: 150KB, kmax: 3000KB, pmax: 7%}
