# Grafana's dashboard of OpenCost's figures.
# Skipped without {{COST_MONITORING_ENABLED}}.
apiVersion: v1
kind: ConfigMap
metadata:
  name: gco-dashboard-cost
  namespace: monitoring
  labels: {grafana_dashboard: "1"}
data:
  gco-cost.json: |
    {
      "uid": "gco-cost", "title": "Cost", "tags": ["gco"], "schemaVersion": 39, "time": {"from": "now-7d", "to": "now"},
      "panels": [
        {"id": 1, "type": "timeseries", "title": "Nodes, an hour", "gridPos": {"x": 0, "y": 0, "w": 12, "h": 8},
         "datasource": {"type": "prometheus", "uid": "prometheus"}, "fieldConfig": {"defaults": {"unit": "currencyUSD"}, "overrides": []},
         "targets": [
           {"refId": "A", "legendFormat": "{{instance_type}}", "expr": "sum by (instance_type) (max by (node, instance_type) (node_total_hourly_cost))"}]},
        {"id": 2, "type": "timeseries", "title": "GPUs, an hour", "gridPos": {"x": 12, "y": 0, "w": 12, "h": 8},
         "datasource": {"type": "prometheus", "uid": "prometheus"}, "fieldConfig": {"defaults": {"unit": "currencyUSD"}, "overrides": []},
         "targets": [
           {"refId": "A", "legendFormat": "{{namespace}}", "expr": "sum by (namespace) (max by (namespace, pod, container, node) (container_gpu_allocation) * on (node) group_left max by (node) (node_gpu_hourly_cost))"}]},
        {"id": 3, "type": "timeseries", "title": "CPUs, an hour", "gridPos": {"x": 0, "y": 8, "w": 12, "h": 8},
         "datasource": {"type": "prometheus", "uid": "prometheus"}, "fieldConfig": {"defaults": {"unit": "currencyUSD"}, "overrides": []},
         "targets": [
           {"refId": "A", "legendFormat": "{{namespace}}", "expr": "sum by (namespace) (max by (namespace, pod, container, node) (container_cpu_allocation) * on (node) group_left max by (node) (node_cpu_hourly_cost))"}]},
        {"id": 4, "type": "timeseries", "title": "Memory, an hour", "gridPos": {"x": 12, "y": 8, "w": 12, "h": 8},
         "datasource": {"type": "prometheus", "uid": "prometheus"}, "fieldConfig": {"defaults": {"unit": "currencyUSD"}, "overrides": []},
         "targets": [
           {"refId": "A", "legendFormat": "{{namespace}}", "expr": "sum by (namespace) (max by (namespace, pod, container, node) (container_memory_allocation_bytes) / 2^30 * on (node) group_left max by (node) (node_ram_hourly_cost))"}]}
      ]
    }
