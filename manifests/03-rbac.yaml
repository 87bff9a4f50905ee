# What GCO's services may do. Each writes to one tenant namespace at most. Only the inference monitor reads Secrets.
# Skipped without {{PLATFORM_ENABLED}}.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gco-health-monitor
rules:
  - apiGroups: [""]
    resources: [nodes, pods, services, events]
    verbs: [get, list, watch]
  - apiGroups: [apps, batch]
    resources: [deployments, jobs]
    verbs: [get, list, watch]
  - apiGroups: [metrics.k8s.io]
    resources: [nodes, pods]
    verbs: [get, list]
  - apiGroups: [gateway.networking.k8s.io]
    resources: [gateways]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gco-health-monitor
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gco-health-monitor}
subjects:
  - {kind: ServiceAccount, name: gco-health-monitor-sa, namespace: gco-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gco-manifest-processor
rules:
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list]
  # To say where a job ran, and why its node went away.
  - apiGroups: [""]
    resources: [nodes, events]
    verbs: [get, list]
  - apiGroups: [karpenter.sh]
    resources: [nodeclaims]
    verbs: [get, list]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [get]
  - apiGroups: [metrics.k8s.io]
    resources: [nodes, pods]
    verbs: [get, list]
  - apiGroups: [kueue.x-k8s.io, ray.io, batch.volcano.sh, bus.volcano.sh, scheduling.volcano.sh]
    resources: ["*"]
    verbs: [get, list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gco-manifest-processor
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gco-manifest-processor}
subjects:
  - {kind: ServiceAccount, name: gco-manifest-processor-sa, namespace: gco-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: gco-manifest-processor
  namespace: gco-jobs
rules:
  - apiGroups: [""]
    resources: [pods, services, configmaps, persistentvolumeclaims]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [""]
    resources: [pods/log, events]
    verbs: [get, list, watch]
  - apiGroups: [apps, batch]
    resources: [deployments, statefulsets, daemonsets, jobs, cronjobs]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [trainer.kubeflow.org]
    resources: [trainjobs]
    verbs: [get, list, watch, create, update, patch, delete]
  # It reports these limits, and must not be able to raise them.
  - apiGroups: [""]
    resources: [resourcequotas, limitranges]
    verbs: [get, list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: gco-manifest-processor
  namespace: gco-jobs
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: gco-manifest-processor}
subjects:
  - {kind: ServiceAccount, name: gco-manifest-processor-sa, namespace: gco-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: gco-inference-monitor
  namespace: gco-inference
rules:
  - apiGroups: [""]
    resources: [services, configmaps]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [apps]
    resources: [deployments, statefulsets]
    verbs: [get, list, watch, create, update, patch, delete]
  # An endpoint counts as deleted only once all of these have gone.
  - apiGroups: ["", apps, discovery.k8s.io]
    resources: [pods, endpoints, replicasets, statefulsets/status, endpointslices]
    verbs: [get, list, watch]
  # It removes an endpoint's routes by name.
  - apiGroups: [networking.k8s.io, gateway.networking.k8s.io]
    resources: [ingresses, httproutes]
    verbs: [get, patch, delete]
  # Each endpoint's admin key.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, create, patch, delete]
  # It adds the policies that Mooncake needs, and cannot change ours.
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [get, list, create]
  - apiGroups: [autoscaling, keda.sh]
    resources: [horizontalpodautoscalers, scaledobjects]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, update, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: gco-inference-monitor
  namespace: gco-inference
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: gco-inference-monitor}
subjects:
  - {kind: ServiceAccount, name: gco-inference-monitor-sa, namespace: gco-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: gco-leader-election
  namespace: gco-system
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: gco-leader-election
  namespace: gco-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: gco-leader-election}
subjects:
  - {kind: ServiceAccount, name: gco-health-monitor-sa, namespace: gco-system}
  - {kind: ServiceAccount, name: gco-inference-monitor-sa, namespace: gco-system}
---
# The health monitor skips any duty whose Lease is missing, and never creates one. Its holder writes the spec.
apiVersion: v1
kind: List
items:
  - &lease
    apiVersion: coordination.k8s.io/v1
    kind: Lease
    metadata: {name: gco-health-monitor-alb-sync, namespace: gco-system}
  - {<<: *lease, metadata: {name: gco-health-monitor-webhooks, namespace: gco-system}}
