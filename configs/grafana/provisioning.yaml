# Copy this to Grafana's provisioning/dashboards/weir.yaml, and dashboards/*.json to `path`.
apiVersion: 1
providers:
  - name: weir
    type: file
    folder: Weir
    updateIntervalSeconds: 30
    allowUiUpdates: false
    options:
      path: /var/lib/grafana/dashboards/weir
