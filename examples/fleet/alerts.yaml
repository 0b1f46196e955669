# Test these with: promtool test rules alerts_test.yaml
groups:
  # It fires 12 s after the launch, plus up to 3 s in rocspan, a scrape or push, and an evaluation.
  - name: rocspan-hangs
    interval: 1s
    rules:
      - alert: GpuHung
        # `operation` is set once one operation has been the oldest for 10 s. Raise the threshold
        # if ranks wait longer for each other on purpose, as while one saves a checkpoint.
        expr: rocm_gpu_oldest_pending_seconds{operation!=""} >= 12
        labels:
          severity: critical
        annotations:
          summary: >-
            GPU {{ $labels.gpu_id }} of {{ $labels.hostname }} is stuck in
            {{ or $labels.collective $labels.operation }}

  - name: rocspan
    interval: 30s
    rules:
      # Ranks wait inside collectives, so the one that the others wait for spends least time there.
      - alert: StragglerRank
        expr: |
          quantile by (uid, namespace, job_id) (0.5,
            sum by (uid, namespace, job_id, hostname, rank) (
              histogram_sum(rate(rocm_collective_duration_seconds{job_id!="", rank!=""}[5m]))))
          - on (uid, namespace, job_id) group_right ()
            sum by (uid, namespace, job_id, hostname, rank) (
              histogram_sum(rate(rocm_collective_duration_seconds{job_id!="", rank!=""}[5m])))
          > 0.1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            Job {{ $labels.job_id }} waits for rank {{ $labels.rank }} on {{ $labels.hostname }}
            {{ $value | humanizePercentage }} of the time

      - alert: StepSlower
        expr: |
          histogram_avg(rate(rocm_step_duration_seconds[5m]))
          / histogram_avg(rate(rocm_step_duration_seconds[1h] offset 5m))
          > 1.2
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.step }} on {{ $labels.hostname }} takes {{ $value | printf "%.1f" }} times
            as long as in the hour before

  - name: rocspan-losses
    interval: 10s
    rules:
      # `increase` would miss the first losses of a cause, with which its series begins.
      - alert: RocspanLosesRecords
        expr: |
          rocspan_lost_records_total > 0
          unless rocspan_lost_records_total == last_over_time(rocspan_lost_records_total[5m] offset 5m)
        labels:
          severity: warning
        annotations:
          summary: "Records are missing from the metrics of {{ $labels.hostname }}: {{ $labels.cause }}"

      - alert: RocspanCannotDeliver
        expr: increase(rocspan_otlp_undelivered_total[5m]) > 0
        labels:
          severity: warning
        annotations:
          summary: Some {{ $labels.signal }} of {{ $labels.hostname }} have not reached their receiver

      - alert: RocspanAgentDown
        expr: up{job="rocspan"} == 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: The agent at {{ $labels.instance }} does not answer, so no hang would show there
