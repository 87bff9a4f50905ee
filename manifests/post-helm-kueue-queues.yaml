# Kueue's default queue, as large as the namespace's quota.
# Skipped without {{KUEUE_ENABLED}}.
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata:
  name: gco-default-flavor
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: gco-cluster-queue
spec:
  queueingStrategy: BestEffortFIFO
  namespaceSelector:
    matchLabels: {kubernetes.io/metadata.name: gco-jobs}
  resourceGroups:
    - coveredResources: [cpu, memory, nvidia.com/gpu]
      flavors:
        - name: gco-default-flavor
          resources:
            - {name: cpu, nominalQuota: "{{QUOTA_MAX_CPU}}"}
            - {name: memory, nominalQuota: "{{QUOTA_MAX_MEMORY}}"}
            - {name: nvidia.com/gpu, nominalQuota: "{{QUOTA_MAX_GPU}}"}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata:
  name: gco-default
  namespace: gco-jobs
spec:
  clusterQueue: gco-cluster-queue
