# What Prometheus scrapes. Leave out the agents that push with --otlp-metrics, or they count twice.
- labels: {job: rocspan}
  targets: [] # rocspan agent --prometheus 0.0.0.0:9464, as in [node1:9464, node2:9464]
- labels: {job: amd}
  targets: [] # AMD's device-metrics-exporter, as in [node1:5000, node2:5000]
