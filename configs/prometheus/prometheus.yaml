# An example. Make the token with: weir tokens issue prometheus --role reader --out DIR
global:
  scrape_interval: 15s

rule_files: [rules.yaml]

scrape_configs:
  # Every port of the fabric. The rules know the server by this job's name.
  - job_name: weir
    scheme: https
    tls_config: {ca_file: weir-ca.pem}
    authorization: {credentials_file: prometheus.token}
    static_configs:
      - targets: ["weir.example.net:9740"]
    # For a large fabric, list the server once for each part instead: docs/scaling.md.

  # Optional: the health of the agents that were started with --listen.
  - job_name: weir-agents
    http_sd_configs:
      - url: https://weir.example.net:9740/api/v1/discovery
        tls_config: {ca_file: weir-ca.pem}
        # Prometheus 2.42 sends no scheme here unless `type` is given.
        authorization: {type: Bearer, credentials_file: prometheus.token}
    relabel_configs:
      - {source_labels: [__meta_weir_device], target_label: device}
      - {source_labels: [__meta_weir_site], target_label: site}
    # The server has their ports already, so keeping those would store each twice.
    metric_relabel_configs:
      - {source_labels: [__name__], regex: weir_agent_.*, action: keep}
