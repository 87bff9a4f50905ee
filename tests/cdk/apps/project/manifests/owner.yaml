apiVersion: v1
kind: ConfigMap
metadata:
  name: owner
  namespace: "{{NAMESPACE}}"
data:
  account: "{{ACCOUNT}}"
