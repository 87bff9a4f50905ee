# Each namespace denies everything, and then allows what its pods need. Policies add up, so widen them with your own.
# Skipped without {{PLATFORM_ENABLED}}.
apiVersion: v1
kind: ConfigMap
metadata:
  name: amazon-vpc-cni
  namespace: kube-system
data:
  # Without this, EKS Auto Mode stores policies and enforces none.
  enable-network-policy-controller: "{{ENFORCE_NETWORK_POLICIES}}"
---
apiVersion: v1
kind: List
items:
  - &policy
    apiVersion: networking.k8s.io/v1
    kind: NetworkPolicy
    metadata: {name: default-deny, namespace: gco-system}
    spec:
      podSelector: {}
      policyTypes: [Ingress, Egress]
  - {<<: *policy, metadata: {name: default-deny, namespace: gco-jobs}}
  - {<<: *policy, metadata: {name: default-deny, namespace: gco-inference}}

  - &egress
    <<: *policy
    metadata: {name: allow-egress, namespace: gco-system}
    spec:
      podSelector: {}
      policyTypes: [Egress]
      egress:
        # Auto Mode answers DNS on the node, so there is no pod to select. S3 has public addresses.
        - ports: [{protocol: UDP, port: 53}, {protocol: TCP, port: 53}, {protocol: TCP, port: 443}]
        # The Pod Identity agent.
        - to: [ipBlock: {cidr: 169.254.170.23/32}]
          ports: [{protocol: TCP, port: 80}]
        # Aurora and Valkey.
        - to: [ipBlock: {cidr: "{{VPC_CIDR}}"}]
          ports: [{protocol: TCP, port: 5432}, {protocol: TCP, port: 6379, endPort: 6380}]
        - to: [podSelector: {}]
  - {<<: *egress, metadata: {name: allow-egress, namespace: gco-jobs}}
  - {<<: *egress, metadata: {name: allow-egress, namespace: gco-inference}}

  - <<: *policy
    metadata: {name: allow-services, namespace: gco-system}
    spec:
      podSelector: {}
      policyTypes: [Ingress, Egress]
      ingress:
        # The load balancer has addresses in the VPC, and no labels.
        - from: [ipBlock: {cidr: "{{VPC_CIDR}}"}]
          ports: [{protocol: TCP, port: 8080}]
      egress:
        - to:
            - namespaceSelector:
                matchExpressions: [{key: kubernetes.io/metadata.name, operator: In, values: [gco-inference, monitoring]}]

  - <<: *policy
    metadata: {name: allow-peers-and-operators, namespace: gco-jobs}
    spec:
      podSelector: {}
      policyTypes: [Ingress]
      ingress:
        - from:
            - podSelector: {}
            - namespaceSelector:
                matchExpressions:
                  - {key: kubernetes.io/metadata.name, operator: In, values: [monitoring, ray-system, slurm-operator]}

  - <<: *policy
    metadata: {name: allow-peers-and-proxy, namespace: gco-inference}
    spec:
      podSelector: {}
      policyTypes: [Ingress]
      ingress:
        - from:
            - podSelector: {}
            - namespaceSelector:
                matchExpressions: [{key: kubernetes.io/metadata.name, operator: In, values: [gco-system, monitoring]}]
