apiVersion: v1
kind: ResourceQuota
metadata:
  name: pods
  namespace: shop
spec:
  hard:
    pods: "{{MAX_PODS}}"
