# Where pods find the vector database and its password.
# Skipped without {{PLATFORM_ENABLED}}.
apiVersion: v1
kind: List
items:
  - &settings
    apiVersion: v1
    kind: ConfigMap
    metadata: {name: gco-aurora-pgvector, namespace: gco-jobs}
    data:
      endpoint: "{{AURORA_PGVECTOR_ENDPOINT}}"
      reader_endpoint: "{{AURORA_PGVECTOR_READER_ENDPOINT}}"
      port: "{{AURORA_PGVECTOR_PORT}}"
      secret_arn: "{{AURORA_PGVECTOR_SECRET_ARN}}"
      database: "gco_vectors"
      region: "{{REGION}}"
  - {<<: *settings, metadata: {name: gco-aurora-pgvector, namespace: gco-inference}}
  - {<<: *settings, metadata: {name: gco-aurora-pgvector, namespace: gco-system}}
