# The dashboard and the alerts need native histograms: --enable-feature=native-histograms, or from
# Prometheus 3.8 on, `scrape_native_histograms: true` under `global`.
global:
  scrape_interval: 10s

rule_files: [alerts.yaml]

scrape_configs:
  - job_name: nodes
    # `pod` and `namespace` are the traced job's, not the agent's.
    honor_labels: true
    file_sd_configs:
      - files: [targets.yaml]

storage:
  tsdb:
    # Pushed values wait on the nodes through an outage.
    out_of_order_time_window: 1h
