rule_files: [alerts.yaml]
evaluation_interval: 1s

tests:
  # It was launched at 6 s, and the scrape at 20 s finds a value that is 3 s old: the worst case.
  - name: A hung collective fires within 30 s, and a deep queue does not
    interval: 10s
    input_series:
      - series: rocm_gpu_oldest_pending_seconds{hostname="a", gpu_id="0"}
        values: 0 1 stale
      - series: rocm_gpu_oldest_pending_seconds{hostname="a", gpu_id="0", operation="k", collective="ncclAllReduce"}
        values: _ _ 11 21 stale
      - series: rocm_gpu_oldest_pending_seconds{hostname="a", gpu_id="1"}
        values: 60x4
      - series: rocm_gpu_oldest_pending_seconds{hostname="b", gpu_id="2", operation="gemm"}
        values: _ _ _ _ 12
    alert_rule_test:
      - {alertname: GpuHung, eval_time: 29s}
      - alertname: GpuHung
        eval_time: 31s
        exp_alerts:
          - exp_labels: {severity: critical, hostname: a, gpu_id: 0, operation: k, collective: ncclAllReduce}
            exp_annotations: {summary: GPU 0 of a is stuck in ncclAllReduce}
      - alertname: GpuHung
        eval_time: 41s
        exp_alerts:
          - exp_labels: {severity: critical, hostname: b, gpu_id: 2, operation: gemm}
            exp_annotations: {summary: GPU 2 of b is stuck in gemm}

  - name: The rank that the others wait for is named, and is not compared with another job's
    interval: 1m
    input_series:
      - series: rocm_collective_duration_seconds{job_id="7", hostname="a", rank="0"}
        values: "{{sum:0 count:0}}+{{sum:24 count:9 buckets:[9]}}x12"
      - series: rocm_collective_duration_seconds{job_id="7", hostname="a", rank="1"}
        values: "{{sum:0 count:0}}+{{sum:24 count:9 buckets:[9]}}x12"
      - series: rocm_collective_duration_seconds{job_id="7", hostname="b", rank="2"}
        values: "{{sum:0 count:0}}+{{sum:6 count:9 buckets:[9]}}x12"
      - series: rocm_collective_duration_seconds{job_id="8", hostname="b", rank="0"}
        values: "{{sum:0 count:0}}+{{sum:1 count:9 buckets:[9]}}x12"
      - series: rocm_collective_duration_seconds{job_id="8", hostname="b", rank="1"}
        values: "{{sum:0 count:0}}+{{sum:4 count:9 buckets:[9]}}x12"
    alert_rule_test:
      - {alertname: StragglerRank, eval_time: 5m}
      - alertname: StragglerRank
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, job_id: 7, hostname: b, rank: 2}
            exp_annotations: {summary: Job 7 waits for rank 2 on b 30% of the time}

  - name: A step that slows down by half fires, and one that slows down by a tenth does not
    interval: 1m
    input_series:
      - series: rocm_step_duration_seconds{hostname="a", step="step N"}
        values: >-
          {{sum:0 count:0}}+{{sum:60 count:60 buckets:[60]}}x59
          {{sum:3600 count:3600 buckets:[3600]}}+{{sum:60 count:40 buckets:[40]}}x12
      - series: rocm_step_duration_seconds{hostname="b", step="step N"}
        values: >-
          {{sum:0 count:0}}+{{sum:60 count:60 buckets:[60]}}x59
          {{sum:3600 count:3600 buckets:[3600]}}+{{sum:60 count:55 buckets:[55]}}x12
    alert_rule_test:
      - {alertname: StepSlower, eval_time: 65m}
      - alertname: StepSlower
        eval_time: 69m
        exp_alerts:
          - exp_labels: {severity: warning, hostname: a, step: step N}
            exp_annotations: {summary: step N on a takes 1.5 times as long as in the hour before}

  - name: Our own losses fire for five minutes, also the first of a cause
    interval: 1m
    input_series:
      - series: rocspan_lost_records_total{hostname="a", cause="ring full"}
        values: 0x12
      - series: rocspan_lost_records_total{hostname="a", cause="no ring free"}
        values: _ _ 5x10
      - series: rocspan_otlp_undelivered_total{hostname="a", signal="traces"}
        values: 0 0 9x10
      - series: up{job="rocspan", instance="a:9464"}
        values: 1 0 0 0 0 1x7
      - series: up{job="amd", instance="a:5000"}
        values: 0x12
    alert_rule_test:
      - {alertname: RocspanLosesRecords, eval_time: 1m}
      - alertname: RocspanLosesRecords
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, hostname: a, cause: no ring free}
            exp_annotations: {summary: "Records are missing from the metrics of a: no ring free"}
      - {alertname: RocspanLosesRecords, eval_time: 8m}
      - alertname: RocspanCannotDeliver
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, hostname: a, signal: traces}
            exp_annotations: {summary: Some traces of a have not reached their receiver}
      - {alertname: RocspanCannotDeliver, eval_time: 8m}
      - {alertname: RocspanAgentDown, eval_time: 2m}
      - alertname: RocspanAgentDown
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: warning, job: rocspan, instance: "a:9464"}
            exp_annotations: {summary: "The agent at a:9464 does not answer, so no hang would show there"}
