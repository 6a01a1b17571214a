version: 1
jobs:
  - {name: moe, hosts: "gpu[001-032]", collective: all-to-all, size: 16MB, steps: 3}
