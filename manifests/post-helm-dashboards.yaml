# Grafana's dashboards of the GPUs, the queues and GCO's services.
# Skipped without {{CLUSTER_OBSERVABILITY_ENABLED}}.
apiVersion: v1
kind: ConfigMap
metadata:
  name: gco-dashboard-gpus
  namespace: monitoring
  labels: {grafana_dashboard: "1"}
data:
  gco-gpus.json: |
    {
      "uid": "gco-gpus", "title": "GPUs", "tags": ["gco"], "schemaVersion": 39, "time": {"from": "now-6h", "to": "now"},
      "panels": [
        {"id": 1, "type": "timeseries", "title": "Busy", "gridPos": {"x": 0, "y": 0, "w": 12, "h": 8},
         "datasource": {"type": "prometheus", "uid": "prometheus"}, "fieldConfig": {"defaults": {"unit": "percent"}, "overrides": []},
         "targets": [
           {"refId": "A", "legendFormat": "{{instance}} GPU {{gpu}}", "expr": "max by (instance, gpu) (DCGM_FI_DEV_GPU_UTIL)"}]},
        {"id": 2, "type": "timeseries", "title": "Memory in use", "gridPos": {"x": 12, "y": 0, "w": 12, "h": 8},
         "datasource": {"type": "prometheus", "uid": "prometheus"}, "fieldConfig": {"defaults": {"unit": "percentunit"}, "overrides": []},
         "targets": [
           {"refId": "A", "legendFormat": "{{instance}} GPU {{gpu}}", "expr": "max by (instance, gpu) (DCGM_FI_DEV_FB_USED / (DCGM_FI_DEV_FB_USED + DCGM_FI_DEV_FB_FREE))"}]},
        {"id": 3, "type": "timeseries", "title": "Temperature", "gridPos": {"x": 0, "y": 8, "w": 12, "h": 8},
         "datasource": {"type": "prometheus", "uid": "prometheus"}, "fieldConfig": {"defaults": {"unit": "celsius"}, "overrides": []},
         "targets": [
           {"refId": "A", "legendFormat": "{{instance}} GPU {{gpu}}", "expr": "max by (instance, gpu) (DCGM_FI_DEV_GPU_TEMP)"}]},
        {"id": 4, "type": "timeseries", "title": "Power", "gridPos": {"x": 12, "y": 8, "w": 12, "h": 8},
         "datasource": {"type": "prometheus", "uid": "prometheus"}, "fieldConfig": {"defaults": {"unit": "watt"}, "overrides": []},
         "targets": [
           {"refId": "A", "legendFormat": "{{instance}} GPU {{gpu}}", "expr": "max by (instance, gpu) (DCGM_FI_DEV_POWER_USAGE)"}]},
        {"id": 5, "type": "timeseries", "title": "Requested and present", "gridPos": {"x": 0, "y": 16, "w": 12, "h": 8},
         "datasource": {"type": "prometheus", "uid": "prometheus"}, "fieldConfig": {"defaults": {"unit": "none"}, "overrides": []},
         "targets": [
           {"refId": "A", "legendFormat": "requested", "expr": "sum(kube_pod_container_resource_requests{resource=\"nvidia_com_gpu\"} * on (namespace, pod) group_left max by (namespace, pod) (kube_pod_status_phase{phase=~\"Pending|Running\"}))"},
           {"refId": "B", "legendFormat": "present", "expr": "sum(kube_node_status_allocatable{resource=\"nvidia_com_gpu\"})"}]},
        {"id": 6, "type": "timeseries", "title": "Last XID error", "gridPos": {"x": 12, "y": 16, "w": 12, "h": 8},
         "datasource": {"type": "prometheus", "uid": "prometheus"}, "fieldConfig": {"defaults": {"unit": "none"}, "overrides": []},
         "targets": [
           {"refId": "A", "legendFormat": "{{instance}} GPU {{gpu}}", "expr": "max by (instance, gpu) (DCGM_FI_DEV_XID_ERRORS) > 0"}]}
      ]
    }
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: gco-dashboard-queues
  namespace: monitoring
  labels: {grafana_dashboard: "1"}
data:
  gco-queues.json: |
    {
      "uid": "gco-queues", "title": "Jobs and queues", "tags": ["gco"], "schemaVersion": 39, "time": {"from": "now-6h", "to": "now"},
      "panels": [
        {"id": 1, "type": "timeseries", "title": "Pending pods", "gridPos": {"x": 0, "y": 0, "w": 12, "h": 8},
         "datasource": {"type": "prometheus", "uid": "prometheus"}, "fieldConfig": {"defaults": {"unit": "none"}, "overrides": []},
         "targets": [
           {"refId": "A", "legendFormat": "{{namespace}}", "expr": "sum by (namespace) (kube_pod_status_phase{phase=\"Pending\"})"}]},
        {"id": 2, "type": "timeseries", "title": "Quota of gco-jobs in use", "gridPos": {"x": 12, "y": 0, "w": 12, "h": 8},
         "datasource": {"type": "prometheus", "uid": "prometheus"}, "fieldConfig": {"defaults": {"unit": "percentunit"}, "overrides": []},
         "targets": [
           {"refId": "A", "legendFormat": "{{resource}}", "expr": "max by (resource) (kube_resourcequota{namespace=\"gco-jobs\", type=\"used\"}) / max by (resource) (kube_resourcequota{namespace=\"gco-jobs\", type=\"hard\"})"}]},
        {"id": 3, "type": "timeseries", "title": "Kueue workloads", "gridPos": {"x": 0, "y": 8, "w": 12, "h": 8},
         "datasource": {"type": "prometheus", "uid": "prometheus"}, "fieldConfig": {"defaults": {"unit": "none"}, "overrides": []},
         "targets": [
           {"refId": "A", "legendFormat": "{{cluster_queue}} waiting", "expr": "sum by (cluster_queue) (kueue_pending_workloads)"},
           {"refId": "B", "legendFormat": "{{cluster_queue}} admitted", "expr": "sum by (cluster_queue) (kueue_admitted_active_workloads)"}]},
        {"id": 4, "type": "timeseries", "title": "Jobs that Volcano cannot place", "gridPos": {"x": 12, "y": 8, "w": 12, "h": 8},
         "datasource": {"type": "prometheus", "uid": "prometheus"}, "fieldConfig": {"defaults": {"unit": "none"}, "overrides": []},
         "targets": [
           {"refId": "A", "legendFormat": "jobs", "expr": "max(volcano_unschedule_job_count)"}]},
        {"id": 5, "type": "timeseries", "title": "What KEDA's scalers read", "gridPos": {"x": 0, "y": 16, "w": 12, "h": 8},
         "datasource": {"type": "prometheus", "uid": "prometheus"}, "fieldConfig": {"defaults": {"unit": "none"}, "overrides": []},
         "targets": [
           {"refId": "A", "legendFormat": "{{scaledObject}} {{metric}}", "expr": "max by (scaledObject, metric) (keda_scaler_metrics_value)"}]},
        {"id": 6, "type": "timeseries", "title": "Pods of Jobs", "gridPos": {"x": 12, "y": 16, "w": 12, "h": 8},
         "datasource": {"type": "prometheus", "uid": "prometheus"}, "fieldConfig": {"defaults": {"unit": "none"}, "overrides": []},
         "targets": [
           {"refId": "A", "legendFormat": "{{namespace}} running", "expr": "sum by (namespace) (kube_job_status_active)"},
           {"refId": "B", "legendFormat": "{{namespace}} failed", "expr": "sum by (namespace) (kube_job_status_failed)"}]}
      ]
    }
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: gco-dashboard-services
  namespace: monitoring
  labels: {grafana_dashboard: "1"}
data:
  gco-services.json: |
    {
      "uid": "gco-services", "title": "GCO services", "tags": ["gco"], "schemaVersion": 39, "time": {"from": "now-6h", "to": "now"},
      "panels": [
        {"id": 1, "type": "timeseries", "title": "Replicas available", "gridPos": {"x": 0, "y": 0, "w": 12, "h": 8},
         "datasource": {"type": "prometheus", "uid": "prometheus"}, "fieldConfig": {"defaults": {"unit": "none"}, "overrides": []},
         "targets": [
           {"refId": "A", "legendFormat": "{{deployment}}", "expr": "max by (deployment) (kube_deployment_status_replicas_available{namespace=\"gco-system\"})"}]},
        {"id": 2, "type": "timeseries", "title": "Restarts in an hour", "gridPos": {"x": 12, "y": 0, "w": 12, "h": 8},
         "datasource": {"type": "prometheus", "uid": "prometheus"}, "fieldConfig": {"defaults": {"unit": "none"}, "overrides": []},
         "targets": [
           {"refId": "A", "legendFormat": "{{container}}", "expr": "sum by (container) (increase(kube_pod_container_status_restarts_total{namespace=\"gco-system\"}[1h]))"}]},
        {"id": 3, "type": "timeseries", "title": "CPUs in use", "gridPos": {"x": 0, "y": 8, "w": 12, "h": 8},
         "datasource": {"type": "prometheus", "uid": "prometheus"}, "fieldConfig": {"defaults": {"unit": "none"}, "overrides": []},
         "targets": [
           {"refId": "A", "legendFormat": "{{container}}", "expr": "sum by (container) (rate(container_cpu_usage_seconds_total{namespace=\"gco-system\", container!=\"\"}[5m]))"}]},
        {"id": 4, "type": "timeseries", "title": "Memory in use", "gridPos": {"x": 12, "y": 8, "w": 12, "h": 8},
         "datasource": {"type": "prometheus", "uid": "prometheus"}, "fieldConfig": {"defaults": {"unit": "bytes"}, "overrides": []},
         "targets": [
           {"refId": "A", "legendFormat": "{{container}}", "expr": "sum by (container) (container_memory_working_set_bytes{namespace=\"gco-system\", container!=\"\"})"}]}
      ]
    }
