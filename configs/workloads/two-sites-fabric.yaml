version: 1
devices:
  - {name: leaf-a, kind: switch, role: leaf, site: a, buffer: 256MiB}
  - {name: leaf-b, kind: switch, role: leaf, site: b, buffer: 256MiB}
  - {name: "a[1-4]", kind: host, site: a}
  - {name: "b[1-4]", kind: host, site: b}
links:
  - {a: "leaf-a:Ethernet64", b: "leaf-b:Ethernet64", speed: 400G, length: 80km}
  - {a: "leaf-a:Ethernet0", b: "a1:eth0", speed: 400G, length: 3m}
  - {a: "leaf-a:Ethernet8", b: "a2:eth0", speed: 400G, length: 3m}
  - {a: "leaf-a:Ethernet16", b: "a3:eth0", speed: 400G, length: 3m}
  - {a: "leaf-a:Ethernet24", b: "a4:eth0", speed: 400G, length: 3m}
  - {a: "leaf-b:Ethernet0", b: "b1:eth0", speed: 200G, length: 3m}
  - {a: "leaf-b:Ethernet8", b: "b2:eth0", speed: 200G, length: 3m}
  - {a: "leaf-b:Ethernet16", b: "b3:eth0", speed: 200G, length: 3m}
  - {a: "leaf-b:Ethernet24", b: "b4:eth0", speed: 200G, length: 3m}
