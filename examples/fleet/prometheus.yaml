global:
  scrape_interval: 10s

storage:
  tsdb:
    # Requests overtake each other in the Collector, and wait on the nodes through an outage.
    out_of_order_time_window: 1h

# To scrape `rocspan run --prometheus 0.0.0.0:9464`, or AMD's device-metrics-exporter:
# scrape_configs:
#   - job_name: gpus
#     honor_labels: true
#     static_configs:
#       - targets: [node1:9464, node1:5000]
