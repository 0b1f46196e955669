# Two pods of eight ranks each, which send spans and metrics to a Collector.
# Replace the image with your own that has rocspan in it, and the endpoint with your Collector's.
apiVersion: v1
kind: Service
metadata:
  name: train
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    batch.kubernetes.io/job-name: train
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  backoffLimit: 0
  template:
    spec:
      subdomain: train
      restartPolicy: Never
      # Longer than rocspan keeps trying the Collector after the program has ended.
      terminationGracePeriodSeconds: 150
      containers:
        - name: train
          image: registry.example/train:latest
          command: [rocspan, run, --otlp, --otlp-metrics, --]
          args:
            - torchrun
            - --nnodes=2
            - --nproc-per-node=8
            - --node-rank=$(JOB_COMPLETION_INDEX)
            - --master-addr=train-0.train
            - train.py
          env:
            - name: OTEL_EXPORTER_OTLP_ENDPOINT
              value: http://collector.monitoring:4318
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
            - name: JOB_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.labels['batch.kubernetes.io/job-name']
          resources:
            limits:
              amd.com/gpu: 8
          volumeMounts:
            - name: shm
              mountPath: /dev/shm
      volumes:
        # RCCL needs more shared memory than a container gets.
        - name: shm
          emptyDir:
            medium: Memory
