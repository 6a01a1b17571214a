# weir topology generate three-tier --rails 8 --pods 16 --leaves 32 --hosts-per-leaf 32 --spines 32 --cores 512 --buffer 64MiB
version: 1
jobs:
  - name: llm
    hosts: gpu[0001-2048]
    parallelism: {tensor: 8, pipeline: 16, data: 128}
    pipeline_size: 100MB
    collective: all-reduce
    size: 1GiB
    queue_pairs: 2
    compute: 500ms
