# Has Prometheus scrape the DCGM exporter.
# Skipped without {{CLUSTER_OBSERVABILITY_ENABLED}}.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: dcgm-exporter
  namespace: monitoring
spec:
  namespaceSelector:
    matchNames: [kube-system]
  selector:
    matchLabels: {app: dcgm-exporter}
  podMetricsEndpoints:
    - {port: metrics, interval: 30s, honorLabels: true}
