# weir topology export two-sites-fabric.yaml
version: 1
jobs:
  - {name: across, hosts: "a[1-4],b[1-4]", collective: all-reduce, size: 256MiB, queue_pairs: 16, steps: 2}
