# Shared storage. Each claim gets an access point, and so a folder of its own.
# Skipped without {{PLATFORM_ENABLED}}.
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: efs-sc
provisioner: efs.csi.aws.com
reclaimPolicy: Retain
mountOptions: [tls]
parameters:
  provisioningMode: efs-ap
  fileSystemId: "{{EFS_FILE_SYSTEM_ID}}"
  basePath: /dynamic
  directoryPerms: "755"
  uid: "1000"
  gid: "1000"
---
apiVersion: v1
kind: List
items:
  - &claim
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: gco-shared-storage, namespace: gco-jobs}
    spec:
      storageClassName: efs-sc
      accessModes: [ReadWriteMany]
      resources:
        requests: {storage: 100Gi}
  - {<<: *claim, metadata: {name: gco-shared-storage, namespace: gco-system}}
  - {<<: *claim, metadata: {name: gco-shared-storage, namespace: default}}
  - {<<: *claim, metadata: {name: efs-claim, namespace: gco-inference}}
