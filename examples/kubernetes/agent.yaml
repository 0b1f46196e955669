# An agent on each node that has an AMD GPU. It pushes spans and metrics to a Collector. To scrape its
# pod's port 9464 instead, remove --otlp-metrics.
# Replace the image with your own that has rocspan in it, and the endpoint with your Collector's.
apiVersion: v1
kind: Namespace
metadata:
  name: rocspan
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: rocspan-agent
  namespace: rocspan
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: rocspan-agent
  template:
    metadata:
      labels:
        app.kubernetes.io/name: rocspan-agent
    spec:
      # It finds processes in /proc, and enters their IPC namespaces.
      hostPID: true
      automountServiceAccountToken: false
      nodeSelector:
        feature.node.kubernetes.io/amd-gpu: "true"
      tolerations:
        - key: amd.com/gpu
          operator: Exists
      containers:
        - name: agent
          image: registry.example/rocspan:latest
          command: [rocspan, agent]
          args: [--probe-dir=/var/lib/rocspan, "--prometheus=0.0.0.0:9464", --otlp, --otlp-metrics]
          env:
            - name: OTEL_EXPORTER_OTLP_ENDPOINT
              value: http://collector.monitoring:4318
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
          ports:
            - name: metrics
              containerPort: 9464
          livenessProbe:
            httpGet:
              path: /healthz
              port: metrics
          resources:
            requests:
              cpu: 200m
              memory: 128Mi
            limits:
              memory: 4Gi
          securityContext:
            runAsUser: 0
            capabilities:
              drop: [ALL]
              add: [SYS_ADMIN, SYS_PTRACE, IPC_OWNER, DAC_READ_SEARCH]
            # The default profile hides the namespaces of other containers.
            appArmorProfile:
              type: Unconfined
          volumeMounts:
            - name: probe
              mountPath: /var/lib/rocspan
            # Only the names of its folders are read, which are those of the pods.
            - name: pods
              mountPath: /var/log/pods
              readOnly: true
      volumes:
        - name: probe
          hostPath:
            path: /var/lib/rocspan
            type: DirectoryOrCreate
        - name: pods
          hostPath:
            path: /var/log/pods
