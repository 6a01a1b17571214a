# Gangidi et al., "RDMA over Ethernet for Distributed Training at Meta Scale" (SIGCOMM 2024), on 200G spines.
version: 1
ecn:
  - {kmin: 5MB, kmax: 5MB, pmax: 100%}
