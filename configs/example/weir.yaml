# docs/reference/configuration.md lists every key. Relative paths start from this file's folder.
version: 1
topology: fabric.yaml
state_dir: /var/lib/weir

groups:
  - match: {role: [leaf, spine]}
    driver: sonic-gnmi
    ca: /etc/weir/switches-ca.pem
    # A write through gNMI saves the whole configuration, and is refused without this.
    # save_config: true
    credentials: {username: monitor, password: {file: /etc/weir/monitor.secret}}

# The NICs of the machine that Weir runs on.
targets:
  - {name: gpu001, target: "host:"}

# For agents on other hosts, add the group {match: {kind: host}, driver: agent}, and this.
# serve:
#   listen: 0.0.0.0:9740
#   tls: {certificate: /etc/weir/server.pem, key: /etc/weir/server.key}
#   tokens: /etc/weir/tokens.yaml

# Without this, alarms are listed and nobody is paged. `weir alarms test` tries each receiver.
# alarms:
#   receivers:
#     - {name: oncall, kind: pagerduty, key: {file: /etc/weir/pagerduty.key}}
#     - {name: chat, kind: slack, url: {env: WEIR_SLACK_URL}}
#     - {name: alertmanager, kind: alertmanager, url: "http://127.0.0.1:9093"}
#   routes:
#     - {match: {severity: critical}, to: oncall}
#     - {to: chat}
#   heartbeat: {to: alertmanager}
#   maintenance:
#     - {name: firmware, cron: "0 2 * * SUN", time_zone: Europe/Berlin, for: 2h}
#
# schedules:
#   - {name: weekly, cron: "0 8 * * MON", time_zone: Europe/Berlin, to: chat}

# The server makes plans for the traffic that it sees. With `auto` and `write`, it also tries them.
# tuning: {mode: advise}
# So it does for flows that collide, and for senders that stall a long link. Both need sFlow, or this.
# workload: jobs.yaml
# balance: {mode: advise}
# brake: {mode: advise}

# Findings then name the jobs that they hit, and faulty nodes can be drained.
# jobs: {slurm: {}}
# repair: {storm: advise, nic_link: advise, fabric_link: advise}

# `weir worker` then shares the polling and the searches.
# workers: {nats: "tls://nats.example.net:4222", secret: {file: /etc/weir/nats.creds}}

# Where each site has a server.
# sites:
#   own: a
#   peers: [{site: b, url: "https://weir-b.example.net:9740", token: {file: /etc/weir/b.token}}]

# Without this, Weir only reads.
# write:
#   allow: [ecn, dcqcn]
#   credentials: {username: tuner, password: {env: WEIR_WRITE_PASSWORD}}
