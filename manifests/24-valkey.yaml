# Where pods find the Valkey cache.
# Skipped without {{PLATFORM_ENABLED}}.
apiVersion: v1
kind: List
items:
  - &settings
    apiVersion: v1
    kind: ConfigMap
    metadata: {name: gco-valkey, namespace: gco-jobs}
    data:
      endpoint: "{{VALKEY_ENDPOINT}}"
      port: "{{VALKEY_PORT}}"
  - {<<: *settings, metadata: {name: gco-valkey, namespace: gco-inference}}
  - {<<: *settings, metadata: {name: gco-valkey, namespace: gco-system}}
