# Where pods find this region's bucket.
# Skipped without {{PLATFORM_ENABLED}}.
apiVersion: v1
kind: List
items:
  - &settings
    apiVersion: v1
    kind: ConfigMap
    metadata: {name: gco-regional-shared-bucket, namespace: gco-jobs}
    data:
      regionalBucketName: "{{REGIONAL_SHARED_BUCKET}}"
      regionalBucketArn: "arn:{{PARTITION}}:s3:::{{REGIONAL_SHARED_BUCKET}}"
      regionalBucketRegion: "{{REGION}}"
  - {<<: *settings, metadata: {name: gco-regional-shared-bucket, namespace: gco-inference}}
  - {<<: *settings, metadata: {name: gco-regional-shared-bucket, namespace: gco-system}}
