# A back end for rocspan: docker compose up, then
#   rocspan agent --otlp http://localhost:4318 --otlp-metrics http://localhost:4318
# or list the agents to scrape in targets.yaml,
# and open http://localhost:3000. Nothing here asks for a password, so the ports are for this
# machine only. OTLP_ADDRESS=0.0.0.0 lets the nodes of a trusted network send.
name: rocspan

services:
  collector:
    image: otel/opentelemetry-collector:0.141.0
    command: [--config=/etc/collector.yaml]
    volumes:
      - ./collector.yaml:/etc/collector.yaml:ro
    ports:
      - ${OTLP_ADDRESS:-127.0.0.1}:4317:4317
      - ${OTLP_ADDRESS:-127.0.0.1}:4318:4318
    depends_on: [tempo, prometheus]

  tempo:
    image: grafana/tempo:3.0.2
    command: [-config.file=/etc/tempo.yaml]
    volumes:
      - ./tempo.yaml:/etc/tempo.yaml:ro
      - tempo:/var/tempo

  prometheus:
    image: prom/prometheus:v3.5.0
    command:
      - --config.file=/etc/prometheus.yaml
      - --storage.tsdb.path=/prometheus
      - --web.enable-otlp-receiver
      - --enable-feature=exemplar-storage,native-histograms
    volumes:
      - ./prometheus.yaml:/etc/prometheus.yaml:ro
      - ./alerts.yaml:/etc/alerts.yaml:ro
      - ./targets.yaml:/etc/targets.yaml:ro
      - prometheus:/prometheus

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      # An exemplar opens its trace in Explore, which viewers may not use.
      GF_AUTH_ANONYMOUS_ORG_ROLE: Editor
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/dashboards/rocspan.json
    volumes:
      - ./grafana/datasources.yaml:/etc/grafana/provisioning/datasources/rocspan.yaml:ro
      - ./grafana/dashboards.yaml:/etc/grafana/provisioning/dashboards/rocspan.yaml:ro
      - ./grafana/rocspan.json:/etc/dashboards/rocspan.json:ro
    ports:
      - 127.0.0.1:3000:3000
    depends_on: [tempo, prometheus]

volumes:
  tempo:
  prometheus:
