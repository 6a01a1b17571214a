# The built-in lab's traffic: two jobs that share every leaf, and so the links to the spines.
version: 1
jobs:
  - {name: llm, hosts: "gpu[001-004,009-012,017-020,025-028]", collective: all-reduce, size: 16MB, steps: 3, queue_pairs: 2}
  - {name: moe, hosts: "gpu[005-008,013-016,021-024,029-032]", collective: all-to-all, size: 24MB, steps: 3}
