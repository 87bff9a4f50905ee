# Volumes for Prometheus, Grafana and Alertmanager.
# Skipped without {{CLUSTER_OBSERVABILITY_ENABLED}}.
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: gco-observability-gp3
provisioner: ebs.csi.eks.amazonaws.com
volumeBindingMode: WaitForFirstConsumer
allowVolumeExpansion: true
parameters: {type: gp3, encrypted: "true"}
