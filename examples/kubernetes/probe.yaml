# Gives the dormant probe to each new container that asks for an AMD GPU, in the namespaces that
# have the label rocspan=enabled. They must allow hostPath volumes.
# In Kubernetes 1.34, the API server needs --feature-gates=MutatingAdmissionPolicy=true and
# --runtime-config=admissionregistration.k8s.io/v1beta1=true.
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata:
  name: rocspan-probe
spec:
  # A pod that cannot get the probe still runs.
  failurePolicy: Ignore
  reinvocationPolicy: Never
  matchConstraints:
    namespaceSelector:
      matchLabels:
        rocspan: enabled
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [pods]
  matchConditions:
    - name: has-gpu
      expression: >-
        object.spec.containers.exists(c, has(c.resources.limits) && "amd.com/gpu" in c.resources.limits)
  mutations:
    # The file /etc/ld.so.preload leaves an image's own LD_PRELOAD as it is.
    - patchType: ApplyConfiguration
      applyConfiguration:
        expression: >-
          Object{spec: Object.spec{
            volumes: [
              Object.spec.volumes{name: "rocspan", hostPath: Object.spec.volumes.hostPath{
                path: "/var/lib/rocspan", type: "DirectoryOrCreate"}},
              Object.spec.volumes{name: "rocspan-preload", hostPath: Object.spec.volumes.hostPath{
                path: "/var/lib/rocspan/ld.so.preload", type: "FileOrCreate"}}],
            containers: object.spec.containers
              .filter(c, has(c.resources.limits) && "amd.com/gpu" in c.resources.limits)
              .map(c, Object.spec.containers{
                name: c.name,
                env: [Object.spec.containers.env{name: "HSA_TOOLS_ROCPROFILER_V1_TOOLS", value: "1"}],
                volumeMounts: [
                  Object.spec.containers.volumeMounts{
                    name: "rocspan", mountPath: "/var/lib/rocspan", readOnly: true},
                  Object.spec.containers.volumeMounts{
                    name: "rocspan-preload", mountPath: "/etc/ld.so.preload", readOnly: true}]})}}
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: rocspan-probe
spec:
  policyName: rocspan-probe
