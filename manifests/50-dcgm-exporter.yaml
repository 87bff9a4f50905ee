# GPU metrics for Prometheus. Auto Mode brings its own NVIDIA device plugin, so none is installed.
# Skipped without {{CLUSTER_OBSERVABILITY_ENABLED}}.
apiVersion: v1
kind: ConfigMap
metadata:
  name: dcgm-counters
  namespace: kube-system
data:
  # The image's own list has profiling fields, whose module can fail and take every metric with it.
  counters.csv: |
    DCGM_FI_DEV_GPU_UTIL, gauge, Share of time that a kernel ran (%).
    DCGM_FI_DEV_MEM_COPY_UTIL, gauge, Share of time that memory was read or written (%).
    DCGM_FI_DEV_FB_USED, gauge, Memory in use (MiB).
    DCGM_FI_DEV_FB_FREE, gauge, Memory left (MiB).
    DCGM_FI_DEV_GPU_TEMP, gauge, Temperature (C).
    DCGM_FI_DEV_POWER_USAGE, gauge, Power (W).
    DCGM_FI_DEV_SM_CLOCK, gauge, Clock of the multiprocessors (MHz).
    DCGM_FI_DEV_MEM_CLOCK, gauge, Clock of the memory (MHz).
    DCGM_FI_DEV_XID_ERRORS, gauge, Code of the last XID error.
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: dcgm-exporter
  namespace: kube-system
spec:
  selector:
    matchLabels: {app: dcgm-exporter}
  template:
    metadata:
      labels: {app: dcgm-exporter}
    spec:
      automountServiceAccountToken: false
      nodeSelector: {eks.amazonaws.com/instance-gpu-manufacturer: nvidia}
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
        - {key: vpc.amazonaws.com/efa, operator: Exists, effect: NoSchedule}
      volumes:
        - {name: pod-resources, hostPath: {path: /var/lib/kubelet/pod-resources}}
        - {name: counters, configMap: {name: dcgm-counters}}
      containers:
        - name: exporter
          image: nvcr.io/nvidia/k8s/dcgm-exporter:4.8.3
          env:
            - {name: DCGM_EXPORTER_KUBERNETES, value: "true"}
            - {name: DCGM_EXPORTER_COLLECTORS, value: /etc/counters/counters.csv}
            # Auto Mode mounts the driver's libraries, NVML among them, only for a container that asks.
            - {name: NVIDIA_VISIBLE_DEVICES, value: all}
            - {name: NVIDIA_DRIVER_CAPABILITIES, value: all}
            - {name: LD_LIBRARY_PATH, value: "/usr/local/nvidia/lib:/usr/local/nvidia/lib64"}
          ports: [{name: metrics, containerPort: 9400}]
          resources:
            requests: {cpu: 50m, memory: 256Mi}
            limits: {memory: 1Gi}
          # It reads every GPU of the node without being allocated one.
          securityContext: {privileged: true, runAsUser: 0}
          volumeMounts:
            - {name: pod-resources, mountPath: /var/lib/kubelet/pod-resources, readOnly: true}
            - {name: counters, mountPath: /etc/counters, readOnly: true}
