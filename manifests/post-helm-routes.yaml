# Routes from the Gateway to GCO's services. A route whose Service is missing never becomes ready, so
# this file is skipped without the Gateway's certificate, {{BACKEND_TLS_CERTIFICATE_ARN}}, or without
# {{HEALTH_MONITOR_IMAGE}}, {{INFERENCE_PROXY_IMAGE}} or {{MANIFEST_PROCESSOR_IMAGE}}.
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: gco-routes
  namespace: gco-system
spec:
  parentRefs:
    - name: "{{GATEWAY_NAME}}"
      sectionName: https
  rules:
    - matches:
        - path: {type: PathPrefix, value: /api/v1/health}
        - path: {type: PathPrefix, value: /api/v1/metrics}
        - path: {type: PathPrefix, value: /healthz}
      backendRefs:
        - {name: health-monitor, port: 80}
    - matches:
        - path: {type: PathPrefix, value: /inference}
      backendRefs:
        - {name: inference-proxy, port: 80}
    - matches:
        - path: {type: PathPrefix, value: /api/v1/manifests}
        - path: {type: PathPrefix, value: /}
      backendRefs:
        - {name: manifest-processor, port: 80}
