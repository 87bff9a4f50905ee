{{- $host := printf "%s.%s.svc" .Release.Name .Release.Namespace }}
{{- $ca := genCA "queue-operator-ca" 365 }}
{{- $server := genSignedCert $host nil (list $host) 365 $ca }}
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata:
  name: {{ .Release.Name }}-tls
data:
  tls.crt: {{ b64enc $server.Cert }}
  tls.key: {{ b64enc $server.Key }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ .Release.Name }}
webhooks:
  - name: queues.demo.gco.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: {{ .Values.failurePolicy }}
    clientConfig:
      caBundle: {{ b64enc $ca.Cert }}
      service: {name: {{ .Release.Name }}, namespace: {{ .Release.Namespace }}}
    rules:
      - {apiGroups: [demo.gco.dev], apiVersions: [v1], resources: [queues], operations: [CREATE, UPDATE]}
