# Alerts on Weir's own health. None is about a port or a single device, so that nothing pages twice.
groups:
  - name: weir
    rules:
      - alert: WeirDown
        expr: up{job="weir"} == 0 or absent(up{job="weir"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Prometheus cannot scrape Weir, so the fabric may be unwatched.
          action: See the job `weir` on Prometheus's page of targets, then the server's log.

      # By kind, since hosts outnumber switches and would hide the loss of them all.
      - alert: WeirMostDevicesUnread
        expr: |
          min by (job, instance) (
            avg by (job, instance, kind) (
              weir_device_up * on (job, instance, device) group_left (kind) weir_device_info
            )
          ) < 0.5
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Weir cannot read most switches, or most hosts.
          action: Suspect the management network, credentials or certificates. /api/v1/status says why.

      # A device that does not answer skips polls too, and is left out.
      - alert: WeirFallingBehind
        expr: |
          sum by (job, instance) (rate(weir_device_skipped_polls_total[5m]) and weir_device_up == 1)
            > 0.1 * sum by (job, instance) (rate(weir_device_polls_total[5m]))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Weir skips more than one poll for every ten that it makes.
          action: Find the slow devices by weir_device_poll_duration_seconds, or lengthen `interval`.

      - alert: WeirHistoryFailing
        expr: |
          weir_history_failing == 1 or rate(weir_history_dropped_readings_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Weir is losing history.
          action: Check the space and speed of the disk under `state_dir`. /api/v1/status has any error.

      - alert: WeirReloadFailed
        expr: weir_config_reload_failed == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Weir refused its new configuration and still runs the old one. A restart may fail.
          action: Mend what the server's log names, and reload.

      - alert: WeirPagesNotDelivered
        expr: weir_receiver_oldest_message_age_seconds > 120
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: Weir's messages are not reaching the receiver {{ $labels.receiver }}.
          action: /api/v1/status has its last error, and `weir alarms list` what you have not heard.

      - alert: WeirNotInspecting
        expr: weir_inspection_late_seconds > 60
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Weir's inspections have stopped, so no alarm opens or closes.
          action: See the server's log and the disk under `state_dir`, and restart it.

      - alert: WeirAlarmsUnsaved
        expr: weir_alarms_unsaved == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Weir still pages, but cannot save its alarms, and a restart would forget them.
          action: Check the space on the disk under `state_dir`. /api/v1/status has the error.

      - alert: WeirPeerOutOfReach
        expr: weir_peer_up == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Weir cannot reach the server of site {{ $labels.peer }}, so a fault there may page twice.
          action: /api/v1/status says why. A freeze does not reach that site meanwhile.

      - alert: WeirNoWorkers
        expr: weir_workers == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Weir has lost its workers, and polls every switch by itself.
          action: See the server's log for NATS, and the workers' own.
