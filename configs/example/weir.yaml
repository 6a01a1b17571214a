# docs/configuration.md lists every key. Relative paths start from this file's folder.
version: 1
topology: fabric.yaml
state_dir: /var/lib/weir

groups:
  - match: {role: [leaf, spine]}
    driver: sonic-gnmi
    ca: /etc/weir/switches-ca.pem
    credentials: {username: monitor, password: {file: /etc/weir/monitor.secret}}

# The NICs of the machine that Weir runs on.
targets:
  - {name: gpu001, target: "host:"}

# For agents on other hosts, add the group {match: {kind: host}, driver: agent}, and this.
# serve:
#   listen: 0.0.0.0:9740
#   tls: {certificate: /etc/weir/server.pem, key: /etc/weir/server.key}
#   tokens: /etc/weir/tokens.yaml

# Without this, Weir only reads.
# write:
#   allow: [ecn, dcqcn]
#   credentials: {username: tuner, password: {env: WEIR_WRITE_PASSWORD}}
