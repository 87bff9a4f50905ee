# GPU metrics for Prometheus. Auto Mode brings its own NVIDIA device plugin, so none is installed.
# Skipped without {{CLUSTER_OBSERVABILITY_ENABLED}}.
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
      containers:
        - name: exporter
          image: nvcr.io/nvidia/k8s/dcgm-exporter:4.2.3-4.1.3-ubuntu22.04
          env:
            - {name: DCGM_EXPORTER_KUBERNETES, value: "true"}
          ports: [{name: metrics, containerPort: 9400}]
          resources:
            requests: {cpu: 50m, memory: 256Mi}
            limits: {memory: 1Gi}
          # It reads every GPU of the node without being allocated one.
          securityContext: {privileged: true, runAsUser: 0}
          volumeMounts:
            - {name: pod-resources, mountPath: /var/lib/kubelet/pod-resources, readOnly: true}
