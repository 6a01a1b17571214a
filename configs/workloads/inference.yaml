# weir topology generate rail-optimised --leaves 16 --hosts-per-leaf 4 --spines 4
# Each GPU sends its share of a request's cache, which grows with the prompt, to a decoding server.
version: 1
arrivals:
  - {hosts: "gpu[001-006]", to: "gpu[007-008]", load: 20%, duration: 20ms, sizes: {1MB: 10%, 20MB: 70%, 160MB: 100%}}
  # Requests and tokens.
  - {hosts: "gpu[001-008]", rails: [0], load: 1%, duration: 20ms, sizes: {1KB: 50%, 64KB: 100%}}
