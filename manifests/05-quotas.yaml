# Limits on gco-jobs as a whole, and on each container in it.
# Skipped without {{PLATFORM_ENABLED}}.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: gco-jobs-quota
  namespace: gco-jobs
spec:
  hard:
    requests.cpu: "{{QUOTA_MAX_CPU}}"
    requests.memory: "{{QUOTA_MAX_MEMORY}}"
    requests.nvidia.com/gpu: "{{QUOTA_MAX_GPU}}"
    pods: "{{QUOTA_MAX_PODS}}"
---
apiVersion: v1
kind: LimitRange
metadata:
  name: gco-jobs-limits
  namespace: gco-jobs
spec:
  limits:
    - type: Container
      default: {cpu: "1", memory: 4Gi}
      defaultRequest: {cpu: 100m, memory: 256Mi}
      max: {cpu: "{{LIMIT_MAX_CPU}}", memory: "{{LIMIT_MAX_MEMORY}}"}
---
# A LimitRange's maximum is also its default, so a GPU entry there would give GPUs to every container.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: gco-jobs-gpu-limit
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  validations:
    - message: "a container in gco-jobs may have at most {{LIMIT_MAX_GPU}} GPUs"
      expression: >-
        (object.spec.containers + object.spec.?initContainers.orValue([])).all(container,
        !quantity(dyn(container).?resources.?limits[?'nvidia.com/gpu'].orValue('0'))
        .isGreaterThan(quantity('{{LIMIT_MAX_GPU}}')))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: gco-jobs-gpu-limit
spec:
  policyName: gco-jobs-gpu-limit
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: gco-jobs}
