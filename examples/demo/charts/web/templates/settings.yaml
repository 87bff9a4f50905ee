apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
data:
  {{- range $key, $value := .Values.settings }}
  {{ upper $key }}: {{ quote $value }}
  {{- end }}
