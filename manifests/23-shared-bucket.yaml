# Where pods find the bucket that all regions share.
# Skipped without {{PLATFORM_ENABLED}}.
apiVersion: v1
kind: List
items:
  - &settings
    apiVersion: v1
    kind: ConfigMap
    metadata: {name: gco-cluster-shared-bucket, namespace: gco-jobs}
    data:
      sharedBucketName: "{{CLUSTER_SHARED_BUCKET}}"
      sharedBucketArn: "arn:{{PARTITION}}:s3:::{{CLUSTER_SHARED_BUCKET}}"
      sharedBucketRegion: "{{CLUSTER_SHARED_BUCKET_REGION}}"
  - {<<: *settings, metadata: {name: gco-cluster-shared-bucket, namespace: gco-inference}}
  - {<<: *settings, metadata: {name: gco-cluster-shared-bucket, namespace: gco-system}}
