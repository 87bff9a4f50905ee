{{- if .Values.broken }}{{ fail "this chart is broken on purpose" }}{{ end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
data:
  greeting: {{ .Values.greeting | quote }}
{{- with .Values.token }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ $.Release.Name }}
data:
  token: {{ b64enc . }}
{{- end }}
