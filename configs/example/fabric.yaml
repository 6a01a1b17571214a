version: 1
devices:
  - {name: spine01, kind: switch, role: spine, address: "{name}.mgmt.example.net", buffer: 64MiB}
  - {name: "leaf[01-02]", kind: switch, role: leaf, address: "{name}.mgmt.example.net", buffer: 64MiB}
  - {name: "gpu[001-004]", kind: host}
links:
  - {a: "leaf01:Ethernet0", b: "gpu001:eth0", speed: 400G, length: 3m}
  - {a: "leaf01:Ethernet8", b: "gpu002:eth0", speed: 400G, length: 3m}
  - {a: "leaf02:Ethernet0", b: "gpu003:eth0", speed: 400G, length: 3m}
  - {a: "leaf02:Ethernet8", b: "gpu004:eth0", speed: 400G, length: 3m}
  - {a: "leaf01:Ethernet256", b: "spine01:Ethernet0", speed: 800G, length: 30m}
  - {a: "leaf02:Ethernet256", b: "spine01:Ethernet8", speed: 800G, length: 30m}
