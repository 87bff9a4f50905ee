# Node pools for EKS Auto Mode. A node goes only once it is empty, so that no long job is moved.
# Changing a pool's labels or taints marks its nodes as drifted; a budget of 0 keeps them from being drained for it.
# Skipped without {{PLATFORM_ENABLED}}.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: gpu-x86-pool
spec:
  template:
    metadata:
      labels: {workload-type: gpu}
    spec:
      nodeClassRef: {group: eks.amazonaws.com, kind: NodeClass, name: default}
      requirements:
        - {key: eks.amazonaws.com/instance-family, operator: In, values: [g4dn, g5, g6, g6e, g6f, gr6, gr6f, g7, g7e]}
        - {key: kubernetes.io/arch, operator: In, values: [amd64]}
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand, spot]}
      taints:
        - {key: nvidia.com/gpu, value: "true", effect: NoSchedule}
  limits: {cpu: "1000", memory: 4000Gi}
  disruption: {consolidationPolicy: WhenEmpty, consolidateAfter: 30s, budgets: [nodes: 10%]}
---
# Keeps an empty node for longer, since a model is slow to load.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: gpu-inference-pool
spec:
  template:
    metadata:
      labels: {workload-type: inference}
    spec:
      nodeClassRef: {group: eks.amazonaws.com, kind: NodeClass, name: default}
      requirements:
        - {key: eks.amazonaws.com/instance-family, operator: In, values: [g4dn, g5, g6, g6e, g6f, gr6, gr6f, g7, g7e]}
        - {key: kubernetes.io/arch, operator: In, values: [amd64]}
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand, spot]}
      taints:
        - {key: nvidia.com/gpu, value: "true", effect: NoSchedule}
  limits: {cpu: "500", memory: 2000Gi}
  disruption: {consolidationPolicy: WhenEmpty, consolidateAfter: 5m, budgets: [nodes: 10%]}
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: gpu-arm-pool
spec:
  template:
    metadata:
      labels: {workload-type: gpu}
    spec:
      nodeClassRef: {group: eks.amazonaws.com, kind: NodeClass, name: default}
      requirements:
        - {key: eks.amazonaws.com/instance-family, operator: In, values: [g5g]}
        - {key: kubernetes.io/arch, operator: In, values: [arm64]}
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand, spot]}
      taints:
        - {key: nvidia.com/gpu, value: "true", effect: NoSchedule}
  limits: {cpu: "500", memory: 2000Gi}
  disruption: {consolidationPolicy: WhenEmpty, consolidateAfter: 30s, budgets: [nodes: 10%]}
---
# p6e-gb200 has Arm processors, so this pool and the next allow both architectures.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: gpu-efa-pool
spec:
  template:
    metadata:
      labels: {workload-type: gpu-efa, efa: "true"}
    spec:
      nodeClassRef: {group: eks.amazonaws.com, kind: NodeClass, name: default}
      requirements:
        - {key: eks.amazonaws.com/instance-family, operator: In, values: [p4d, p4de, p5, p5e, p5en, p6-b200, p6-b300, p6e-gb200]}
        - {key: kubernetes.io/arch, operator: In, values: [amd64, arm64]}
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand, spot]}
      taints:
        - {key: nvidia.com/gpu, value: "true", effect: NoSchedule}
        - {key: vpc.amazonaws.com/efa, value: "true", effect: NoSchedule}
  limits: {cpu: "2000", memory: 8000Gi}
  disruption:
    consolidationPolicy: WhenEmpty
    consolidateAfter: 300s
    budgets: [nodes: 10%, {nodes: "0", reasons: [Drifted]}]
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: mooncake-efa-pool
spec:
  template:
    metadata:
      labels: {workload-type: mooncake-efa, efa: "true", mooncake-efa: "true"}
    spec:
      nodeClassRef: {group: eks.amazonaws.com, kind: NodeClass, name: default}
      requirements:
        - {key: eks.amazonaws.com/instance-family, operator: In, values: [p5, p5e, p5en, p6-b200, p6-b300, p6e-gb200]}
        - {key: kubernetes.io/arch, operator: In, values: [amd64, arm64]}
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand, spot]}
      taints:
        - {key: nvidia.com/gpu, value: "true", effect: NoSchedule}
        - {key: vpc.amazonaws.com/efa, value: "true", effect: NoSchedule}
  limits: {cpu: "2000", memory: 8000Gi}
  disruption:
    consolidationPolicy: WhenEmpty
    consolidateAfter: 300s
    budgets: [nodes: 10%, {nodes: "0", reasons: [Drifted]}]
---
# It has no EFA taint, which GCO's Neuron inference pods do not tolerate.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: neuron-pool
spec:
  template:
    metadata:
      labels: {workload-type: neuron, accelerator: neuron}
    spec:
      nodeClassRef: {group: eks.amazonaws.com, kind: NodeClass, name: default}
      requirements:
        - {key: eks.amazonaws.com/instance-family, operator: In, values: [trn1, trn1n, trn2, inf1, inf2]}
        - {key: kubernetes.io/arch, operator: In, values: [amd64]}
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand, spot]}
      taints:
        - {key: aws.amazon.com/neuron, value: "true", effect: NoSchedule}
  limits: {cpu: "2000", memory: 8000Gi}
  disruption:
    consolidationPolicy: WhenEmpty
    consolidateAfter: 300s
    budgets: [nodes: 10%, {nodes: "0", reasons: [Drifted]}]
---
# These categories have no GPUs. Asking for a GPU count of 0 would match nothing, as they lack that label.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: cpu-general-pool
spec:
  template:
    metadata:
      labels: {workload-type: cpu}
    spec:
      nodeClassRef: {group: eks.amazonaws.com, kind: NodeClass, name: default}
      requirements:
        - {key: eks.amazonaws.com/instance-category, operator: In, values: [c, m, r]}
        - {key: kubernetes.io/arch, operator: In, values: [amd64, arm64]}
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand, spot]}
  limits: {cpu: "2000", memory: 8000Gi}
  disruption: {consolidationPolicy: WhenEmpty, consolidateAfter: 30s, budgets: [nodes: 20%]}
