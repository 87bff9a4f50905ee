# One FSx for Lustre file system, as a claim in each of three namespaces.
# Skipped without {{PLATFORM_ENABLED}}.
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: fsx-sc
provisioner: fsx.csi.aws.com
reclaimPolicy: Retain
---
apiVersion: v1
kind: List
items:
  - &volume
    apiVersion: v1
    kind: PersistentVolume
    metadata: {name: gco-fsx-pv-jobs}
    spec: &spec
      storageClassName: fsx-sc
      accessModes: [ReadWriteMany]
      capacity: {storage: "{{FSX_CAPACITY_GIB}}Gi"}
      persistentVolumeReclaimPolicy: Retain
      mountOptions: [flock]
      csi: &csi
        driver: fsx.csi.aws.com
        volumeHandle: "{{FSX_FILE_SYSTEM_ID}}"
        volumeAttributes: {dnsname: "{{FSX_DNS_NAME}}", mountname: "{{FSX_MOUNT_NAME}}"}
  # The driver mounts by the attributes; the kubelet needs each volume's handle to differ.
  - <<: *volume
    metadata: {name: gco-fsx-pv-system}
    spec: {<<: *spec, csi: {<<: *csi, volumeHandle: "{{FSX_FILE_SYSTEM_ID}}-system"}}
  - <<: *volume
    metadata: {name: gco-fsx-pv-default}
    spec: {<<: *spec, csi: {<<: *csi, volumeHandle: "{{FSX_FILE_SYSTEM_ID}}-default"}}

  - &claim
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: gco-fsx-storage, namespace: gco-jobs}
    spec: &request
      volumeName: gco-fsx-pv-jobs
      storageClassName: fsx-sc
      accessModes: [ReadWriteMany]
      # The smallest file system. A bound claim cannot grow, and gets the whole volume anyway.
      resources:
        requests: {storage: 1200Gi}
  - <<: *claim
    metadata: {name: gco-fsx-storage, namespace: gco-system}
    spec: {<<: *request, volumeName: gco-fsx-pv-system}
  - <<: *claim
    metadata: {name: gco-fsx-storage, namespace: default}
    spec: {<<: *request, volumeName: gco-fsx-pv-default}
