# Each account names the IAM role that trusts it.
# Skipped without {{PLATFORM_ENABLED}}.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: gco-service-account
  namespace: gco-jobs
  annotations:
    eks.amazonaws.com/role-arn: "{{SERVICE_ACCOUNT_ROLE_ARN}}"
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: gco-service-account
  namespace: gco-inference
  annotations:
    eks.amazonaws.com/role-arn: "{{SERVICE_ACCOUNT_ROLE_ARN}}"
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: gco-inference-monitor-sa
  namespace: gco-system
  annotations:
    eks.amazonaws.com/role-arn: "{{SERVICE_ACCOUNT_ROLE_ARN}}"
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: gco-health-monitor-sa
  namespace: gco-system
  annotations:
    eks.amazonaws.com/role-arn: "{{HEALTH_MONITOR_ROLE_ARN}}"
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: gco-manifest-processor-sa
  namespace: gco-system
  annotations:
    eks.amazonaws.com/role-arn: "{{MANIFEST_PROCESSOR_ROLE_ARN}}"
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: gco-inference-proxy-sa
  namespace: gco-system
  annotations:
    eks.amazonaws.com/role-arn: "{{INFERENCE_PROXY_ROLE_ARN}}"
