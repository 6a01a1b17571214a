version: 1
devices:
  - {name: spine01, kind: switch, role: spine, site: a, buffer: 8MiB}
  - {name: "leaf[01-02]", kind: switch, role: leaf, site: a, buffer: 8MiB}
  - {name: "gpu[001-002]", kind: host, site: a, nics: {eth0: {rail: 0}}}
links:
  - {a: "leaf01:Ethernet0", b: "gpu001:eth0", speed: 100Gbps, length: 3m}
  - {a: "leaf02:Ethernet0", b: "gpu002:eth0", speed: 100Gbps, length: 3m}
  - {a: "leaf01:Ethernet8", b: "spine01:Ethernet0", speed: 100Gbps, length: 30m}
  - {a: "leaf02:Ethernet8", b: "spine01:Ethernet8", speed: 100Gbps, length: 30m}
