# Lets jobs reach the given ranges on any port.
# Skipped without {{JOB_EGRESS_ENABLED}}.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: allow-ranges
  namespace: gco-jobs
spec:
  podSelector: {}
  policyTypes: [Egress]
  egress:
    - to:
        {{VPC_ENDPOINT_CIDR_BLOCKS}}
