jobs: [{name: a, hosts: "gpu[001-002]", collective: all-reduce, size: 4MB}]
