# Has Prometheus scrape the schedulers, the operators and GCO's services. One that is not installed has no targets.
# Skipped without {{CLUSTER_OBSERVABILITY_ENABLED}}.
apiVersion: v1
kind: List
items:
  - &monitor
    apiVersion: monitoring.coreos.com/v1
    kind: ServiceMonitor
    metadata: {name: gco-keda, namespace: monitoring}
    spec:
      namespaceSelector: {matchNames: [keda]}
      selector: {matchLabels: {app.kubernetes.io/part-of: keda-operator}}
      endpoints: [port: metrics]

  - <<: *monitor
    metadata: {name: gco-volcano, namespace: monitoring}
    spec:
      namespaceSelector: {matchNames: [volcano-system]}
      selector: {matchLabels: {app: volcano-scheduler}}
      endpoints: [port: metrics]

  - <<: *monitor
    metadata: {name: gco-kuberay, namespace: monitoring}
    spec:
      namespaceSelector: {matchNames: [ray-system]}
      selector: {matchLabels: {app.kubernetes.io/name: kuberay-operator}}
      endpoints: [port: http]

  - <<: *monitor
    metadata: {name: gco-yunikorn, namespace: monitoring}
    spec:
      namespaceSelector: {matchNames: [yunikorn]}
      selector: {matchLabels: {app: yunikorn}}
      endpoints: [{port: yunikorn-core, path: /ws/v1/metrics}]

  - <<: *monitor
    metadata: {name: gco-kueue, namespace: monitoring}
    spec:
      namespaceSelector: {matchNames: [kueue-system]}
      selector: {matchLabels: {app.kubernetes.io/name: kueue, app.kubernetes.io/component: metrics-service}}
      endpoints:
        # Kueue signs its own certificate, and admits whoever may get /metrics, as Prometheus may.
        - port: https
          scheme: https
          bearerTokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
          tlsConfig: {insecureSkipVerify: true}

  - <<: *monitor
    kind: PodMonitor
    metadata: {name: gco-services, namespace: monitoring}
    spec:
      namespaceSelector: {matchNames: [gco-system]}
      selector:
        matchExpressions: [{key: app, operator: In, values: [health-monitor, manifest-processor, inference-proxy]}]
      podMetricsEndpoints: [port: http]
