# The namespaces of users' jobs and inference endpoints.
# Skipped without {{PLATFORM_ENABLED}}.
apiVersion: v1
kind: Namespace
metadata:
  name: gco-jobs
---
apiVersion: v1
kind: Namespace
metadata:
  name: gco-inference
