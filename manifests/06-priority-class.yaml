# Lets GCO's services displace jobs when nodes are short.
# Skipped without {{PLATFORM_ENABLED}}.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: gco-platform-critical
value: 1000000
